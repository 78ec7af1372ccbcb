import datetime
import tracemalloc
from itertools import pairwise
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest

from ssol import SettingError
from ssol.results import questions
from tests.given_paths import GivenPaths, result_of

STEPS = 48
WALK = np.tril(np.ones((STEPS, STEPS)))


def noise(rng, samples, channels, antithetic=False):
    drawn = rng.standard_normal((samples, STEPS, channels))
    if antithetic:
        drawn[1::2] = -drawn[0::2][: samples // 2]
    return drawn


def held(band, fresh):
    """[sample, channel]: whether the whole path is inside."""
    lower, upper = (band[edge].to_numpy().reshape(fresh.shape[1:]) for edge in ("lower", "upper"))
    return ((fresh >= lower) & (fresh <= upper)).all(1)


def test_the_total_of_a_gaussian_walk_has_its_closed_form():
    paths = 3 + WALK @ noise(np.random.default_rng(0), 20_000, 2)
    deviation = np.linalg.norm(WALK.sum(0))
    for across, law in ((None, NormalDist(3 * STEPS, deviation)), ("sum", NormalDist(6 * STEPS, 2**0.5 * deviation))):
        answer = result_of(paths).total(across=across).iloc[0]
        expected = [law.mean, *map(law.inv_cdf, (0.05, 0.5, 0.95))]
        assert answer[["mean", "0.05", "0.5", "0.95"]].tolist() == pytest.approx(expected, abs=0.05 * law.stdev)


def test_the_peak_and_the_chance_of_independent_steps_have_their_closed_forms():
    result, normal = result_of(noise(np.random.default_rng(1), 20_000, 2)), NormalDist()
    assert result.peak()["0.5"].tolist() == pytest.approx([normal.inv_cdf(0.5 ** (1 / STEPS))] * 2, abs=0.02)
    assert result.lowest()["0.5"][0] == pytest.approx(-normal.inv_cdf(0.5 ** (1 / STEPS)), abs=0.02)
    assert result.chance(above=2.5)["chance"][0] == pytest.approx(1 - normal.cdf(2.5) ** STEPS, abs=0.01)
    anywhere = result.chance(below=-2, end="+10", across="min")
    assert anywhere["chance"].tolist() == pytest.approx([1 - normal.cdf(2) ** 20], abs=0.01)
    assert anywhere["channel"].tolist() == ["min(c0, c1)"]


def test_touching_a_threshold_is_not_passing_it():
    result = result_of(np.zeros((4, 3, 1)))
    assert result.chance(above=0)["chance"][0] == result.chance(below=0)["chance"][0] == 0


LAWS = {
    "white": lambda z: z,
    "walk": lambda z: WALK @ z,
    "skewed": lambda z: np.exp(0.15 * WALK @ z),
    "sunlight": lambda z: np.maximum(0, 3 * np.sin(np.arange(STEPS) * np.pi / 12)[:, None] + 0.6 * z),
    "showers": lambda z: np.maximum(0, z - 2.2),
}


@pytest.mark.parametrize("antithetic", [False, True])
@pytest.mark.parametrize(("law", "samples"), [*((law, 100) for law in LAWS), ("white", 21), ("walk", 20)])
def test_the_path_band_holds_fresh_paths(law, samples, antithetic):
    """Each channel is a trial of its own."""
    rng, trials = np.random.default_rng(2), 200
    band = result_of(LAWS[law](noise(rng, samples, trials, antithetic))).path_band()
    share = held(band, LAWS[law](noise(rng, 100, trials))).mean()
    assert 0.88 < share < (0.92 if samples == 100 else 0.94)


def test_the_path_band_is_about_as_narrow_as_it_can_be():
    band = result_of(noise(np.random.default_rng(3), 2000, 5)).path_band(0.8)
    exact = NormalDist().inv_cdf((1 + 0.8 ** (1 / STEPS)) / 2)
    assert (band["upper"] - band["lower"]).mean() / 2 == pytest.approx(exact, rel=0.02)


def test_a_joint_band_holds_all_channels_at_once():
    rng, scales = np.random.default_rng(4), [1e-200, 1, 1e200]
    bands = [result_of(noise(rng, 100, 3) * scales).path_band(jointly=True) for _ in range(60)]
    assert np.mean([held(band, noise(rng, 100, 3) * scales).all(1) for band in bands]) == pytest.approx(0.9, abs=0.025)


def test_the_band_keeps_to_bounds_and_to_what_is_certain():
    paths = np.maximum(0, 1 + noise(np.random.default_rng(5), 100, 1))
    paths[:, :10], paths[:, 10:20] = 0, -7
    item = GivenPaths(paths)
    item.limits, item.observed = np.array([[[0]], [[np.inf]]]), np.where(paths[0] == -7, -7, np.nan)
    band = result_of(item).path_band()
    assert band["lower"].tolist() == [0] * 10 + [-7] * 10 + [0] * 28
    assert band["upper"][:20].tolist() == [0] * 10 + [-7] * 10 and (band["upper"][20:] > 3).all()


def test_a_channel_left_empty_has_no_answer():
    paths = noise(np.random.default_rng(6), 20, 2)
    paths[..., 1] = np.nan
    result = result_of(paths)
    assert result.total()["0.5"].isna().tolist() == result.chance(above=0)["chance"].isna().tolist() == [False, True]
    assert result.path_band(jointly=True)["upper"].isna().tolist() == [False, True] * STEPS


@pytest.mark.parametrize("block_rows", [1, 5, 7, 48])
@pytest.mark.parametrize("per", [None, 1, 7, "day"])
def test_blocks_change_no_answer(block_rows, per, monkeypatch):
    paths = noise(np.random.default_rng(7), 20, 3)
    band = result_of(paths).path_band(start="+3", end="+45")
    monkeypatch.setattr(questions, "_PIECE_CELLS", 160)
    result = result_of(GivenPaths(paths, block_rows=block_rows))
    edges = {None: [3, 45], 1: range(3, 46), 7: range(3, 46, 7), "day": [3, 24, 45]}[per]
    for ask, reduce in ((result.total, np.sum), (result.peak, np.max), (result.lowest, np.min)):
        expected = [reduce(paths[:, a:b, [2, 0]], axis=1).mean(0) for a, b in pairwise(edges)]
        answer = ask(start="+3", end="+45", per=per, channels="c2,c0")
        np.testing.assert_allclose(answer["mean"], np.ravel(expected), atol=1e-12)
        assert answer["steps"].tolist() == np.diff(edges).repeat(2).tolist()
    pd.testing.assert_frame_equal(result.path_band(start="+3", end="+45"), band)


def test_a_large_result_is_never_held_whole(monkeypatch):
    monkeypatch.setattr(questions, "_PIECE_CELLS", 10_000)
    paths = np.broadcast_to(np.linspace(0, 1, 400)[:, None, None], (400, 5000, 1))
    result = result_of(GivenPaths(paths, block_rows=50))
    tracemalloc.start()
    answers = result.total(per="step"), result.path_band()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [len(answer) for answer in answers] == [5000, 5000] and peak < paths.size * 8 / 4


@pytest.mark.parametrize(
    ("period", "first", "steps"),
    [
        ({"start": "2024-10-27", "end": "2024-10-27"}, "2024-10-27 00:00+02:00", 25),
        ({"start": datetime.date(2024, 10, 27), "end": datetime.date(2024, 10, 27)}, "2024-10-27 00:00+02:00", 25),
        ({"start": "2024-10-27 02:00", "end": "2024-10-27 02:00"}, "2024-10-27 02:00+02:00", 2),
        ({"start": "2024-10-27T01:00Z", "end": pd.Timestamp("2024-10-27 04:00")}, "2024-10-27 02:00+01:00", 3),
        ({"start": "+1d", "end": "+30"}, "2024-10-27 00:00+02:00", 6),
        ({"start": "2024-10-26", "end": "2024-10-28"}, "2024-10-26 00:00+02:00", 73),
    ],
)
def test_periods_follow_the_local_clock(period, first, steps):
    result = result_of(GivenPaths(np.ones((2, 73, 1)), start="2024-10-26", zone="Europe/Berlin"))
    answer = result.total(**period).iloc[0]
    assert (answer["start"], answer["steps"], answer["mean"]) == (pd.Timestamp(first), steps, steps)
    assert result.total(per="day")["steps"].tolist() == [24, 25, 24]


def test_a_day_as_a_lead_or_a_part_is_a_calendar_day():
    result = result_of(GivenPaths(np.ones((2, 49, 1)), start="2024-10-26 18:00", zone="Europe/Berlin"))
    assert result.total(end="+1d")["steps"].tolist() == [25] and result.total(end="+24h")["steps"].tolist() == [24]
    assert result.total(per="1d")["steps"].tolist() == [25, 24]


def weeks(start, freq, block_rows=None):
    """Of 70, 140, ... 700, so that each of their days has 10, 20, ... 100."""
    paths = np.broadcast_to(70.0 * np.arange(1, 11)[:, None], (2, 10, 1))
    return result_of(GivenPaths(paths, start=start, freq=freq, block_rows=block_rows))


@pytest.mark.parametrize("block_rows", [1, 3, None])
@pytest.mark.parametrize(("start", "freq"), [("2024-01-01", "W-MON"), ("2024-01-07", "W-SUN"), ("2024-01-01", "7D")])
def test_a_week_that_straddles_two_months_is_shared_by_its_days(start, freq, block_rows):
    result = weeks(start, freq, block_rows)
    days = pd.Series(10.0 * np.arange(1, 11).repeat(7), pd.date_range("2024-01-01", periods=70))
    months = result.total(per="month")
    assert months["mean"].tolist() == days.resample("MS").sum().tolist() == [850, 2030, 970]
    assert months["steps"].tolist() == [31 / 7, 29 / 7, 10 / 7] and months["end"].dt.day.tolist() == [31, 29, 10]
    assert result.peak(per="month")["mean"].tolist() == [350, 630, 700]
    assert result.lowest(per="month")["mean"].tolist() == [70, 350, 630]
    for period in ({"start": "2024-02", "end": "2024-02"}, {"start": "2024-02-01", "end": "2024-02-29"}):
        assert result.total(**period)["mean"].tolist() == [2030]
    assert result.total(per="month", start="+4", end="+5")["mean"].tolist() == [150, 200]
    assert result.total(start=start, end=start)["mean"].tolist() == [70]
    assert result.total(per="week")["mean"].tolist() == list(range(70, 701, 70))
    with pytest.raises(SettingError, match="every week, so there is no answer for each day"):
        result.total(per="day")


def test_numbered_rows():
    result = result_of(GivenPaths(np.ones((2, 10, 1)), start=100))
    assert result.total(start=102, end="105")[["start", "end", "mean"]].values.tolist() == [[102, 105, 4]]
    for period in ({"per": "day"}, {"start": "2024-01-01"}, {"end": 110}, {"start": 89}):
        with pytest.raises(SettingError):
            result.total(**period)


def test_an_item_that_does_not_cover_the_period_is_named(caplog):
    starts = {"007": "2024-01-01", "late": "2024-02-01", "b": "2023-12-31"}
    result = result_of({name: GivenPaths(np.ones((2, STEPS, 1)), start=start) for name, start in starts.items()})
    assert result.total(end="+1d")["item_id"].tolist() == list(starts)
    answer = result.total(start="2024-01-01", end="2024-01-01")
    assert answer[["item_id", "mean"]].values.tolist() == [["007", 24], ["b", 24]] and "'late'" in caplog.text


@pytest.mark.parametrize(
    ("question", "keywords", "words"),
    [
        ("total", {"end": "2024-01-03"}, "beyond the paths"),
        ("total", {"start": "2024", "end": "2024-01"}, "beyond the paths"),
        ("total", {"start": "2023-12-31 13:00"}, "beyond the paths"),
        ("peak", {"start": "2023-12-31 23:00"}, "beyond the paths"),
        ("total", {"end": "+49"}, "beyond the paths"),
        ("total", {"start": "+9", "end": "+3"}, "holds no row"),
        ("total", {"start": "01/02/2024"}, "Cannot use"),
        ("total", {"start": 5}, "Cannot use"),
        ("total", {"channels": ["nope"]}, "no channel 'nope'"),
        ("total", {"channel": "c0"}, "no option 'channel'"),
        ("peak", {"across": "median"}, "choose from"),
        ("peak", {"per": "90min"}, "whole number of steps"),
        ("peak", {"quantiles": [1.5]}, "between 0 and 1"),
        ("chance", {}, "one threshold"),
        ("chance", {"above": 1, "below": 0}, "one threshold"),
        ("chance", {"above": float("nan")}, "finite"),
        ("path_band", {"level": 90}, "between 0 and 1"),
        ("path_band", {"level": 0.99}, "at least 200 paths"),
    ],
)
def test_a_bad_question_is_refused(question, keywords, words):
    with pytest.raises(SettingError, match=words):
        getattr(result_of(np.ones((20, STEPS, 1))), question)(**keywords)
