"""Many small items as one array, so that the work on a result is done once a batch and not once an item."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from ssol.results.item_paths import HeldPaths, ItemPaths

_BATCH_CELLS = 1_000_000
_PATIENCE_SECONDS = 2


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
    return np.asarray(timestamps, "M8[us]" if timestamps.dtype.kind == "M" else np.int64).view(np.int64)


def span_of(timestamps: pd.Index) -> tuple[int, int]:
    """The same for stamps of one grid that are the same, and much quicker to compare."""
    return ticks(timestamps)[0], len(timestamps)


def joined_stamps(items: Sequence[ItemPaths]) -> pd.Index:
    """The items' stamps, one after another."""
    spans = [span_of(item.timestamps) for item in items]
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
        for name in ("observed", "limits"):
            if getattr(items[0], name) is not None:
                setattr(joined, name, np.concatenate([getattr(items[place], name) for place in places], -1))
        yield places, joined
