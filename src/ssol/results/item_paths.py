"""Items' paths: a large item's a block of rows at a time, and those of many small ones as one array."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from ssol.limits import check_path_cells
from ssol.results.frames import REST, Parts, completed
from ssol.scoring import band_quantiles, sorted_last

_BATCH_CELLS = 1_000_000
_PATIENCE_SECONDS = 2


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
    """[2, time, channel]: the bounds that drawn values keep to. One row stands for all."""
    whole_numbers: np.ndarray | None = None
    """[channel], for imputation: the counts, whose quantiles go back into a table of whole numbers."""
    again: Callable[[int, int], np.ndarray] | None = None
    """Draws so many fresh paths for a numbered turn. Items that move together do so within a turn."""
    source: str | None = None
    """What shaped the paths, if the networks did not."""

    def __init__(self, timestamps: pd.Index, samples: int, channels: int, history: tuple[pd.Index, np.ndarray]) -> None:
        self.timestamps, self.history = timestamps, history
        self.shape = (samples, len(timestamps), channels)
        self.kept: np.ndarray | None = None
        self._summaries: dict[float | None, np.ndarray] = {}

    @abstractmethod
    def draw(self, rows: slice) -> np.ndarray:
        """[sample, time, channel] for one block of rows."""

    @property
    def actuals(self) -> tuple[pd.Index, np.ndarray]:
        """All the rows before a forecast, of which `history` may be only the last."""
        return self.history

    def limits_at(self, rows: slice = slice(None)) -> np.ndarray | None:
        return None if self.limits is None else np.broadcast_to(self.limits, (2, *self.shape[1:]))[:, rows]

    def effects(self) -> Parts:
        """What each cycle and each known column adds to a forecast, where that is known."""
        return {} if self.source is None else {self.source: completed({}, self.summaries((0.5,))[1])[REST]}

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


def batches(
    items: Mapping[str | None, ItemPaths], doing: str, quiet: bool
) -> Iterator[tuple[list[str | None], list[ItemPaths]]]:
    """Runs of items, in their order, whose paths are small enough to hold together. A large item comes alone."""
    ids, paths, first, cells = list(items), list(items.values()), 0, 0
    if len(ids) == 1:
        yield ids, paths
        return
    hidden = True if quiet else None
    with tqdm(desc=doing, total=len(ids), unit=" items", disable=hidden, leave=False, delay=_PATIENCE_SECONDS) as bar:
        for stop, item in enumerate(paths, 1):
            cells += math.prod(item.shape)
            if stop == len(ids) or cells + math.prod(paths[stop].shape) > _BATCH_CELLS:
                yield ids[first:stop], paths[first:stop]
                bar.update(stop - first)
                first, cells = stop, 0


def ticks(timestamps: pd.Index) -> np.ndarray:
    """Microseconds in UTC, or row numbers."""
    return np.asarray(timestamps.values, "M8[us]" if timestamps.dtype.kind == "M" else np.int64).view(np.int64)


def span_of(timestamps: pd.Index) -> tuple[int, int]:
    """The same for stamps of one grid that are the same, and much quicker to compare."""
    return ticks(timestamps)[0], len(timestamps)


def joined_stamps(items: Sequence[ItemPaths]) -> pd.Index:
    """The items' stamps, one after another."""
    spans = [id(item.timestamps) for item in items]  # Items with the same times mostly share one index.
    distinct = dict(zip(spans, (item.timestamps for item in items), strict=True))
    first, *others = distinct.values()
    starts = dict(zip(distinct, np.cumsum([0, *map(len, distinct.values())]).tolist(), strict=False))
    lengths = np.array([item.shape[1] for item in items])
    shifts = np.array([starts[span] for span in spans]) - (lengths.cumsum() - lengths)
    return first.append(others).take(np.arange(lengths.sum()) + shifts.repeat(lengths))


def end_to_end(items: Sequence[ItemPaths]) -> ItemPaths:
    """One item that has the rows of all."""
    if len(items) == 1:
        return items[0]
    return HeldPaths(joined_stamps(items), np.concatenate([block for item in items for _, block in item.blocks()], 1))


def side_by_side(items: Sequence[ItemPaths]) -> Iterator[tuple[list[int], ItemPaths]]:
    """For each set of items with the same times, their places, and one item that has the channels of all."""
    if len(items) == 1:
        yield [0], items[0]
        return
    # Drawn in their order, since neighbours may share the work.
    paths = [item.unkept() for item in items]
    alike: dict[Hashable, list[int]] = {}
    for place, item in enumerate(items):
        alike.setdefault(span_of(item.timestamps), []).append(place)
    for places in alike.values():
        joined = HeldPaths(items[places[0]].timestamps, np.concatenate([paths[place] for place in places], -1))
        for name, of in (("observed", attrgetter("observed")), ("limits", ItemPaths.limits_at)):
            if of(items[0]) is not None:
                setattr(joined, name, np.concatenate([of(items[place]) for place in places], -1))
        yield places, joined
