"""What the benchmark hands to one model's process. Both environments import this, so it needs only numpy and pandas."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

SAMPLES = 100
LEVELS = [step / 20 for step in range(1, 20)]


@dataclass(frozen=True)
class Job:
    values: np.ndarray
    """[row, channel], in the data's units."""
    origins: np.ndarray
    """The first row of each window that is scored."""
    hidden: np.ndarray
    """[window, row, channel]: the cells that are scored. A forecast hides all of its window."""
    start: str
    freq: str
    cycle: int
    training_end: int
    validation_end: int
    batch: int
    """Windows in one batched call."""
    device: str = "cpu"
    threads: int = 1
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def length(self) -> int:
        return self.hidden.shape[1]

    @property
    def channels(self) -> int:
        return self.values.shape[1]

    def timestamps(self) -> pd.DatetimeIndex:
        return pd.date_range(self.start, periods=len(self.values), freq=self.freq)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of the training rows."""
        training = self.values[: self.training_end]
        spread = training.std(0)
        return training.mean(0), np.where(spread > 0, spread, 1)

    def standard(self, values: np.ndarray) -> np.ndarray:
        mean, spread = self.moments()
        return ((values - mean) / spread).astype(np.float32)

    def restore(self, standard: np.ndarray) -> np.ndarray:
        mean, spread = self.moments()
        return standard * spread + mean

    def history_rows(self, windows: slice, rows: int) -> np.ndarray:
        """[window, row]: the numbers of the `rows` rows before each origin."""
        return self.origins[windows, None] + np.arange(-rows, 0)

    def window_rows(self, windows: slice) -> np.ndarray:
        return self.origins[windows, None] + np.arange(self.length)

    def with_gaps(self, windows: slice) -> np.ndarray:
        return np.where(self.hidden[windows], np.nan, self.values[self.window_rows(windows)])

    def save(self, path: Path) -> None:
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        rest = {name: value for name, value in vars(self).items() if name not in arrays}
        np.savez(path, allow_pickle=False, rest=json.dumps(rest), **arrays)

    @classmethod
    def load(cls, path: Path) -> "Job":
        with np.load(path) as stored:
            arrays = dict(stored)
        return cls(**json.loads(str(arrays.pop("rest"))), **arrays)
