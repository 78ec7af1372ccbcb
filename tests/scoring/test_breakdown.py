import numpy as np
import pytest

from pipeline.scorer import ProtocolScorer
from ssol.scoring import LEVELS, Breakdown


def example(windows=30):
    rng, scale = np.random.default_rng(0), np.array([1.0, 50.0, 0.1])
    truth = rng.normal(size=(windows, 6, 3)) * scale
    truth[rng.random(truth.shape) < 0.1] = np.nan
    return rng.normal(size=(windows, 40, 6, 3)) * scale, truth, scale


def scored(paths, truth, scale):
    return added(Breakdown(1, 1, 1), paths, truth, scale, 0)


def added(found, paths, truth, scale, place):
    """As the item and the block numbered `place`."""
    items, blocks = np.full(len(truth), place), np.full((1, *truth.shape[:2]), place)
    found.update(paths, truth, np.tile(scale, (len(truth), 1)), items, blocks)
    return found


def test_it_agrees_with_the_scorer_however_the_windows_are_batched():
    paths, truth, scale = example()
    scorer, found = ProtocolScorer(sum_steps=6), Breakdown(2, 1, 2)
    scorer.update(paths, truth)
    added(found, paths[:7], truth[:7], scale, 0)
    added(found, paths[7:], truth[7:], scale, 1)
    for name in ("mae", "rmse", "crps", "coverage", "width", "cells"):
        assert found.by_channel.scores()[name] == pytest.approx(scorer.by_channel()[name], rel=1e-5)
        assert found.by_lead.scores()[name] == pytest.approx(scorer.by_lead()[name], rel=1e-5)
    for name in ("mae", "crps", "coverage_time_sum", "coverage_channel_sum"):
        assert found.overall.scores()[name] == pytest.approx(scorer.scores()[name], rel=1e-5)
    assert found.reliability() == pytest.approx(scorer.reliability())
    assert found.by_channel.scores()["mase"] == pytest.approx(scorer.by_channel()["mae"] / scale, rel=1e-5)
    for name in ("scaled_crps", "mase"):
        assert found.losses[name][0] / found.losses["cells"][0] == pytest.approx(found.by_item.scores()[name])


def test_wape_and_bias_are_shares_of_the_actual_values():
    paths, truth = np.array([2.0, 0, 9, 5]).reshape(1, 1, 4, 1), np.array([0.0, 4, 6, np.nan]).reshape(1, 4, 1)
    found = scored(paths, truth, np.ones(1))
    assert [found.overall.scores()[name] for name in ("wape", "bias")] == pytest.approx([0.9, 0.1])
    assert found.by_lead.scores()["bias"] == pytest.approx([np.nan, -1, 0.5, np.nan], nan_ok=True)


@pytest.mark.parametrize(("offset", "factor"), [(1e10, 1.0), (0.0, 1e-60), (0.0, 1e60)])
def test_scaled_metrics_depend_on_neither_offset_nor_unit(offset, factor):
    paths, truth, scale = example()
    plain = scored(paths, truth, scale).overall.scores()
    moved = scored(paths * factor + offset, truth * factor + offset, scale * factor).overall.scores()
    for name in ("mase", "scaled_crps", "energy_score", "coverage", "coverage_channel_sum"):
        assert moved[name] == pytest.approx(plain[name], rel=1e-3)


def test_a_channel_without_a_scale_is_left_out_of_scaled_metrics_only():
    paths, truth, scale = example()
    found = scored(paths, truth, scale * [1, 1, 0])
    assert np.isnan(found.by_channel.scores()["mase"][2]) and found.by_channel.scores()["mae"][2] > 0
    others = scored(paths[..., :2], truth[..., :2], scale[:2]).overall.scores()
    assert found.overall.scores()["energy_score"] == pytest.approx(others["energy_score"])


def test_a_perfect_forecaster_of_values_on_a_bound_is_reliable():
    rng = np.random.default_rng(0)
    mean = np.array([-9.0, -0.5, 0.5])
    truth, paths = (np.maximum(mean + rng.normal(size=shape), 0) for shape in ((600, 4, 3), (600, 99, 4, 3)))
    assert scored(paths, truth, np.ones(3)).reliability() == pytest.approx(LEVELS, abs=0.02)
