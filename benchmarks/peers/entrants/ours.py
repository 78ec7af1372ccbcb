"""ssol, through `fit`, `forecast` and `impute` on DataFrames."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import ssol
from benchmarks.peers.entrants import Entrant
from benchmarks.peers.job import SAMPLES


class Forecaster(Entrant):
    trains = True

    def frame(self, values: np.ndarray, rows: np.ndarray) -> pd.DataFrame:
        names = [f"c{number:03}" for number in range(self.job.channels)]
        return pd.DataFrame(values, index=self.job.timestamps()[rows].rename("time"), columns=names)

    def task(self) -> dict[str, Any]:
        # The peers never learn from the validation rows, so neither does ssol.
        return {"horizon": self.job.length, "settings": {"refit": False}}

    def train(self) -> None:
        job, rows = self.job, np.arange(self.job.validation_end)
        held = job.validation_end - job.training_end
        table = self.frame(job.values[rows], rows)
        model = ssol.fit(table, validation=held, device=job.device, quiet=True, **self.task(), **self.options)
        model.save(self.folder / "model")

    def load(self) -> None:
        self.model = ssol.load(self.folder / "model", device=self.job.device)

    def request(self, windows: slice) -> Callable[[], Any]:
        rows = self.job.history_rows(windows, min(self.model.lookback, self.job.validation_end))
        return self.call(self.model.forecast, self.job.values[rows], rows)

    def call(self, method: Callable[..., Any], values: np.ndarray, rows: np.ndarray) -> Callable[[], Any]:
        """Several windows go in as the items of one table."""
        table = self.frame(np.concatenate(values), rows.ravel())
        if len(rows) == 1:
            return lambda: [method(table, samples=SAMPLES).paths]
        ids = [f"row {first}" for first in rows[:, 0]]
        table = table.reset_index().assign(window=np.repeat(ids, rows.shape[1]))

        def batched() -> list[np.ndarray]:
            result = method(table, samples=SAMPLES, id="window")
            return [result[name].paths for name in ids]

        return batched

    def facts(self) -> dict[str, Any]:
        return {"lookback": self.model.lookback}


class Imputer(Forecaster):
    def task(self) -> dict[str, Any]:
        return {"task": "impute", "lookback": self.job.length}

    def request(self, windows: slice) -> Callable[[], Any]:
        return self.call(self.model.impute, self.job.with_gaps(windows), self.job.window_rows(windows))
