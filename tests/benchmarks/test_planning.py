"""The suite's scores of sums, peaks and totals, and the plain orders of paths, against closed forms."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import ndtri

from benchmarks.suite.orders import autoregressive, past_stretches, reordered, through_quantiles
from benchmarks.suite.planning import figures_of, planning_scores
from benchmarks.suite.windows import Exam, Series, Sitting

LEVELS = [0.1, 0.5, 0.9]


def exam_of(histories, horizon, ends=None, season=1):
    ends = ends or [0] * len(histories)
    window = [Series("", np.array([end]), one[:, None], {}, {}, {}) for one, end in zip(histories, ends, strict=True)]
    return Exam([window], ["y"], horizon, season, LEVELS)


def test_the_copula_has_the_historys_autocorrelation_and_normal_quantiles_give_normal_tails():
    rng = np.random.default_rng(0)
    history = lfilter([1], [1, -0.6], rng.normal(size=(5000, 1)), 0)
    scores = autoregressive(history, 3, 20_000, rng)
    np.testing.assert_allclose(np.cov(scores[..., 0].T)[2], [0.36, 0.6, 1], atol=0.04)
    quantiles = np.broadcast_to(1 + 2 * ndtri(LEVELS), (3, 1, 3))
    np.testing.assert_allclose(through_quantiles(scores, quantiles, LEVELS, history), 1 + 2 * scores, atol=1e-9)
    assert through_quantiles(scores, quantiles, LEVELS, np.abs(history)).min() == 0


def test_the_shuffle_keeps_each_cells_values_and_whole_days_together():
    rng = np.random.default_rng(0)
    history, paths = np.repeat(np.arange(50.0) % 2, 24)[5:, None], rng.permuted(np.indices((40, 24, 1))[0], axis=0)
    shuffled = reordered(paths, past_stretches(history, 24, 40, 24))
    assert (np.sort(shuffled, 0) == np.sort(paths, 0)).all() and (shuffled == shuffled[:, :1]).all()


def test_a_right_forecast_of_white_noise_scores_the_normal_laws_crps():
    """That is σ/√π, and the naive error is 2σ/√π."""
    rng = np.random.default_rng(0)
    exam, truth = exam_of(rng.normal(size=(25, 2000)), 400), rng.normal(size=(25, 400, 1))
    sitting = Sitting([np.broadcast_to(ndtri(LEVELS), (25, 400, 1, 3))], LEVELS, {}, [])
    found = planning_scores(sitting, [truth], exam, baselines=True)["copula"]
    assert (found["total"], found["total_coverage"]) == pytest.approx((0.5, 0.9), abs=0.04)


@pytest.mark.parametrize(("ends", "total"), [([0] * 5 + [1], {"total": 1.0}), ([0] * 4 + [1] * 2, {})])
def test_cells_without_a_truth_and_items_that_end_apart_are_left_out(ends, total):
    truth, paths = np.full((6, 3, 1), 9.0), np.full((6, 10, 3, 1), 7.0)
    truth[:, 1], paths[:, :, 1] = np.nan, 1000
    found = figures_of(iter([paths]), [truth], exam_of([np.arange(10.0)] * 6, 3, ends, season=2))
    assert {name: one for name, one in found.items() if "coverage" not in name} == {"sum": 1.0, "peak": 1.0} | total
