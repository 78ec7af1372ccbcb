import re

import numpy as np
import pytest

from ssol.backtesting.verdict import Blocks, Comparison, assign_periods, compare, judge

SOUND = {"scaled_crps": 0.5, "coverage": 0.9, "coverage_time_sum": 0.9}
BETTER, WORSE = Comparison("better", 0.2, 0.1, 0.3), Comparison("worse", -0.2, -0.3, -0.1)


def outcome(ours, theirs, horizon):
    periods = assign_periods(np.arange(len(ours)), horizon)
    return compare(np.bincount(periods, ours), np.bincount(periods, theirs), np.bincount(periods)).outcome


def overlapping(rng, origins, horizon):
    """Losses of forecasts one step apart, which share all but one of their cells."""
    return np.convolve(rng.exponential(size=origins + horizon - 1), np.ones(horizon), "valid")


@pytest.mark.parametrize(("origins", "horizon"), [(100, 12), (400, 24), (30, 1)])
def test_equal_forecasters_are_rarely_told_apart_though_their_origins_overlap(origins, horizon):
    rng = np.random.default_rng(0)
    found = [outcome(*(overlapping(rng, origins, horizon) for _ in "ab"), horizon) for _ in range(600)]
    assert 0.9 < found.count("level") / len(found) < 0.98


def test_a_real_difference_is_found_either_way():
    rng = np.random.default_rng(0)
    low, high = overlapping(rng, 1000, 24), 1.3 * overlapping(rng, 1000, 24)
    assert (outcome(low, high, 24), outcome(high, low, 24)) == ("better", "worse")


def test_a_sure_but_trifling_gain_is_no_skill():
    assert outcome(np.full(100, 0.99), np.ones(100), 1) == "level"


@pytest.mark.parametrize(
    ("origins", "horizon", "expected"), [(19, 1, "too_few"), (168, 24, "too_few"), (169, 24, "better")]
)
def test_a_verdict_needs_twenty_origins_over_eight_horizons(origins, horizon, expected):
    assert outcome(np.ones(origins), np.full(origins, 2.0), horizon) == expected


def test_items_share_periods_and_a_long_pause_adds_few():
    assert assign_periods(np.tile(np.arange(30), 500), 24).max() == 0
    assert assign_periods(np.r_[0:15, 10_000:10_015], 24).max() < 3


def test_the_interval_is_students():
    found = compare(np.array([4.0, 5, 6, 5]), np.full(4, 10.0), np.ones(4))
    assert (found.skill, found.high) == pytest.approx((0.5, 0.5 + 3.182446 * np.std([0.4, 0.5, 0.6, 0.5], ddof=1) / 2))
    assert found.difference("seasonal_naive") == "50% lower than seasonal naive's (95% interval: 37% to 63% lower)"


def test_a_flawless_baseline_wins():
    assert compare(np.ones(5), np.zeros(5), np.ones(5)) == Comparison("worse")


@pytest.mark.parametrize(
    ("naive", "seasonal", "scores", "words"),
    [
        (BETTER, BETTER, {}, "ssol beats both baselines.*A baseline did better on 'wind'.*about right"),
        (BETTER, WORSE, {}, "The seasonal naive baseline wins.*20% higher"),
        (Comparison("level", 0.01, -0.02, 0.04), BETTER, {}, "No skill.* naive baseline.*1.0% lower"),
        (Comparison("too_few", 0.5), Comparison("too_few", 0.4), {}, "Too few origins.*at least 192 unseen rows"),
        (BETTER, BETTER, {"coverage": 0.6}, "60% of the values: they are too narrow"),
        (BETTER, BETTER, {"coverage_time_sum": 0.5}, "totals over the horizon covered only 50%"),
    ],
)
def test_the_verdict_in_words(naive, seasonal, scores, words):
    verdict = judge({"naive": naive, "seasonal_naive": seasonal}, {"ssol": SOUND | scores}, 30, 24, ["wind"])
    assert re.search(words, str(verdict))


def pooled_outcome(ours, theirs):
    """Of losses [item, time] from one origin."""
    items, horizon = ours.shape
    blocks = Blocks(np.zeros(items, int), np.arange(items), horizon).of(slice(None))
    totals = ([np.bincount(way.ravel(), part.ravel(), 20) for way in blocks] for part in (ours, theirs, 0 * ours + 1))
    return compare(*map(np.array, totals)).outcome


@pytest.mark.parametrize(("by_item", "by_time"), [(1, 0), (0, 1), (1, 1)])
def test_pooled_items_rarely_tell_equals_apart_though_errors_last_or_are_shared(by_item, by_time):
    rng = np.random.default_rng(0)

    def losses():
        lasting, shared = rng.exponential(size=(40, 1)), rng.exponential(size=12)
        return by_item * lasting + by_time * shared + rng.exponential(size=(40, 12))

    assert np.mean([pooled_outcome(losses(), losses()) == "level" for _ in range(300)]) > 0.92


@pytest.mark.parametrize(("shape", "expected"), [((8, 12), "better"), ((7, 12), "too_few"), ((500, 3), "too_few")])
def test_pooling_needs_eight_items_and_four_times(shape, expected):
    assert pooled_outcome(np.ones(shape), np.full(shape, 2.0)) == expected


def test_beating_both_naive_baselines_is_not_enough_where_zero_is_one():
    models = {"ssol": SOUND | {"mase": 0.5}, "zero": {"mase": 1.0}}
    for zero, headline in ((WORSE, "The zero baseline wins"), (BETTER, "ssol beats all three baselines")):
        verdict = judge({"naive": BETTER, "seasonal_naive": BETTER, "zero": zero}, models, 30, 24, [])
        assert verdict.headline.startswith(headline) and "no closer" not in str(verdict)
