import math

import numpy as np
import pytest

from pipeline.scorer import ProtocolScorer
from ssol.scoring import LEVELS, band_quantiles, fill_forward, naive_paths, score_quantiles, sorted_last


def scores(paths, truth, **options):
    scorer = ProtocolScorer(**options)
    scorer.update(paths, truth)
    return scorer.scores()


def test_quantile_rules_equal_numpy():
    paths = np.random.default_rng(0).normal(size=(37, 4))
    ordered = sorted_last(paths, 0)
    np.testing.assert_allclose(score_quantiles(ordered, LEVELS).T, np.quantile(paths, LEVELS, axis=0))
    np.testing.assert_allclose(band_quantiles(ordered, LEVELS).T, np.quantile(paths, LEVELS, axis=0, method="weibull"))


def test_a_point_forecast_worked_by_hand():
    paths, truth = np.tile([[1.0, 2.0], [3.0, 4.0]], (1, 3, 1, 1)), np.array([[[1.0, 4.0], [2.0, -1.0]]])
    got = scores(paths, truth)
    expected = {"mae": 2, "mse": 7.5, "rmse": 7.5**0.5, "crps": 2, "ncrps": 1, "coverage": 0.25, "ncrps_sum": 8 / 6}
    assert {name: got[name] for name in expected} == pytest.approx(expected)


def test_crps_of_a_uniform_law_worked_by_hand():
    # Its quantile at level q is q, and against a truth of 1 twice the pinball loss is 2q(1 − q): 7/20 on average.
    assert scores(np.linspace(0, 1, 21).reshape(1, -1, 1, 1), np.ones((1, 1, 1)))["crps"] == pytest.approx(0.35)


@pytest.mark.parametrize("antithetic", [False, True])
@pytest.mark.parametrize("samples", [20, 100])
def test_a_perfect_sampler_covers_ninety_percent(samples, antithetic):
    rng = np.random.default_rng(0)
    paths, truth = rng.normal(size=(300, samples, 48, 3)), rng.normal(size=(300, 48, 3))
    if antithetic:
        paths[:, 1::2] = -paths[:, ::2]
    got = scores(paths, truth)
    assert got["coverage"] == pytest.approx(0.9, abs=0.01)
    assert (got["coverage_channel_sum"], got["coverage_time_sum"]) == pytest.approx((0.9, 0.9), abs=0.025)
    assert got["one_path_mse"] == pytest.approx(2, abs=0.05)
    assert got["crps"] == pytest.approx(1.05 / math.sqrt(math.pi), rel=0.05)


def test_independent_paths_fail_on_the_sums_of_dependent_data():
    rng = np.random.default_rng(0)
    got = scores(rng.normal(size=(300, 50, 24, 4)), rng.normal(size=(300, 1, 1)) * np.ones((24, 4)))
    assert got["coverage"] > 0.85 and got["coverage_channel_sum"] < 0.7 and got["coverage_time_sum"] < 0.4


def test_batches_add_up_and_gaps_in_the_truth_are_left_out():
    rng = np.random.default_rng(0)
    paths, truth = rng.normal(size=(6, 9, 30, 3)), rng.normal(size=(6, 30, 3))
    truth[..., 2], streamed = np.nan, ProtocolScorer()
    for part in (slice(1), slice(1, None)):
        streamed.update(paths[part], truth[part])
    assert streamed.scores() == pytest.approx(scores(paths[..., :2], truth[..., :2]))


def test_values_on_a_bound_are_inside_and_reported_apart():
    truth = np.array([0.0, 0, 0, 5]).reshape(1, 4, 1)
    got = scores(np.zeros((1, 10, 4, 1)), truth, bounds=(np.zeros(1), np.full(1, np.inf)))
    assert (got["coverage"], got["coverage_off_bound"]) == (0.75, 0)


def test_paths_that_are_not_finite_are_refused():
    with pytest.raises(ValueError, match="not finite"):
        scores(np.full((1, 3, 2, 1), np.nan), np.zeros((1, 2, 1)))


def test_the_seasonal_naive_repeats_the_last_cycle_with_the_spread_of_its_past_errors():
    rng = np.random.default_rng(0)
    history = rng.normal(size=(3000, 1)) + 10 * (np.arange(3000) % 4)[:, None]
    paths = naive_paths(history, 6, 4, 2000, rng)
    np.testing.assert_allclose(np.median(paths, axis=0), history[[-4, -3, -2, -1, -4, -3]])
    assert paths.std(0) == pytest.approx(np.full((6, 1), 2**0.5), rel=0.1)


def test_filling_forward_prefers_the_same_phase_and_never_looks_ahead():
    series = np.array([np.nan, 1, np.nan, 3, 4, np.nan])[:, None]
    np.testing.assert_array_equal(fill_forward(series, 2)[:, 0], [np.nan, 1, 1, 3, 4, 3])
