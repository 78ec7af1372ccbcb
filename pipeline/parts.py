"""A data set as the split stage left it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
import pandas as pd

from pipeline.panels import panel_of_array
from pipeline.stage import PARTS
from ssol.errors import DataError
from ssol.panel.items import Item, Panel

NAMES = ("train", "validation", "test", "rest")


@dataclass(frozen=True)
class Parts:
    """The first few parts, end to end. `ends` are their last rows, exclusive."""

    name: str
    panel: Panel
    ends: tuple[int, ...]
    sha256: str

    @classmethod
    def load(cls, name: str, *, through: str = "rest") -> "Parts":
        """Training reads no further than `validation`, so no test row can reach a model."""
        paths = [PARTS / name / f"{part}.parquet" for part in NAMES[: NAMES.index(through) + 1]]
        if not all(path.is_file() for path in paths):
            raise DataError(f"{name} has not been split; add it to `enabled.tables` in params.yaml and run dvc repro.")
        frames = [pd.read_parquet(path) for path in paths]
        first, values = frames[0], np.concatenate([frame.to_numpy() for frame in frames])
        panel = panel_of_array(values, first.columns, first.index[0], first.attrs["step"])
        return cls(name, panel, tuple(accumulate(map(len, frames))), first.attrs["sha256"])

    @property
    def item(self) -> Item:
        return self.panel.items[0]

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each channel's mean and standard deviation over the training rows, outliers and all, as published."""
        training = self.item.values[: self.ends[0]]
        deviation = np.nanstd(training, 0)
        return np.nanmean(training, 0), np.where(deviation > 0, deviation, 1.0)

    def standardised(self, values: np.ndarray) -> np.ndarray:
        """[..., channel] in the units of every forecasting score."""
        mean, deviation = self.moments
        scaled = np.empty_like(values, dtype=np.float32)
        # A few channels at a time: a wide table's paths would make two float64 copies of a hundred megabytes.
        for part in (slice(first, first + 4) for first in range(0, len(mean), 4)):
            scaled[..., part] = (values[..., part] - mean[part]) / deviation[part]
        return scaled
