"""`SsolForecaster`, in the real sktime."""

import numpy as np
import pandas as pd
import pytest
from sktime.utils.estimator_checks import check_estimator

from ssol.adapters.sktime import SsolForecaster
from ssol.errors import DataError


@pytest.mark.system
def test_it_passes_sktimes_own_checks():
    results = check_estimator(SsolForecaster.create_test_instance(), verbose=False)
    assert len(results) > 200 and {name: one for name, one in results.items() if one != "PASSED"} == {}


def test_known_columns_act_and_new_rows_move_the_forecast():
    rng, months = np.random.default_rng(0), pd.period_range("2000-01", periods=215, freq="M")
    X = pd.DataFrame({"offer": rng.random(215) < 0.3}, months, dtype=float)
    X.iloc[200:203, 0], X.iloc[212:, 0] = [0, 1, 0], [1, 0, 0]
    y = pd.Series(50 + 20 * X["offer"] + rng.normal(size=215), name="sales")
    forecaster = SsolForecaster(effort=0).fit(y[:200], X[:200], fh=[1, 2, 3])
    point, band = forecaster.predict(X=X[200:203]), forecaster.predict_interval(X=X[200:203], coverage=0.8)
    assert point.name == "sales" and point.index.equals(months[200:203])
    np.testing.assert_allclose(point, [50, 70, 50], atol=1)
    np.testing.assert_allclose(band["sales", 0.8, "upper"] - band["sales", 0.8, "lower"], 2.56, rtol=0.35)
    forecaster.update(y[200:212] + 30, X[200:212], update_params=False)
    np.testing.assert_allclose(forecaster.predict(X=X[212:]), [100, 80, 80], rtol=0.15)


def test_uneven_times_are_refused():
    with pytest.raises(DataError, match="not evenly spaced"):
        SsolForecaster(effort=0).fit(pd.Series(np.arange(9.0), [0, 1, 2, 3, 5, 6, 7, 8, 9]), fh=1)
