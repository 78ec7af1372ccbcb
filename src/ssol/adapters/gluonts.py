"""ssol as a predictor of GluonTS's."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from gluonts.dataset import DataEntry, Dataset
from gluonts.model import Predictor, SampleForecast

from ssol.adapters.arrays import Series, panel_of
from ssol.errors import DataError
from ssol.messages import silence
from ssol.model.fitting import fit

_TELLING_ROWS = 8


class SsolPredictor(Predictor):
    """Fits on the dataset that it is asked to forecast. Further keywords are those of `ssol.fit`.

    A rolling test holds several windows of a series, and a later one shows what followed an earlier one. So the fit
    sees only the earliest of each.
    """

    def __init__(self, prediction_length: int, samples: int = 100, seed: int = 0, **fitting: Any) -> None:
        super().__init__(prediction_length)
        self.samples, self.seed, self.fitting = samples, seed, fitting

    def predict(self, dataset: Dataset, num_samples: int | None = None, **_: Any) -> Iterator[SampleForecast]:
        entries, paths = list(dataset), dict[int, np.ndarray]()
        series = [_series(entry) for entry in entries]
        windows: dict[Hashable, list[int]] = {}
        for at in sorted(range(len(entries)), key=lambda at: series[at].times[-1]):
            windows.setdefault(_identity(entries[at]), []).append(at)
        for turn in range(max(map(len, windows.values()), default=0)):
            places = {str(number): its[turn] for number, its in enumerate(windows.values()) if turn < len(its)}
            named = {name if len(windows) > 1 else None: series[at] for name, at in places.items()}
            if not turn:
                panel = panel_of(named)
                model = fit(panel, self.prediction_length, seed=self.seed, **{"quiet": True} | self.fitting)
            panel = panel_of(named, has_calendar=model.schema.grid.freq is not None)
            with silence():  # Entries need not end together.
                result = model.forecast(panel, samples=num_samples or self.samples, seed=self.seed, quiet=True)
            for name, reason in result.skipped.items():
                raise DataError(f"Entry {places[name]} cannot be forecast: {reason}; leave it out.")
            paths |= {places[name or "0"]: one.paths.astype(np.float32) for name, one in result.each()}
        for at, entry in enumerate(entries):
            samples = paths.pop(at) if np.ndim(entry["target"]) > 1 else paths.pop(at)[..., 0]
            yield SampleForecast(samples, series[at].times[-1] + 1, entry.get("item_id"))


def _series(entry: DataEntry) -> Series:
    values, known = np.atleast_2d(entry["target"]).T, entry.get("feat_dynamic_real")
    times = pd.period_range(entry["start"], periods=len(values))
    return Series(times, values, None if known is None else pd.DataFrame(np.transpose(known), dtype=np.float64))


def _identity(entry: DataEntry) -> Hashable:
    """The same for all windows of a series."""
    if entry.get("item_id") is not None:
        return entry["item_id"]
    return entry["start"], np.asarray(entry["target"])[..., :_TELLING_ROWS].tobytes()
