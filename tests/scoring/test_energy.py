import math

import numpy as np
import pytest

from ssol.scoring import energy_scores


def test_a_hand_worked_pair_of_paths():
    errors = np.array([[3.0, 4.0], [0.0, 0.0]])
    whole, each = energy_scores(errors, np.ones(2, bool), [(0,), ()])
    assert whole == pytest.approx(0)
    whole, each = energy_scores(errors + errors[0], np.ones(2, bool), [(0,), ()])
    assert whole == pytest.approx(((10 + 5) / 2 - 5 / 2) / math.sqrt(2))
    assert each == pytest.approx([3, 4])


@pytest.mark.parametrize("antithetic", [False, True])
def test_for_one_cell_it_is_the_crps_of_a_normal_law(antithetic):
    draws = np.random.default_rng(0).normal(size=(20, 20_000, 1))
    if antithetic:
        draws[1::2] = -draws[::2]
    (scores,) = energy_scores(draws, np.ones(draws.shape[1:], bool), [(1,)])
    assert scores.mean() == pytest.approx((math.sqrt(2) - 1) / math.sqrt(math.pi), rel=0.02)


def test_it_prefers_paths_that_move_together_as_the_truth_does():
    rng = np.random.default_rng(0)
    truth, counted = rng.normal(size=(2000, 1)), np.ones((2000, 8), bool)
    together, apart = rng.normal(size=(20, 2000, 1)).repeat(8, -1), rng.normal(size=(20, 2000, 8))
    right, wrong = (energy_scores(paths - truth, counted, [(1,)])[0].mean() for paths in (together, apart))
    assert right < 0.95 * wrong


def test_cells_that_are_not_counted_change_nothing():
    errors = np.random.default_rng(0).normal(size=(10, 3))
    (without,) = energy_scores(errors[:, :2], np.ones(2, bool), [(0,)])
    assert energy_scores(errors, np.array([True, True, False]), [(0,)])[0] == pytest.approx(without)
