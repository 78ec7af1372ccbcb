"""Trees as arrays, against the library that grew them."""

import catboost
import numpy as np
import pytest
import torch

from ssol.config import TreeSettings
from ssol.methods.forecaster.boosting import _grown, _plant
from ssol.methods.forecaster.trees import Trees, middle_and_spread
from ssol.nets.quantiles import knot_scores


def cells(count, seed):
    """With a constant feature, one with ties, and one with gaps."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(12, count)).astype(np.float32)
    features[0], features[3], features[5, ::7] = 1, features[3].round(), np.nan
    targets = np.sin(2 * features[1]) + features[2] * features[3] + np.isnan(features[5]) + rng.normal(size=count)
    return features, targets, rng.uniform(0.5, 2, count)


@pytest.mark.parametrize("loss", ["Huber:delta=0.5", "RMSE"])
@pytest.mark.parametrize("stops_early", [False, True])
def test_the_arrays_give_catboosts_own_predictions(loss, stops_early, monkeypatch):
    fit, models = catboost.CatBoostRegressor.fit, []
    monkeypatch.setattr(catboost.CatBoostRegressor, "fit", lambda self, *a, **k: models.append(fit(self, *a, **k)))
    features, targets, weights = cells(300, 1)
    held_out = (features, 0.3 * targets, weights) if stops_early else None
    forest, trees, fresh = _grown(loss, 60, cells(1500, 0), held_out, TreeSettings(), 0), Trees(), cells(5000, 2)[0]
    assert (len(forest.leaves) < 60) == stops_early
    _plant(trees, [forest], [forest], (1, 0.5))
    own = models[0].predict(fresh.T)
    assert own.std() > 0.05
    np.testing.assert_allclose(trees.outputs(fresh), [own, own / 2], atol=1e-5)


def test_trees_move_quantiles_in_their_spreads_and_stretch_them_about_the_median():
    trees, state = Trees(), {"features": torch.zeros(2, 6, dtype=torch.long), "thresholds": torch.zeros(2, 6)}
    leaves = torch.zeros(2, 64)
    leaves[:, -1] = torch.tensor([0.5, np.log(3)])
    trees.load_state_dict(state | {"leaves": leaves, "shifting": torch.tensor(1)})
    knots = (10 + 2 * knot_scores())[:, None, None].expand(-1, 1, 2)
    corrected = trees.corrected(knots, np.array([[[-1, 1]]], np.float32))[:, 0]
    torch.testing.assert_close(corrected[:, 0], knots[:, 0, 0])
    torch.testing.assert_close(corrected[:, 1], 10 + 0.5 * middle_and_spread(knots)[1][0, 0] + 6 * knot_scores())
