import sys

import numpy as np
import pandas as pd
import pytest
import torch
from numba.core.dispatcher import Dispatcher

from pipeline.panels import panel_of_array
from pipeline.pretraining.simulator import simulate
from ssol.methods.forecaster.experts.advice import Advice, Analysis, Histories, _squashed
from ssol.methods.forecaster.experts.covariates import effects
from ssol.methods.forecaster.experts.cycles import Cycle, moving_mean, place_in_cycle
from ssol.nets.quantiles import knot_scores, thinned

TIME = np.arange(240, dtype=np.float32)[None]
SEEN, FIRST = np.ones_like(TIME), np.zeros((1, 1), int)


def test_a_moving_mean_carries_a_line_on_to_both_ends():
    np.testing.assert_allclose(moving_mean(3 + TIME / 2, SEEN, FIRST, 7), 3 + TIME / 2, atol=1e-2)


@pytest.mark.parametrize("proportional", [False, True])
def test_a_cycle_is_taken_off_a_trend_whether_it_adds_or_multiplies(proportional):
    trend, wave = 1 + TIME / 100, np.sin(TIME * np.float32(2 * np.pi / 7)) / 4
    season = wave * trend if proportional else wave
    cycle = Cycle(7, trend + season, SEEN, FIRST, np.zeros((1, 1), np.float32), np.array([240]))
    np.testing.assert_allclose(cycle.rest, trend, atol=0.01)


def test_a_date_keeps_its_place_in_the_year_through_leap_years():
    grid = panel_of_array(np.ones((5, 1)), "a", "2020-01-01", "D").grid
    christmases = pd.to_datetime([f"{year}-12-25" for year in range(1995, 2030)])
    assert len(set(place_in_cycle(grid.clock(christmases), 365.25) % 365)) == 1


def test_a_known_column_gets_its_coefficient_and_a_drifting_one_no_credit_for_the_trend():
    rng = np.random.default_rng(0)
    known = np.stack((rng.normal(size=242), np.arange(242) / 100 + rng.normal(size=242)))[None].astype(np.float32)
    known[0, :, 240:] = [[0, 1], [0, 5]]
    values = 2 * known[:, 0, :240] + TIME / 50 + rng.normal(0, 0.05, 240).astype(np.float32)
    effect = effects(values, SEEN, known, (), np.arange(2)).future[0, 0]
    assert effect[1] - effect[0] == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("seed", range(8))
def test_the_advice_is_finite_and_the_same_alone_as_in_a_batch(seed):
    histories, leads, *_ = simulate(np.random.default_rng(seed), 16)
    advice = Advice.of(histories, leads)
    assert all(part.isfinite().all() for part in advice)
    alone = Histories(*(part[3:4] if isinstance(part, np.ndarray) else part for part in histories))
    for own, batched in zip(Advice.of(alone, leads), advice.take(torch.tensor([3])), strict=True):
        torch.testing.assert_close(own, batched, rtol=0.01, atol=0.01)


def test_tails_are_thinned_towards_gaussian_ones_and_never_thickened():
    scores = knot_scores()
    heavy = torch.where(scores.abs() > 1.51, scores.sign() * (1.5 + 5 * (scores.abs() - 1.5)), scores)
    torch.testing.assert_close(thinned(heavy, torch.ones(2)), heavy)
    torch.testing.assert_close(thinned(heavy, torch.tensor([0.0, 1])), torch.where(scores < 0, scores, heavy))
    torch.testing.assert_close(thinned(scores.tanh(), torch.zeros(2)), scores.tanh())


def test_the_compiled_logarithm_is_exact_to_float32():
    values = np.geomspace(1e-6, 1e30, 5000, dtype=np.float32) * np.float32([[1], [-1]])
    expected = np.sign(values) * np.log1p(np.abs(values), dtype=float)
    np.testing.assert_allclose(_squashed(values, np.ones(5000, np.float32)), expected, rtol=3e-7, atol=2e-7)


def test_the_experts_on_a_line_and_on_a_pattern_are_the_closed_forms():
    pattern = np.random.default_rng(0).normal(size=17).astype(np.float32)
    zero, leads = np.zeros((2, 1), np.float32), np.arange(30)
    found = Analysis(Histories(np.vstack((TIME / 2, np.resize(pattern, 240))), zero, zero, np.zeros(2, int), ()), leads)
    unit = found.history.scale * found.rest.unit
    centre = found.history.origin + found.history.scale * found.rest.centre
    np.testing.assert_allclose((found.rest.slopes * unit)[:8, 0], 0.5, rtol=1e-3)
    medians = (found.rest.levels * unit + centre)[16:21, 0, 0]
    np.testing.assert_allclose(medians, (239 - np.array([1, 2, 4, 15, 50])) / 2, rtol=1e-5)
    # Each lead's record is that of the next power of four.
    np.testing.assert_allclose((found.record * unit)[0, [0, 1, 3, 4, 16]], [0.5, 2, 2, 8, 32], rtol=1e-4)
    for analogue in (found.plain.forecasts * unit + centre)[4:, 1]:
        np.testing.assert_allclose(analogue, pattern[(240 + leads) % 17], atol=1e-4)


def test_a_yearly_shape_follows_the_calendar_over_leap_days():
    clock, shape = np.arange(19_000, 21_200), np.random.default_rng(0).normal(size=365).astype(np.float32)
    values = shape[place_in_cycle(clock, 365.25) % 365][None]
    cycle = Cycle(365.25, values[:, :2000], np.ones((1, 2000)), FIRST, np.float32([[-np.inf]]), clock[2000:2001])
    ahead = cycle.shape[0, cycle.folding.phases(np.arange(200))[0]]
    np.testing.assert_allclose(ahead, values[0, 2000:] - shape.mean(), atol=0.05)


def test_no_kernel_is_compiled_twice_whatever_the_histories():
    for seed in range(12):
        histories, leads, *_ = simulate(np.random.default_rng(seed), 1 + seed % 3)
        Advice.of(histories, leads)
        Advice.of(histories._replace(values=np.asfortranarray(histories.values)), leads[:1])
    modules = [module for name, module in sys.modules.items() if name.startswith("ssol.")]
    kernels = {one for module in modules for one in vars(module).values() if isinstance(one, Dispatcher)}
    assert len(kernels) > 15 and [one.signatures for one in kernels if len(one.signatures) > 1] == []


def test_no_feature_is_made_of_rounding_where_a_series_has_stood_still():
    rng = np.random.default_rng(0)
    values = (rng.poisson(1, (200, 120)) * (np.arange(120) < rng.integers(5, 60, (200, 1)))).astype(np.float32)
    zero, clock = np.zeros((200, 1), np.float32), np.zeros(200, int)
    in_units = (
        Advice.of(Histories(unit * values, zero, zero + unit, clock, (12,)), np.arange(3)) for unit in (1, 1.37)
    )
    torch.testing.assert_close(*(advice.summary for advice in in_units), atol=0.02, rtol=0)
