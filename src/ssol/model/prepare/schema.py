"""All that a model knows of its table, and the way from a panel's items to tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from ssol.config import Layout
from ssol.errors import DataError
from ssol.model.prepare.calendar import calendar_features
from ssol.model.prepare.known import KnownEncoder
from ssol.model.prepare.scaling import Bounds, Scaling
from ssol.panel.grid import Grid
from ssol.panel.items import Expected, Item, Panel, log_notes
from ssol.tables import ReadOptions, read_panel
from ssol.training.rows import Rows

_KNOWN_LIMIT = 20.0


@dataclass(frozen=True, eq=False)
class Units:
    """One item's scaling and bounds."""

    scaling: Scaling
    limits: np.ndarray


@dataclass(frozen=True, eq=False)
class Schema:
    """Arrays follow `channels`. The network takes them sorted by name, so that the order of columns cannot matter."""

    layout: Layout
    channels: tuple[str, ...]
    targets: tuple[str, ...]
    grid: Grid
    reading: ReadOptions
    encoder: KnownEncoder
    calendar: tuple[str, ...]
    scaling: Scaling | None
    """None where one model serves many items, each scaled by its own history."""
    bounds: Bounds

    @cached_property
    def order(self) -> np.ndarray:
        """The network's channels, as places in `channels`."""
        return np.argsort(np.array(self.channels, dtype=object))

    @cached_property
    def chosen(self) -> np.ndarray:
        """The targets, as places in `channels`."""
        places = {name: place for place, name in enumerate(self.channels)}
        return np.array([places[name] for name in self.targets])

    @cached_property
    def drawn(self) -> np.ndarray:
        """The targets, as places among the network's channels."""
        return np.argsort(self.order)[self.chosen]

    @property
    def expected(self) -> Expected:
        return Expected(self.channels, self.grid, self.layout.pooled)

    def read(self, source: Any, **reading: Any) -> Panel:
        """A table for this model: read as its training table was, but for what `reading` says."""
        panel = read_panel(source, self.reading.merged(**reading), expect=self.expected)
        if panel is not source:
            log_notes(panel)
        if panel.channels == self.channels:
            return panel
        places = pd.Index(panel.channels).get_indexer(self.channels)
        if (places < 0).any():
            raise DataError(f"The model needs the channel {self.channels[places.argmin()]!r}; add it to the table.")
        items = tuple(replace(item, values=item.values[:, places]) for item in panel.items)
        return replace(panel, items=items, channels=self.channels, targets=self.targets)

    def units(self, history: np.ndarray, bounds: Any = "auto") -> Units:
        speaks_for_itself = self.layout.pooled and len(history) >= 2 * self.layout.window
        limits = self.bounds.overridden(self.channels, bounds).of(history, speaks_for_itself)
        return Units(self.scaling or Scaling.fit(history), limits)

    def rows(
        self,
        item: Item,
        units: Units,
        before: int = 0,
        after: pd.Index | None = None,
        future: pd.DataFrame | None = None,
    ) -> Rows:
        """An item with `before` empty rows ahead of it, and empty rows at the times `after`, known as `future` says."""
        spans = [item.timestamps] if after is None else [item.timestamps, after]
        clock = np.concatenate([self.grid.clock(span) for span in spans])
        known = np.zeros((len(clock), 0), np.float32)
        if self.layout.known:
            stamps = spans[0].append(spans[1:])
            frame = pd.DataFrame(index=stamps) if item.known is None else pd.concat((item.known, future))
            parts = [self.encoder.encode(frame), *([calendar_features(stamps, self.calendar)] if self.calendar else [])]
            known = np.concatenate(parts, axis=1).clip(-_KNOWN_LIMIT, _KNOWN_LIMIT)
        padded = np.full((len(self.channels), before + len(clock)), np.nan, np.float32)
        padded[:, before : before + len(item.values)] = units.scaling.standardise(item.values).T[self.order]
        if before:
            clock = np.concatenate((clock[0] + np.arange(-before, 0), clock))
            known = np.concatenate((known[:1].repeat(before, 0), known))
        floor, ceiling = torch.from_numpy(units.scaling.standardise(units.limits)[:, None, self.order])
        number = torch.zeros(len(clock), dtype=torch.int64)
        return Rows(torch.from_numpy(padded), torch.from_numpy(clock), torch.from_numpy(known), number, floor, ceiling)

    def restore(self, paths: torch.Tensor, units: Units) -> np.ndarray:
        """The network's paths [..., channel, row] as the targets' [..., row, channel], in the data's units."""
        standard = paths.cpu().numpy()
        restored = np.empty((len(self.targets), *standard.shape[:-2], standard.shape[-1]))
        # Channel by channel, each stays in the cache for all its steps.
        for values, drawn, chosen in zip(restored, self.drawn.tolist(), self.chosen.tolist(), strict=True):
            values[...] = standard[..., drawn, :]
            values *= units.scaling.scale[chosen]
            values += units.scaling.centre[chosen]
            low, high = units.limits[:, chosen]
            if low > -np.inf or high < np.inf:
                values.clip(low, high, out=values)
        return restored.transpose(*range(1, restored.ndim), 0)

    def to_json(self) -> dict[str, Any]:
        return {
            "layout": asdict(self.layout),
            "channels": self.channels,
            "targets": self.targets,
            "frequency": self.grid.to_json(),
            "cycle_anchor": Grid.ANCHOR.isoformat(),
            "reading": self.reading.to_json(),
            "known": self.encoder.to_json(),
            "calendar": self.calendar,
            "scaling": None if self.scaling is None else self.scaling.to_json(),
            "bounds": self.bounds.to_json(),
        }

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Schema":
        return cls(
            layout=Layout(**{**content["layout"], "cycles": tuple(content["layout"]["cycles"])}),
            channels=tuple(content["channels"]),
            targets=tuple(content["targets"]),
            grid=Grid.from_json(content["frequency"]),
            reading=ReadOptions.from_json(content["reading"]),
            encoder=KnownEncoder.from_json(content["known"]),
            calendar=tuple(content["calendar"]),
            scaling=None if content["scaling"] is None else Scaling.from_json(content["scaling"]),
            bounds=Bounds.from_json(content["bounds"]),
        )


def join_rows(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    return Rows(
        values=torch.cat([part.values for part in parts], dim=1),
        item=torch.cat([part.item + number for number, part in enumerate(parts)]),
        **{name: torch.cat([getattr(part, name) for part in parts]) for name in ("clock", "known", "floor", "ceiling")},
    )


def item_rows(item: Item, rows: slice) -> Item:
    """Some of an item's rows."""
    return Item(
        item.id, item.timestamps[rows], item.values[rows], None if item.known is None else item.known.iloc[rows]
    )
