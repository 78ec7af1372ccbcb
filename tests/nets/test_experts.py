import numpy as np
import pandas as pd
import pytest
import torch

from pipeline.panels import panel_of_array
from pipeline.pretraining.simulator import simulate
from ssol.methods.forecaster.experts.advice import Advice, Histories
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
