"""Feeds that are logs, or have a calendar of their own: the model keeps the rules that made its grid."""

import numpy as np
import pandas as pd
import pytest

import ssol
from ssol.ops.retraining.feeds import take_snapshot
from ssol.tables import ReadOptions, read_panel
from tests.ops.support import feed_in, table
from tests.ops.test_serving import bundled, own_import_path, post  # noqa: F401

RULES = {"id": "shop,product", "aggregate": "sum", "absent": "zero"}


def orders(days=200):
    rng, count = np.random.default_rng(0), 5 * days
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.sort(rng.integers(0, days, count)), "D")
    names = {"shop": rng.choice(["east", "west"], count), "product": rng.choice(["tea", "jam"], count)}
    return pd.DataFrame({"order_id": 7000 + 2 * np.arange(count), "date": dates, **names, "units": 3.0})


def test_a_model_is_saved_served_and_retrained_with_its_rules(tmp_path):
    log = orders()
    model, served, folder = bundled(tmp_path, log, **RULES)
    model.save(tmp_path / "saved")
    saved = ssol.load(tmp_path / "saved")
    for panel in (saved.schema.read(log), take_snapshot(feed_in(tmp_path), saved.schema).panel):
        assert sum(item.values.sum() for item in panel.items) == log.units.sum() and len(panel.items) == 4
    expected = saved.forecast(log).to_frame()
    answer = post(served, log.to_csv(index=False), "text/csv")
    assert "warnings" not in answer and answer["mean"].tolist() == pytest.approx(expected["mean"].tolist())
    assert answer[["shop", "product"]].to_numpy().tolist() == expected[["shop", "product"]].to_numpy().tolist()
    assert len(post(served, (folder / "serving_input_example.json").read_text())) == 24


def test_a_champion_that_learned_two_probes_as_one_series_does_not_fit_them_apart(tmp_path):
    rows = table(300)[["time", "load"]]
    log = pd.concat([rows.assign(probe="a"), rows.assign(probe="b", time=rows.time + pd.Timedelta("7min"))])
    old = ssol.fit(log.drop(columns="probe"), freq="h", horizon=3, effort=0, quiet=True)
    snapshot = take_snapshot(feed_in(tmp_path, content=log), old.schema)
    assert "gained an id column" in snapshot.misfit and [item.id for item in snapshot.panel.items] == ["a", "b"]


@pytest.mark.parametrize("kind", ["order number", "hours across"])
def test_a_champion_keeps_the_channels_that_the_reader_now_sets_aside(tmp_path, kind):
    rows = table(150, freq="D").set_index("time")
    if kind == "order number":
        rows["order_id"] = 7000 + 3 * np.arange(150)
    else:
        rows = pd.DataFrame({f"{hour:02}:00": rows.load + hour for hour in range(24)})
    old = ssol.fit(read_panel(rows, ReadOptions(columns=tuple(rows))), horizon=3, effort=0, quiet=True)
    snapshot = take_snapshot(feed_in(tmp_path, content=rows.reset_index()), old.schema)
    assert read_panel(rows).channels != old.schema.channels == snapshot.panel.channels and snapshot.misfit is None
