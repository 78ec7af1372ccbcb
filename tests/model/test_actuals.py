"""Totals of periods that have begun, and the chance that a total passes a target."""

import io
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest

import ssol
from ssol.cli.main import main
from tests.given_paths import GivenPaths, result_of

PRIOR = {"effort": 0, "quiet": True, "samples": 20}
YEAR = {"start": "2024-01", "end": "2024-12"}


def after(actuals, paths, **where):
    """Paths [sample, time] that follow ten actuals."""
    item = GivenPaths(np.asarray(paths, float)[..., None], **where)
    item.history = item.history[0], np.asarray(actuals, float)[:, None]
    return item


def test_the_chance_that_a_total_passes_a_target_has_its_closed_form():
    paths = 10 + np.random.default_rng(0).normal(size=(20_000, 4))
    result = result_of(after(np.arange(10), paths, start="2024-09-01", freq="MS"))
    above, below = (result.total(**YEAR, **{side: 86}).iloc[0] for side in ("above", "below"))
    assert (above["observed"], above["steps"]) == (sum(range(2, 10)), 12)
    assert above["chance"] == pytest.approx(1 - NormalDist(84, 2).cdf(86), abs=0.01) == 1 - below["chance"]
    assert above["0.95"] == pytest.approx(NormalDist(84, 2).inv_cdf(0.95), abs=0.1)
    assert "observed" not in result.total() and "chance" not in result.total()


@pytest.mark.parametrize("block_rows", [1, 3, None])
def test_each_part_has_its_own_actuals(block_rows):
    result = result_of(after(np.arange(10), np.full((2, 7), 100), start="2024-09-01", freq="MS", block_rows=block_rows))
    quarters = result.total(start="2024", per="quarter", above=117)
    assert quarters["observed"].tolist() == [9, 18, 17, 0, 0] and quarters["mean"].tolist() == [9, 18, 117, 300, 300]
    assert quarters["chance"].tolist() == [0, 0, 0, 1, 1]
    assert result.total(start="2024-08", end="+2")[["steps", "0.5"]].values.tolist() == [[3, 209]]
    assert result.total(start="2024-07", end="2024-08")[["observed", "0.05"]].values.tolist() == [[17, 17]]
    for refused in (lambda: result.total(start="2023-10"), lambda: result.peak(start="2024-08")):
        with pytest.raises(ssol.SettingError, match="beyond the paths"):
            refused()


def test_a_past_week_is_shared_between_months_by_its_days():
    result = result_of(after(70 * np.arange(10), np.full((2, 4), 7000), start="2024-02-18", freq="W-SUN"))
    february = result.total(start="2024-02", end="2024-02").iloc[0]
    assert (february["observed"], february["mean"]) == (4 * 80 + 7 * 90, 4 * 80 + 7 * 90 + 18 * 1000)


def test_a_gap_in_the_actuals_is_never_taken_for_zero(caplog):
    holed = [1, 1, 1, 1, np.nan, 1, 1, 1, 1, 1]
    both = {"a": after(np.ones(10), np.ones((2, 4)), start=20), "b": after(holed, np.ones((2, 4)), start=20)}
    answer = result_of(both).total(start=12, above=0).set_index("item_id")
    assert answer.loc["a", "mean"] == 12 and answer.loc["b", "observed":].isna().all() and "'b'" in caplog.text
    assert result_of(both).total(start=15)["mean"].tolist() == [9, 9]
    with pytest.raises(ssol.DataError, match="actuals lack values"):
        result_of(both)["b"].total(start=12)


@pytest.fixture(scope="module")
def shops():
    """One opens in the year, and one closes in it and has no price ahead."""
    spans = {"old": ("2022-01", "2024-12"), "new": ("2024-03", "2024-12"), "closed": ("2022-01", "2024-04")}
    whole = pd.concat(
        pd.DataFrame({"shop": shop, "time": pd.date_range(*span, freq="MS")}) for shop, span in spans.items()
    ).reset_index(drop=True)
    whole["sold"], whole["price"] = np.random.default_rng(0).normal(100, 5, (2, len(whole)))
    whole.loc[whole.time > "2024-09-01", "sold"] = np.nan
    return whole


def test_the_year_of_a_total_has_every_row_of_every_item(shops, caplog):
    result = ssol.forecast(shops, until="2024-12", id="shop", known="price", lookback=4, **PRIOR)
    so_far = shops[shops.time >= "2024"].groupby("shop")["sold"].sum()
    each = result.total(**YEAR, above={"old": 0, "new": 1e6}).set_index("item_id")
    assert each["observed"].to_dict() == pytest.approx(so_far.drop("closed").to_dict())
    assert each["chance"].to_dict() == {"old": 1, "new": 0} and "add nothing before: 'new'" in caplog.text
    levels = result.summed("shop", "all").total(**YEAR).set_index("shop")
    assert levels["observed"].to_dict() == pytest.approx(so_far.to_dict() | {"": so_far.sum()})
    assert levels.loc["", "mean"] == pytest.approx(so_far.sum() + result.summed().paths.sum(1).mean())
    with pytest.raises(ssol.SettingError, match="no threshold for 'new'"):
        result.total(above={"old": 0})
    holed = shops.assign(sold=shops.sold.mask((shops.shop == "closed") & (shops.time == "2024-02-01")))
    with pytest.raises(ssol.DataError, match="actuals lack values"):
        ssol.forecast(holed, 3, id="shop", known="price", **PRIOR).summed().total(**YEAR)


def test_the_command_answers_for_the_year(shops, tmp_path, capsys):
    shops.to_csv(tmp_path / "shops.csv", index=False)
    flags = "--id shop --known price --until 2024-12 --start 2024-01 --sum-by all --effort 0 --quantiles 0.5"
    assert main(["ask", str(tmp_path / "shops.csv"), *flags.split(), "--total-above", "9", "--total-below", "9"]) == 0
    answer = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert answer[["question", "steps", "chance"]].values.tolist() == [
        ["total above 9", 12, 1],
        ["total below 9", 12, 0],
    ]
    assert answer["observed"][0] == pytest.approx(shops.sold[shops.time >= "2024"].sum())
