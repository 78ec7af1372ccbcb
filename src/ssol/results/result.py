"""Sampled paths, and the tables made from them a block of rows at a time."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ssol.errors import DataError, SettingError
from ssol.files import PathLike
from ssol.messages import counted, listed, log, quoted
from ssol.panel.grid import Grid
from ssol.results.actuals import Series
from ssol.results.frames import Explanation, Parts, aligned, completed
from ssol.results.item_paths import ItemPaths, batches, column_names, end_to_end, joined_stamps
from ssol.results.orders import check_service, order_table
from ssol.results.questions import Questions
from ssol.results.selection import choose_names
from ssol.results.totals import TOO_NARROW, IdColumns, shared_times, sum_items

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_QUANTILES = (0.05, 0.5, 0.95)
# A result up to this size is drawn at once and kept; a larger one is drawn again, from its seed, whenever it is used.
KEPT_CELLS = 16_000_000
_FRAME_ROWS = 1_000_000


def check_quantiles(levels: Any) -> tuple[float, ...]:
    try:
        parts = levels.split(",") if isinstance(levels, str) else [levels] if isinstance(levels, Real) else levels
        checked = tuple(dict.fromkeys(float(level) for level in parts))
    except (TypeError, ValueError):
        checked = ()
    if not checked or not all(0 < level < 1 for level in checked):
        raise SettingError(f"The quantiles are {quoted(levels)}; give numbers between 0 and 1, such as 0.05,0.5,0.95.")
    return checked


class Result(Questions):
    """Paths for one item or for many. `skipped` names the items that have none, and why."""

    totals = ""
    """What was added up, in a result of `summed`."""
    _has_levels = False

    def __init__(
        self,
        items: Mapping[str | None, ItemPaths],
        channels: Sequence[str],
        grid: Grid,
        quantiles: Sequence[float] = DEFAULT_QUANTILES,
        skipped: Mapping[str, str] | None = None,
        id_columns: IdColumns | None = None,
        items_move_together: bool = False,
        quiet: bool = False,
        stopped: Mapping[str | None, Series] | None = None,
    ) -> None:
        """`stopped` has the actuals of the items that have stopped, with paths or without."""
        self.id_columns, self.items_move_together, self.quiet = id_columns or IdColumns(), items_move_together, quiet
        self._items, self.channels, self.grid = dict(items), list(channels), grid
        self.quantile_levels, self.skipped, self._stopped = tuple(quantiles), dict(skipped or {}), stopped or {}

    @property
    def item_ids(self) -> list[str]:
        """Empty if the table has no ids."""
        return [item_id for item_id in self._items if item_id is not None]

    def __getitem__(self, item_id: Any) -> Self:
        key = str(item_id)
        if key not in self._items:
            others = f"the items are {listed(self.item_ids)}" if self.item_ids else "it has no ids"
            raise KeyError(f"The result has no item {quoted(key)}: {self.skipped.get(key) or others}.")
        return self._but(_items={key: self._items[key]}, skipped={}, _stopped={})

    def head(self, items: int) -> Self:
        """The result of the first so many items."""
        first = dict(islice(self._items.items(), items))
        return self._but(_items=first, _stopped={key: its for key, its in self._stopped.items() if key in first})

    def _but(self, **changes: Any) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), **changes)
        return other

    @property
    def _fills_gaps(self) -> bool:
        return any(item.observed is not None for item in self._items.values())

    def summed(self, by: Any = None, *further: Any, partial: bool = False, independent: bool = False) -> Self:
        """The total over all items, or with `by` a total for each value of one or more id columns.

        Items are added path by path, so the totals of every level agree. One that has stopped adds nothing.
        further: more levels in the same result, as in `summed("store", "all")`.
        partial: sum although some items have no forecast, or one that begins a little earlier.
        independent: sum although the model draws each item by itself, which makes the bands too narrow.
        """
        if self._fills_gaps:
            raise SettingError("Only forecasts are summed over items; for filled gaps, add up the filled table.")
        if self._has_levels:
            raise SettingError("These totals hold every item once for each level; sum the forecast of the items.")
        groups, id_columns, totals = self.id_columns.levels({**self._items, **self._stopped}, (by, *further))
        going = {key: item for key, item in self._items.items() if key not in self._stopped}
        lacking = [key for key in self.skipped if key not in self._stopped and not self.totals]
        if not going or (lacking and not partial):
            raise DataError(
                f"The totals would lack {listed(lacking, 5)}, with no forecast ({self.skipped[lacking[0]]}); "
                f"mend the table{', or give --partial to sum the others' * bool(going)}."
                if lacking
                else "Every item that has a forecast has stopped, so there is nothing to sum; give newer rows."
            )
        adds = any(len(set(level)) < len(going) for level in zip(*map(groups.get, going), strict=True))
        if adds and not (independent or self.items_move_together):
            raise SettingError(f"{TOO_NARROW[:-1]}; fit one with the default recipe, or give --independent.")
        items = sum_items(going, self._stopped, groups, shared_times(going, partial), self.quiet)
        for message, ids in (("Having stopped, these add nothing", self._stopped), ("The totals lack", lacking)):
            if ids:
                log.warning("%s: %s.", message, listed(sorted(map(str, ids)), 5))
        about = {"items_move_together": independent or self.items_move_together, "_stopped": {}}
        several = len(next(iter(groups.values()))) > 1
        return self._but(_items=items, id_columns=id_columns, totals=totals, _has_levels=several, **about)

    def order(
        self, *, service: float = 0.95, lead_time: Any = None, on_hand: Any = 0, channels: Any = None
    ) -> pd.DataFrame:
        """A row for each item and channel, with the `quantity` that tops its stock up to what is `needed`.

        service: the chance that the stock lasts. As many fresh paths are drawn as it takes to pin that quantile down.
        lead_time: how long it has to last from the first step, as a count or a duration; by default all steps.
        on_hand: in stock or on order. One number, numbers by item, or a table with the id columns and `on_hand`.
        """
        service = check_service(service)
        if self._fills_gaps:
            raise SettingError("An order needs a forecast; give what model.forecast returns.")
        places = {name: self.channels.index(name) for name in choose_names(channels, self.channels, "channel")}
        going = {key: item for key, item in self._items.items() if key not in self._stopped}
        if stopped := [key for key in self._items if key not in going]:
            log.warning("Having stopped, these get no order: %s.", listed(stopped, 5))
        if not going:
            raise DataError(
                "Every item that has a forecast has stopped, so there is nothing to order; give newer rows."
            )
        about = self.id_columns, bool(self.totals), self.grid, places
        return order_table(going, *about, service, lead_time, on_hand, self.quiet)

    def explain(self) -> Explanation:
        """The median as a sum: level and trend, each cycle, each known column, holidays, and what the networks add.

        A row for each item, time, channel and part. `ssol.plot` draws it.
        """
        if self._fills_gaps:
            raise SettingError("Only a forecast can be explained; give what model.forecast returns.")
        effects, medians, items = list[Parts](), list[np.ndarray](), list(self._items.values())
        for _, batch in batches(self._items, "Explaining", self.quiet):
            medians += np.split(end_to_end(batch).summaries((0.5,))[1], np.cumsum([one.shape[1] for one in batch])[:-1])
            effects += [one.effects() for one in batch]
        every = [*map(completed, aligned(effects), medians)]
        values = np.concatenate([np.stack(list(parts.values()), -1) for parts in every])
        columns = {"part": np.broadcast_to(np.array(list(every[0]), object), values.shape), "value": values}
        steps = np.array([item.shape[1] for item in items])
        long = self._table(list(self._items), steps, joined_stamps(items), len(every[0]), columns)
        table = Explanation(long.astype({"part": "str"}))
        table.series = {key: (one.timestamps, its) for key, one, its in zip(self._items, items, every, strict=True)}
        table.channels, table.grid = self.channels, self.grid
        return table

    def plot(self, path: PathLike | None = None, **choices: Any) -> "Figure | None":
        """Draw the result, as `ssol.plot` does, whose keywords this takes."""
        from ssol.report.plots import plot

        return plot(self, path, **choices)

    def __contains__(self, item_id: Any) -> bool:
        return str(item_id) in self._items

    def __iter__(self) -> Iterator[str]:
        return iter(self.item_ids)

    def each(self) -> Iterator[tuple[str | None, Self]]:
        """Every item's id and result; the id is None if the table has none."""
        return ((item_id, self if item_id is None else self[item_id]) for item_id in self._items)

    @property
    def _only(self) -> ItemPaths:
        if len(self._items) > 1:
            raise SettingError(f"The result holds {len(self._items)} items; choose one with result[item_id].")
        return next(iter(self._items.values()))

    @property
    def samples(self) -> int:
        return next(iter(self._items.values())).shape[0]

    @property
    def paths(self) -> np.ndarray:
        """[sample, time, channel], in float64 and the data's units."""
        return self._only.whole()

    @property
    def timestamps(self) -> pd.Index:
        return self._only.timestamps

    @property
    def history(self) -> pd.DataFrame:
        """What the model was given: the rows before a forecast, or the table with its gaps."""
        stamps, values = self._only.history
        return pd.DataFrame(values, index=stamps, columns=self.channels)

    def blocks(self, first: int = 0, stop: int | None = None) -> Iterator[tuple[slice, np.ndarray]]:
        """`paths` a block of rows at a time, for results too large to hold."""
        return self._only.blocks(first, stop)

    def pieces(self, rows: slice) -> Iterator[np.ndarray]:
        """`paths[:, rows]` in consecutive pieces."""
        for held, block in self.blocks(rows.start, rows.stop):
            yield block[:, max(0, rows.start - held.start) : rows.stop - held.start]

    def mean(self) -> np.ndarray:
        """[time, channel]"""
        return self._only.summaries(self.quantile_levels)[0].copy()

    def quantiles(self, levels: Any = None) -> np.ndarray:
        """[level, time, channel]"""
        return np.stack(self._only.summaries(self.quantile_levels if levels is None else check_quantiles(levels))[1:])

    def _levels(self, quantiles: Any) -> tuple[float, ...]:
        return self.quantile_levels if quantiles is None else check_quantiles(quantiles)

    def _table(
        self, ids: list[str | None], steps: np.ndarray, stamps: pd.Index, repeat: int, values: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """`repeat` rows for each of `stamps` and each channel. Each item has `steps` of the stamps."""
        names = pd.array(self.channels, dtype="str")
        channel = names.take(np.tile(np.arange(len(names)).repeat(repeat), len(stamps)))
        labels = {"timestamp": stamps.repeat(len(names) * repeat), "channel": channel}
        columns = labels | {name: column.ravel() for name, column in values.items()}
        return self.id_columns.labelled(ids, steps * len(names) * repeat, columns)

    def frames(self, quantiles: Any = None) -> Iterator[pd.DataFrame]:
        """`to_frame()` in pieces."""
        levels, step = self._levels(quantiles), max(1, _FRAME_ROWS // len(self.channels))
        for ids, items in batches(self._items, "Working out quantiles", self.quiet):
            joined = end_to_end(items)
            summaries = dict(zip(column_names(levels), joined.summaries(levels), strict=True))
            for first in range(0, joined.shape[1], step):
                rows = slice(first, min(first + step, joined.shape[1]))
                columns = {name: values[rows] for name, values in summaries.items()}
                yield self._table(ids, _steps_within(items, rows), joined.timestamps[rows], 1, columns)

    def to_frame(self, quantiles: Any = None) -> pd.DataFrame:
        """One row for each item, time and channel, with the mean and the quantiles."""
        return pd.concat(self.frames(quantiles), ignore_index=True)

    def path_frames(self) -> Iterator[pd.DataFrame]:
        """Every path's every value, as a long table in pieces."""
        step = max(1, _FRAME_ROWS // (len(self.channels) * self.samples))
        for ids, items in batches(self._items, "Listing paths", self.quiet):
            joined = end_to_end(items)
            for held, block in joined.blocks():
                for first in range(0, block.shape[1], step):
                    values = block[:, first : first + step].transpose(1, 2, 0)
                    rows = slice(held.start + first, held.start + first + len(values))
                    columns = {"sample_id": np.broadcast_to(np.arange(self.samples), values.shape), "value": values}
                    yield self._table(ids, _steps_within(items, rows), joined.timestamps[rows], self.samples, columns)

    def keep_if_small(self) -> Self:
        if sum(math.prod(item.shape) for item in self._items.values()) <= KEPT_CELLS:
            for item in self._items.values():
                item.whole()
        return self

    def _repr_html_(self) -> str:
        from ssol.report.html.notebook import result_html

        return result_html(self)

    def __repr__(self) -> str:
        items = f"{counted(len(self._items), 'item')}, " if self.item_ids else ""
        paths = f"{counted(self.samples, 'path')} of {counted(len(self.channels), 'channel')}"
        return f"<{type(self).__name__}: {items}{paths}>"


def _steps_within(items: Sequence[ItemPaths], rows: slice) -> np.ndarray:
    """How many of `rows` belong to each item, when the items lie end to end."""
    return np.diff(np.cumsum([0, *(item.shape[1] for item in items)]).clip(rows.start, rows.stop))
