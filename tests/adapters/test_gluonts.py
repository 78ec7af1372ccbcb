"""`SsolPredictor`, in the real GluonTS. That needs pandas 2, so `make test-pandas2` runs these."""

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("gluonts")

from gluonts.dataset.split import split
from gluonts.ev.metrics import MASE, Coverage
from gluonts.evaluation import Evaluator, make_evaluation_predictions
from gluonts.model import evaluate_model

from ssol.adapters import gluonts as adapter
from ssol.adapters.gluonts import SsolPredictor


def dataset(start="2024-01-01", freq="h", rows=400, named=True):
    rng, cycle = np.random.default_rng(0), 10 * np.sin(np.arange(rows) * np.pi / 12)
    entries = [{"start": pd.Period(start, freq), "target": 100 * k + cycle + rng.normal(size=rows)} for k in (1, 2, 3)]
    return [entry | ({"item_id": f"site {at}"} if named else {}) for at, entry in enumerate(entries)]


@pytest.mark.parametrize("named", [True, False])
def test_a_rolling_evaluation_is_accurate_and_its_fit_sees_no_label(monkeypatch, named):
    fitted, fit = [], adapter.fit
    monkeypatch.setattr(adapter, "fit", lambda panel, *a, **k: fitted.append(panel) or fit(panel, *a, **k))
    windows = split(dataset(named=named), offset=-72)[1].generate_instances(24, windows=3)
    metrics = [MASE(), Coverage(0.1), Coverage(0.9)]
    scores = evaluate_model(SsolPredictor(24, effort=0), test_data=windows, metrics=metrics, seasonality=24).iloc[0]
    # The best forecast of a cycle with noise errs 1/√2 times as much as the seasonal naive one.
    assert scores["MASE[0.5]"] == pytest.approx(0.5**0.5, rel=0.15)
    assert scores["coverage[0.9]"] - scores["coverage[0.1]"] == pytest.approx(0.8, abs=0.1)
    assert [[len(item.values) for item in panel.items] for panel in fitted] == [[400 - 72] * 3]


@pytest.mark.parametrize(
    ("start", "freq"), [("2000", "M"), ("2000", "Q"), ("2000", "W"), ("1750", "Y"), ("2000", "10s")]
)
def test_the_classic_evaluator_at_any_step(start, freq):
    entries = dataset(start, freq, 600)
    forecasts, truths = map(list, make_evaluation_predictions(entries, SsolPredictor(6, effort=0), num_samples=30))
    assert [(one.item_id, one.samples.shape, one.start_date) for one in forecasts] == [
        (entry["item_id"], (30, 6), entry["start"] + 594) for entry in entries
    ]
    assert Evaluator(num_workers=0)(truths, forecasts)[0]["ND"] < 0.01


def test_channels_and_known_columns():
    rng = np.random.default_rng(0)
    offer = np.append(rng.random(300) < 0.3, [0, 1, 0])
    target = np.array([[50], [-5]]) + np.array([[20], [0]]) * offer[:300] + rng.normal(size=(2, 300))
    entry = {"start": pd.Period("2024-01-01", "D"), "target": target, "feat_dynamic_real": offer[None]}
    (forecast,) = SsolPredictor(3, effort=0).predict([entry])
    np.testing.assert_allclose(forecast.quantile(0.5), [[50, -5], [70, -5], [50, -5]], atol=1.5)
