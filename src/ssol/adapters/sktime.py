"""ssol as a forecaster of sktime's."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sktime.forecasting.base import BaseForecaster, ForecastingHorizon

from ssol.adapters.arrays import Series, panel_of
from ssol.errors import DataError
from ssol.model.fitting import fit
from ssol.panel.items import Panel
from ssol.scoring import band_quantiles, sorted_last


class SsolForecaster(BaseForecaster):
    """Forecasts with quantiles and intervals, by ssol. The point forecast is the median.

    The columns of `y` are forecast together, and those of `X` are known in advance. `update` adds rows to the history,
    and with `update_params` goes on training.

    Parameters
    ----------
    effort, seed, member, holidays : as for `ssol.fit`
    samples : int
        The paths from which quantiles are read.

    Examples
    --------
    >>> from sktime.datasets import load_airline
    >>> from ssol.adapters.sktime import SsolForecaster
    >>> forecaster = SsolForecaster(effort=0).fit(load_airline(), fh=[1, 2, 3])
    >>> forecaster.predict_interval(coverage=0.9).shape
    (3, 2)
    """

    _tags: ClassVar[dict[str, Any]] = {
        "authors": "ssol",
        "maintainers": "ssol",
        "y_inner_mtype": "pd.DataFrame",
        "requires-fh-in-fit": True,
        "capability:multivariate": True,
        "capability:missing_values": True,
        "capability:pred_int": True,
        "capability:update": True,
        "capability:insample": False,
        "capability:pred_int:insample": False,
        "capability:non_contiguous_X": False,
    }

    def __init__(
        self, effort: float = 1.0, samples: int = 500, seed: int = 0, member: Any = None, holidays: str | None = None
    ) -> None:
        self.effort, self.samples, self.seed, self.member, self.holidays = effort, samples, seed, member, holidays
        super().__init__()

    def _fit(self, y: pd.DataFrame, X: pd.DataFrame | None, fh: ForecastingHorizon) -> "SsolForecaster":
        self.history_, self.known_ = y, X
        options = {"effort": self.effort, "seed": self.seed, "member": self.member, "holidays": self.holidays}
        self.model_ = fit(self._panel(X), int(self._steps(fh).max()), quiet=True, **options)
        return self

    def _update(self, y: pd.DataFrame, X: pd.DataFrame | None = None, update_params: bool = True) -> "SsolForecaster":
        self.history_, self.known_ = _joined(self.history_, y), self._known_with(X)
        if update_params:
            options = {"effort": self.effort, "seed": self.seed, "quiet": True}
            self.model_ = fit(self._panel(self.known_), start_from=self.model_, **options)
        return self

    def _predict(self, fh: ForecastingHorizon, X: pd.DataFrame | None) -> pd.DataFrame:
        return self._predict_quantiles(fh, X, [0.5]).set_axis(self.history_.columns, axis=1)

    def _predict_quantiles(self, fh: ForecastingHorizon, X: pd.DataFrame | None, alpha: list[float]) -> pd.DataFrame:
        steps = self._steps(fh)
        panel = self._panel(self._known_with(X), horizon := int(steps.max()))
        result = self.model_.forecast(panel, horizon=horizon, samples=self.samples, seed=self.seed, quiet=True)
        # sktime asks for the levels 0 and 1 too.
        values = band_quantiles(sorted_last(result.paths[:, steps - 1], 0), alpha).reshape(len(steps), -1)
        columns = self._get_columns("predict_quantiles", alpha=alpha)
        return pd.DataFrame(values, fh.to_absolute_index(self.cutoff), columns)

    def _steps(self, fh: ForecastingHorizon) -> np.ndarray:
        return np.asarray(fh.to_relative(self.cutoff).to_numpy(), int)

    def _known_with(self, X: pd.DataFrame | None) -> pd.DataFrame | None:
        return self.known_ if X is None or self.known_ is None else _joined(self.known_, X)

    def _panel(self, known: pd.DataFrame | None, horizon: int = 0) -> Panel:
        history = self.history_.loc[: self.cutoff[0]]
        steps = ForecastingHorizon(np.arange(1 - len(history), horizon + 1), freq=self.cutoff)
        times = steps.to_absolute_index(self.cutoff)
        if not (past := times[: len(history)]).equals(history.index):
            raise DataError("The times of y are not evenly spaced; give a row for every step, with NaN in gaps.")
        past = pd.DatetimeIndex(past, freq=self.cutoff.freq) if isinstance(past, pd.DatetimeIndex) else past
        known = None if known is None else known.reindex(times)
        return panel_of({None: Series(past, history.to_numpy(np.float64), known)})

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        return [{"effort": 0, "samples": 20}, {"effort": 0, "samples": 9, "seed": 1}]


def _joined(earlier: pd.DataFrame, later: pd.DataFrame) -> pd.DataFrame:
    both = pd.concat((earlier, later))
    return both[~both.index.duplicated(keep="last")].sort_index()
