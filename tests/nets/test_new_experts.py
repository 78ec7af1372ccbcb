"""A feature or an expert is appended to its table, and stored priors forecast as they did."""

import numpy as np
import pandas as pd
import pytest
import torch

import ssol
from ssol.methods.forecaster.experts import advice

# Stored weights stand in this order for good.
RELEASED = (
    {
        "levels": 66,
        "slopes": 9,
        "sizes of steps": 11,
        "spikes": 2,
        "rises": 2,
        "wander": 12,
        "changes by lag": 40,
        "short cycle": 17,
        "long cycle": 17,
        "durations": 4,
        "shortness": 1,
        "share at zero": 4,
        "share of repeats": 2,
        "share seen": 1,
        "range, zero, scale and grain": 5,
        "positive, counted or still": 3,
        "share that known columns explain": 2,
        "plain offsets": 10,
        "analogues' lags and fit": 5,
        "calm without the cycles": 4,
    },
    {
        "cycles' shapes": 16,
        "known columns' changes": 2,
        "past cycles": 8,
        "past cycles' scatter": 4,
        "plain forecasts": 8,
        "analogues' disagreement": 1,
        "trends": 3,
        "levels": 3,
        "known columns' doubt": 1,
        "room below": 2,
        "lead": 3,
        "usual changes": 2,
        "steady part": 1,
        "share at zero in past cycles": 2,
        "cycles ahead": 4,
    },
    {
        ("levels", "means, medians and lines"): 26,
        ("slopes", "lines and drifts"): 9,
        ("terms", "short cycle"): 1,
        ("terms", "short cycle's adjustments"): 7,
        ("terms", "long cycle"): 1,
        ("terms", "long cycle's adjustments"): 7,
        ("terms", "known columns' changes"): 2,
        ("wholes", "past cycles"): 4,
        ("wholes", "zero"): 1,
        ("wholes", "plain forecasts"): 8,
        ("widths", "recent sizes"): 7,
        ("widths", "usual changes"): 2,
        ("widths", "cycles' errors"): 2,
        ("widths", "past cycles' ranges"): 2,
        ("widths", "analogues"): 2,
        ("widths", "distance from the median"): 1,
        ("widths", "random walk"): 1,
        ("widths", "known columns"): 1,
        ("widths", "distance from zero"): 1,
    },
)


def test_released_groups_keep_their_places_and_widths():
    for released, today in zip(RELEASED, advice.group_widths(), strict=True):
        assert list(today.items())[: len(released)] == list(released.items())


@pytest.fixture
def add_groups(monkeypatch):
    """Large ones, so that any weight on them shows. The kinds are not in their usual order."""

    def append(table, groups):
        released = getattr(advice, table)
        monkeypatch.setattr(advice, table, lambda found: released(found) | groups(found))

    def experts(found):
        by_lead = {(kind, "new"): (1000 * found.ahead,) for kind in ("widths", "terms", "wholes")}
        return by_lead | {(kind, "new"): (found.length, -found.length) for kind in ("slopes", "levels")}

    def add():
        append("series_features", lambda found: {"new": np.hstack((found.length, found.highest))})
        append("lead_features", lambda found: {"new": (found.ahead,)})
        append("experts", experts)
        advice.group_widths.cache_clear()

    yield add
    advice.group_widths.cache_clear()


TABLE = pd.DataFrame(
    {"load": 50 + np.arange(200) % 7 * 3 + np.random.default_rng(0).normal(size=200).cumsum()},
    pd.date_range("2024", periods=200),
)


def paths(model):
    return model.forecast(TABLE, samples=20).paths


def test_the_shipped_prior_and_a_saved_model_give_new_groups_no_weight(add_groups, tmp_path):
    model = ssol.fit(TABLE, 7, effort=0, quiet=True)
    model.save(tmp_path / "model")
    before, size = paths(model), sum(weight.numel() for weight in model.network.parameters())
    add_groups()
    for later in (ssol.load(tmp_path / "model"), ssol.fit(TABLE, 7, effort=0, quiet=True)):
        assert sum(weight.numel() for weight in later.network.parameters()) > size
        np.testing.assert_allclose(paths(later), before, rtol=1e-5)


@pytest.mark.parametrize("place", range(-7, 0))
def test_each_new_expert_acts_once_it_has_a_weight(add_groups, place):
    add_groups()
    model = ssol.fit(TABLE, 7, effort=0, quiet=True)
    before = paths(model)
    (bias,) = (weight for name, weight in model.network.named_parameters() if name.endswith("combiner.leave.bias"))
    with torch.no_grad():
        bias[place] = 10
    assert np.abs(paths(model) - before).max() > 1
