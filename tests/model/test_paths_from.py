"""Joint paths for another tool's quantiles.

The tables in fixtures/quantiles were written from history.csv by chronos-forecasting 3.0.0, autogluon.timeseries 1.6.3,
statsforecast 2.1.1 and neuralforecast 3.3.0. The last was hardly trained, and its quantiles cross.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ssol import paths_from
from ssol.cli.main import main
from ssol.errors import DataError, SettingError

REAL = Path(__file__).parent / "fixtures" / "quantiles"
HISTORY, LEVELS = REAL / "history.csv", [0.1, 0.5, 0.9]
quick = partial(paths_from, effort=0, quiet=True)


def tables(series, quantiles, steps=12):
    """Daily histories by id, and the same quantiles by level for every step."""
    days = pd.date_range("2023-01-01", periods=len(next(iter(series.values()))) + steps)
    history = pd.concat(pd.DataFrame({"id": name, "day": days[:-steps], "x": one}) for name, one in series.items())
    ahead = pd.concat(pd.DataFrame({"item_id": name, "timestamp": days[-steps:], **quantiles}) for name in series)
    return ahead.reset_index(drop=True), history


GAUSSIAN = {str(level): stats.norm.ppf(level) for level in LEVELS}


@pytest.mark.parametrize(
    ("name", "forecaster", "columns"),
    [
        ("chronos", None, ["0.1", "0.5", "0.9"]),
        ("autogluon", None, ["0.1", "0.5", "0.9"]),
        ("statsforecast", "AutoETS", ["AutoETS-lo-80", "AutoETS", "AutoETS-hi-80"]),
    ],
)
def test_real_tables_are_taken_as_they_come_and_their_quantiles_are_kept(name, forecaster, columns):
    table = pd.read_csv(REAL / f"{name}.csv")
    indexed = table.set_index(list(table.columns[:2])).sample(frac=1, random_state=0)
    for given in (REAL / f"{name}.csv", indexed):
        found = quick(given, HISTORY, forecaster=forecaster).to_frame(LEVELS)
        assert found["item_id"].tolist() == list("aaabbb") and found["timestamp"][0] == pd.Timestamp("2024-03-01")
        np.testing.assert_allclose(found[["0.1", "0.5", "0.9"]], table[columns], rtol=1e-12)


def test_neuralforecast_is_refused_while_it_crosses_and_taken_once_it_is_sorted():
    table, columns = pd.read_csv(REAL / "neuralforecast.csv"), ["Q-lo-80.0", "Q-median", "Q-hi-80.0"]
    with pytest.raises(DataError, match=r"cross in line 2: 'Q-median' is 55.6\d* and 'Q-hi-80.0' is 55.5"):
        quick(REAL / "neuralforecast.csv", HISTORY, forecaster="Q")
    table[columns] = np.sort(table[columns])
    np.testing.assert_allclose(quick(table, HISTORY, forecaster="Q").to_frame(LEVELS).iloc[:, -3:], table[columns])


def test_numbered_rows_and_several_channels():
    rng = np.random.default_rng(0)
    history = pd.DataFrame({"unique_id": "H1", "ds": np.arange(1, 101), "y": rng.normal(size=100)})
    result = quick(pd.DataFrame({"unique_id": "H1", "ds": [101, 102], **GAUSSIAN}), history)
    assert result.channels == ["y"] and result.to_frame()["timestamp"].tolist() == [101, 102]
    days = pd.date_range("2024-01-01", periods=102)
    history = pd.DataFrame(rng.normal(size=(100, 3)), days[:100], ["u", "v", "w"])
    given = pd.DataFrame({"timestamp": days[-2:].repeat(2), "channel": ["w", "u"] * 2, "0.1": [5, 0] * 2})
    result = quick(given.assign(**{"0.9": given["0.1"] + 2}), history)
    assert result.channels == ["u", "w"] and result.quantiles(0.5)[0].tolist() == [[1, 6], [1, 6]]


def test_the_dependence_is_that_of_the_history():
    rng = np.random.default_rng(0)
    common, own = rng.normal(size=400), rng.normal(size=(3, 400))
    series = {"a": common + 0.2 * own[0], "b": common + 0.2 * own[1], "walk": own[2].cumsum()}
    result = quick(*tables(series, GAUSSIAN), samples=1000)
    a, b, walk = (result[name].paths[..., 0] for name in series)
    assert np.corrcoef(a[:, 5], b[:, 5])[0, 1] > 0.8 and abs(np.corrcoef(a[:, 5], walk[:, 5])[0, 1]) < 0.25
    assert np.corrcoef(walk[:, 10], walk[:, 11])[0, 1] > 0.85 and abs(np.corrcoef(a[:, 10], a[:, 11])[0, 1]) < 0.25
    np.testing.assert_allclose(result.summed().paths[..., 0], a + b + walk, atol=1e-9)
    # Between the given levels a Gaussian is exact, and beyond them the tails are between its and Student's.
    np.testing.assert_allclose(result["a"].quantiles(0.75), stats.norm.ppf(0.75), atol=1e-3)
    heaviest = stats.t.ppf(0.99, 3) / stats.t.ppf(0.9, 3) * GAUSSIAN["0.9"]
    reach = np.abs(result["a"].quantiles([0.01, 0.99]))
    assert (reach > stats.norm.ppf(0.99) - 0.01).all() and (reach < (heaviest + stats.norm.ppf(0.99)) / 2).all()


def test_tails_keep_to_the_historys_bounds_unless_the_quantiles_pass_them():
    series = {"a": np.random.default_rng(0).exponential(size=200)}
    assert quick(*tables(series, {"0.1": 0.1, "0.5": 1, "0.9": 2})).paths.min() == 0
    passing = tables(series, {"0.1": -0.5, "0.5": 1, "0.9": 2})
    assert quick(*passing).paths.min() == quick(*passing).quantiles(0.1).max() == -0.5
    assert quick(*passing, bounds=(0, 1.5)).quantiles([0.1, 0.9])[:, 0, 0].tolist() == [0, 1.5]


def test_a_bound_may_name_a_static_column_but_no_known_one():
    given, history = tables(dict(zip("ab", np.random.default_rng(0).normal(size=(2, 60)), strict=True)), GAUSSIAN)
    history["cap"] = history["id"].map({"a": 0.5, "b": 1.5})
    result = quick(given, history, static="cap", bounds=(None, "cap"))
    assert [result[name].paths.max() for name in "ab"] == [0.5, 1.5]
    with pytest.raises(SettingError, match="'cap' is a known column"):
        quick(given, history, known="cap", bounds=(None, "cap"))


def test_items_that_never_moved_do_not_move_as_one():
    result = quick(*tables(dict.fromkeys("abcd", np.zeros(60)), GAUSSIAN), id="id", bounds=None, samples=400)
    totals = result.summed().paths.sum(1)
    assert totals.std() == pytest.approx(48**0.5 * result["a"].paths.std(), rel=0.15)


def test_a_slow_seller_whose_quantiles_are_all_zero_still_sells():
    sales = np.random.default_rng(0).poisson(0.07, 500)
    result = quick(*tables({"a": sales}, dict.fromkeys(GAUSSIAN, 0)), samples=1000)
    assert not result.quantiles(LEVELS).any() and (result.paths % 1 == 0).all()
    assert result.paths.mean() == pytest.approx(sales.mean(), rel=0.5)


def test_a_total_does_not_pass_over_an_item_without_quantiles():
    result = quick(pd.read_csv(REAL / "chronos.csv")[:3], HISTORY)
    with pytest.raises(DataError, match=r"would lack 'b'.*it has no quantiles"):
        result.summed()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda table: table.assign(**{"0.3": table["0.3"].mask(table.index == 4)}),
            "'0.3'.*no quantile may be missing",
        ),
        (lambda table: table.drop(index=4), "item 'b' are missing at 2024-03-02"),
        (lambda table: table.drop(index=5), "item 'b' are missing at 2024-03-03"),
        (lambda table: table.drop(index=[0, 3]), "do not follow the history, which ends at 2024-02-29"),
        (lambda table: table.assign(ds=table["ds"].str.replace("-03-", "-02-")), "do not follow the history"),
        (lambda table: pd.concat((table, table[:1])), "each time once"),
        (lambda table: table.replace({"unique_id": {"b": "c"}}), "The history lacks 'c'"),
        (lambda table: table.drop(columns="unique_id"), "several items"),
        (lambda table: table.assign(target_name="z"), "give one of 'y'"),
        (lambda table: table.iloc[:, :4], "No column holds a quantile"),
        (lambda table: table.iloc[:, :9], "both sides of the median"),
        (lambda table: table[:0], "no rows"),
        (lambda _: pd.read_csv(REAL / "statsforecast.csv"), "choose one of 'AutoETS'.*'Naive' with --forecaster"),
    ],
)
def test_what_is_wrong_with_a_table_is_named(change, message):
    with pytest.raises(DataError, match=message):
        quick(change(pd.read_csv(REAL / "chronos.csv")), HISTORY)


def test_the_command_writes_totals_paths_and_a_picture(tmp_path):
    files = {"out": tmp_path / "total.csv", "paths": tmp_path / "paths.csv", "plot": tmp_path / "total.png"}
    words = ["paths", str(REAL / "chronos.csv"), "--effort=0", "--quiet"]
    assert main([*words, f"--history={HISTORY}", "--sum-by=all", *(f"--{k}={v}" for k, v in files.items())]) == 0
    total, medians = pd.read_csv(files["out"]), pd.read_csv(REAL / "chronos.csv").groupby("ds")["0.5"].sum()
    np.testing.assert_allclose(total["0.5"], medians, rtol=0.01)
    assert len(pd.read_csv(files["paths"])) == 300 and files["plot"].read_bytes().startswith(b"\x89PNG")
    assert main([*words, f"--history={files['out']}", f"--out={files['out']}"]) == 2
    assert pd.read_csv(files["out"]).equals(total)


def test_the_history_may_have_other_channels_and_stock_outs():
    given, history = tables({"a": np.random.default_rng(0).poisson(5, 200)}, {"0.1": 2, "0.5": 5, "0.9": 8})
    history = history.assign(other=history["x"][::-1].to_numpy(), gone=np.arange(200) % 9 == 0)
    result = quick(given.assign(channel="x"), history, out_of_stock="gone")
    assert result.channels == ["x"] and (result.quantiles(LEVELS).T == [2, 5, 8]).all()


def test_an_order_draws_the_paths_that_it_needs():
    ahead, history = tables({"a": np.random.default_rng(0).normal(size=120)}, GAUSSIAN)
    result = quick(ahead, history, samples=2)
    assert result.order(service=0.8, lead_time=1)["needed"].item() == pytest.approx(stats.norm.ppf(0.8), abs=0.01)
    assert "given quantiles" in {*result.explain()["part"]}
