import json

import numpy as np
import pandas as pd
import pytest

from ssol.errors import DataError, SettingError
from ssol.prepare.known import KnownEncoder
from ssol.tables import ReadOptions, future_known, read_panel

DAYS = pd.date_range("2024-12-20", periods=10)
OPTIONS = ReadOptions(known="price,event")


def known_for(panel, future, options, horizon):
    return future_known(panel, future, options, {item.timestamps[-1]: range(horizon) for item in panel.items})


def table():
    sales = [3.0, 4, 5, 4, 6, 7] + [np.nan] * 4
    return pd.DataFrame({"date": DAYS, "sales": sales, "price": np.arange(10) + 0.5, "event": ["None", "fair"] * 5})


def test_rows_with_only_known_columns_lie_ahead(panel_of):
    panel = panel_of(table().to_csv(index=False), known="price,event")
    item = panel.items[0]
    assert panel.channels == ("sales",) and item.timestamps.equals(DAYS[:6]) and item.ahead.index.equals(DAYS[6:])
    rows = known_for(panel, None, OPTIONS, 2)[0][None]
    assert rows.to_dict("list") == {"price": [6.5, 7.5], "event": ["None", "fair"]}
    assert len(panel.to_frame()) == 10 and len(read_panel(table()).items[0].values) == 10


def test_one_future_serves_every_item_or_each_its_own():
    both = pd.concat([table().assign(site="a"), table().assign(site="b", price=9.0)])
    options = OPTIONS.merged(id="site")
    panel = read_panel(both.dropna(), options)
    shared, own = (known_for(panel, future, options, 1)[0] for future in (table(), both))
    assert {name: rows.price.item() for name, rows in shared.items()} == {"a": 6.5, "b": 6.5}
    assert {name: rows.price.item() for name, rows in own.items()} == {"a": 6.5, "b": 9}
    found, lacking = known_for(panel, both[:10], options, 1)
    assert list(found) == ["a"] and lacking == {"b": "its known column 'price' has no value at 2024-12-26 00:00:00"}
    with pytest.raises(DataError, match="2024-12-26 00:00:00 for item 'a'"):
        known_for(panel, both[:6], options, 1)


@pytest.mark.parametrize(
    ("future", "message"),
    [
        (None, "'price' has no value at 2024-12-26"),
        (table()[:8], "'price' has no value at 2024-12-28"),
        (table().drop(7), "'price' has no value at 2024-12-27"),
        (table().assign(event=["x"] * 9 + [None]), "'event' has no value at 2024-12-29"),
        (table().assign(date=DAYS + pd.Timedelta("12h")), "'price' has no value at 2024-12-26"),
        (table().drop(columns="event"), "no column 'event'"),
        (pd.concat([table(), table().assign(price=9.0)]), "different values share 10 times"),
    ],
)
def test_a_future_that_falls_short(future, message):
    with pytest.raises(DataError, match=message):
        known_for(read_panel(table()[:6], OPTIONS), future, OPTIONS, 4)


def test_a_future_takes_the_date_order_and_decimal_mark_of_its_history(panel_of, tmp_path):
    panel = panel_of("t;x;p\n30/01/2024;1;0,5\n31/01/2024;2;1,5\n", known="p")
    (tmp_path / "future.csv").write_text("t;p\n01/02/2024;1,250\n")
    assert known_for(panel, tmp_path / "future.csv", ReadOptions(known="p"), 1)[0][None].p.tolist() == [1.25]


def test_a_future_for_numbered_rows():
    rows = table().drop(columns="date")
    found = known_for(read_panel(rows[:6], OPTIONS), rows[6:], OPTIONS, 2)[0][None]
    assert found.price.to_dict() == {6: 6.5, 7: 7.5}


def test_encoding_and_its_stored_form(caplog):
    training = pd.DataFrame({"price": [1.0, 3, 1, 3], "open": [True, False] * 2, "kind": list("abab")}, DAYS[:4])
    encoder = KnownEncoder.from_json(json.loads(json.dumps(KnownEncoder.fit([training], "DE-BY").to_json())))
    later = pd.DataFrame({"kind": ["b", None, "c"], "open": [1.0, 0, 1], "price": [0, np.nan, 4]}, DAYS[4:7])
    encoded = encoder.encode(later)
    assert encoded.tolist() == [[-2, 1, 0, 1, 0], [0, 0, 0, 1, 1], [2, 1, 0, 0, 1]]
    assert (encoded.dtype, encoder.width, encoder.columns) == (np.float32, 5, ("price", "open", "kind"))
    assert "never saw 'c'" in caplog.text
    with pytest.raises(DataError, match="held numbers in training but now has 'high'"):
        encoder.encode(later.assign(price="high"))


def test_a_category_is_known_in_another_letter_case_unless_two_are_so_alike(caplog):
    encoder = KnownEncoder.fit([pd.DataFrame({"kind": ["A", "Promo", "a"]})])
    assert (
        encoder.encode(pd.DataFrame({"kind": ["PROMO ", "a"]})).tolist() == [[0, 1, 0], [0, 0, 1]] and not caplog.text
    )
    assert encoder.encode(pd.DataFrame({"kind": ["a "]})).tolist() == [[0, 0, 0]] and "never saw 'a '" in caplog.text


def test_categories_are_bounded_and_constants_are_finite():
    frame = pd.DataFrame({"name": [f"n{n}" for n in range(500)], "flat": 1e9})
    encoded = KnownEncoder.fit([frame], None).encode(frame)
    assert encoded.shape == (500, 33) and not encoded[:, -1].any()


@pytest.mark.parametrize(("place", "is_holiday"), [("DE-Augsburg", 1), ("de-AUGSBURG", 1), ("de-by", 0)])
def test_the_holidays_of_a_part_of_a_country(place, is_holiday):
    peace_festival = pd.DataFrame(index=pd.to_datetime(["2024-08-08"]))
    assert KnownEncoder.fit([peace_festival], place).encode(peace_festival).tolist() == [[is_holiday]]


@pytest.mark.parametrize("place", ["XX", "DE-XX", "", "utils"])
def test_unknown_holidays(place):
    with pytest.raises(SettingError, match="no holiday calendar"):
        KnownEncoder.fit([pd.DataFrame(index=DAYS)], place)
