import xml.etree.ElementTree as ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num
from matplotlib.image import imread

import ssol
from ssol.inference.fills import Imputation
from ssol.scoring import band_quantiles, sorted_last
from tests.given_paths import GivenPaths, result_of


def random_paths(rows=12, channels=1):
    return np.random.default_rng(0).standard_normal((40, rows, channels))


def titles(figure):
    return [axes.get_title("left") for axes in figure.axes]


def drawn(axes, label):
    return [artist for artist in (*axes.lines, *axes.collections) if artist.get_label() == label]


def imputation_of(gaps, block_rows=None):
    item = GivenPaths(np.where(gaps, random_paths(*gaps.shape), 0), block_rows=block_rows)
    item.observed = np.where(gaps, np.nan, 0)
    item.history = item.timestamps, item.observed
    return item, Imputation({None: item}, [f"c{n}" for n in range(gaps.shape[1])], item.grid)


def test_the_fan_shows_the_results_own_numbers_at_their_times():
    paths = random_paths()
    result = result_of(GivenPaths(paths, zone="Asia/Tokyo", block_rows=5), quantiles=(0.1, 0.5, 0.9))
    figure = ssol.plot(result)
    axes, (low, median, high) = figure.axes[0], band_quantiles(sorted_last(paths[..., 0], 0), (0.1, 0.5, 0.9)).T
    x, y = drawn(axes, "median")[0].get_data()
    np.testing.assert_allclose(y, [0, *median])
    assert x[1] == pytest.approx(date2num(pd.Timestamp("2023-12-31 15:00")), abs=1e-6)
    assert set(drawn(axes, "80% band")[0].get_paths()[0].vertices[:, 1]) == {0, *low, *high}
    np.testing.assert_allclose([line.get_ydata()[1:] for line in drawn(axes, "single paths")], paths[:6:2, :, 0])
    assert len(drawn(axes, "observed")[0].get_ydata()) == 10
    assert axes.xaxis.get_major_formatter().format_data_short(x[1]).startswith("2024-01-01 00:00")


def test_many_channels_and_items_are_cut_to_a_few_and_the_title_says_so():
    result = result_of({f"item{n}": random_paths(channels=30) for n in range(20)})
    figure = ssol.plot(result)
    assert len(figure.axes) == 8 and "2 of 30 channels, 4 of 20 items" in figure.get_suptitle()
    assert titles(ssol.plot(result, channels="c29,c3", items=["item19"])) == ["item19  ·  c29", "item19  ·  c3"]
    with pytest.raises(ssol.SettingError, match="48 panels"):
        ssol.plot(result, channels=result.channels, items=result.item_ids)


def test_names_stay_text(tmp_path, caplog):
    names = [r"$\frac{$ <b>&</b>", "_hidden\x1b[2J", "温度"]
    result = result_of(random_paths(channels=3), names)
    ssol.plot(result, tmp_path / "f.svg", title="$5 to $6")
    texts = {element.text for element in ElementTree.parse(tmp_path / "f.svg").iter()}
    assert {names[0], "_hidden\\x1b[2J", "温度", "$5 to $6"} <= texts and not caplog.text
    ssol.plot(result, tmp_path / "f.PNG")
    assert imread(tmp_path / "f.PNG").std() > 0.01 and ".svg shows them" in caplog.text


@pytest.mark.parametrize("start", ["2024-01-01", 10])
def test_one_step_one_path_and_no_history(start, tmp_path):
    item = GivenPaths(np.full((1, 1, 1), 7.0), start=start)
    item.history[1][:] = np.nan
    axes = ssol.plot(result_of(item), tmp_path / "f.svg").axes[0]
    assert drawn(axes, "median")[0].get_ydata().tolist() == [7, 7]


def test_the_gap_picture_finds_the_gaps_and_draws_only_their_rows():
    gaps = np.zeros((5000, 12), bool)
    gaps[3000:3020, 10] = gaps[3005, 11] = True
    item, result = imputation_of(gaps, block_rows=500)
    draw, blocks = item.draw, []
    item.draw = lambda rows: blocks.append(rows.start) or draw(rows)
    figure = ssol.plot(result)
    assert titles(figure) == ["c10", "c11"] and blocks == [2500, 3000]
    np.testing.assert_allclose(drawn(figure.axes[0], "filled")[0].get_xdata(), date2num(item.timestamps[3000:3020]))
    assert len(drawn(ssol.plot(result, start="2024-01-02", end="2024-01-03").axes[0], "observed")[0].get_xdata()) == 48


def test_the_items_with_the_most_gaps_come_first():
    items = {f"item{n}": imputation_of(np.arange(40)[:, None] < n)[0] for n in range(12)}
    figure = ssol.plot(Imputation(items, ["x"], items["item0"].grid))
    assert titles(figure) == [f"item{n}  ·  x" for n in range(11, 3, -1)]


def test_a_page_is_written_for_html(tmp_path):
    assert ssol.plot(result_of(random_paths(), ["sunshine"]), tmp_path / "f.html") is None
    assert "sunshine" in (tmp_path / "f.html").read_text(encoding="utf-8")


def test_bad_requests_write_nothing(tmp_path):
    result = result_of(random_paths())
    for what, name, keywords in (
        (result, "f.gif", {}),
        (result, "absent/f.png", {}),
        (result, "f.png", {"channels": "nope"}),
        (result, "f.html", {"channels": "c0"}),
        (result.to_frame(), "f.png", {}),
    ):
        with pytest.raises(ssol.InputError):
            ssol.plot(what, tmp_path / name, **keywords)
    assert not list(tmp_path.iterdir())
