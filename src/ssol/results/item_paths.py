"""One item's paths, drawn a block of rows at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ssol.limits import check_path_cells
from ssol.results.explanation import Parts
from ssol.scoring.quantiles import band_quantiles, sorted_last


def mean_and_quantiles(paths: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    """[sample, ...] as [column, ...], in the order of `column_names`."""
    ordered = sorted_last(paths, 0)
    # Rounding must not move the mean of equal values.
    mean = ordered.mean(-1).clip(ordered[..., 0], ordered[..., -1])
    return np.stack((mean, *np.moveaxis(band_quantiles(ordered, levels), -1, 0)))


def column_names(levels: Sequence[float]) -> list[str]:
    return ["mean", *map(np.format_float_positional, levels)]


class ItemPaths(ABC):
    """One item's paths. The same rows always come out the same."""

    block_rows: int
    observed: np.ndarray | None = None
    """[time, channel], for imputation: the cells that paths repeat, and NaN in the gaps."""
    limits: np.ndarray | None = None
    """[2, channel]: the bounds that drawn values keep to."""
    whole_numbers: np.ndarray | None = None
    """[channel], for imputation: the counts, whose quantiles go back into a table of whole numbers."""

    def __init__(self, timestamps: pd.Index, samples: int, channels: int, history: tuple[pd.Index, np.ndarray]) -> None:
        self.timestamps, self.history = timestamps, history
        self.shape = (samples, len(timestamps), channels)
        self.kept: np.ndarray | None = None
        self._summaries: dict[float | None, np.ndarray] = {}

    @abstractmethod
    def draw(self, rows: slice) -> np.ndarray:
        """[sample, time, channel] for one block of rows."""

    def effects(self) -> Parts:
        """What each cycle and each known column adds to a forecast, where that is known."""
        return {}

    def blocks(self, first: int = 0, stop: int | None = None) -> Iterator[tuple[slice, np.ndarray]]:
        """The blocks that hold the rows from `first` to before `stop`."""
        total = self.shape[1]
        for start in range(first - first % self.block_rows, total if stop is None else stop, self.block_rows):
            rows = slice(start, min(start + self.block_rows, total))
            yield rows, self.draw(rows) if self.kept is None else self.kept[:, rows]

    def unkept(self) -> np.ndarray:
        """As `whole`, but what has to be drawn is not kept."""
        if self.kept is not None:
            return self.kept
        check_path_cells(math.prod(self.shape))
        if self.block_rows >= self.shape[1]:
            return self.draw(slice(0, self.shape[1]))
        paths = np.empty(self.shape)
        for rows, block in self.blocks():
            paths[:, rows] = block
        return paths

    def whole(self) -> np.ndarray:
        self.kept = self.unkept()
        return self.kept

    def summaries(self, levels: Sequence[float]) -> list[np.ndarray]:
        """The mean, then each quantile, as [time, channel]. Each is computed once; the median always comes along."""
        if any(level not in self._summaries for level in (None, *levels)):
            wanted = list(dict.fromkeys((0.5, *levels)))
            made = np.empty((1 + len(wanted), *self.shape[1:]))
            for rows, block in self.blocks():
                drawn: Any = Ellipsis
                if self.observed is not None:
                    made[:, rows], drawn = self.observed[rows], np.isnan(self.observed[rows])
                made[:, rows][:, drawn] = mean_and_quantiles(block[:, drawn], wanted)
            if self.whole_numbers is not None:
                np.copyto(made[1:], np.rint(made[1:]) + 0.0, where=self.whole_numbers)  # no −0
            self._summaries.update(zip((None, *wanted), made, strict=True))
        return [self._summaries[level] for level in (None, *levels)]


class HeldPaths(ItemPaths):
    """Paths [sample, time, channel] that are already at hand."""

    def __init__(
        self, timestamps: pd.Index, paths: np.ndarray, history: tuple[pd.Index, np.ndarray] | None = None
    ) -> None:
        super().__init__(timestamps, len(paths), paths.shape[2], history or (timestamps[:0], paths[0, :0]))
        self.kept, self.block_rows = paths, paths.shape[1]

    def draw(self, rows: slice) -> np.ndarray:
        return self.whole()[:, rows]
