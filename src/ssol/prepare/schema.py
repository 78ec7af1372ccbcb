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
from ssol.panel.grid import Grid
from ssol.panel.items import Expected, Item, Panel, log_notes
from ssol.prepare.calendar import calendar_features
from ssol.prepare.known import KnownEncoder
from ssol.prepare.scaling import Bounds, Scaling, is_whole
from ssol.tables import ReadOptions, read_panel
from ssol.training.rows import BY_ITEM, Rows

_KNOWN_LIMIT = 20.0
_TELLING_ROWS = 48


@dataclass(frozen=True, eq=False)
class Units:
    """One item's scaling and bounds, [channel]; or those of several windows, [window, channel]."""

    scaling: Scaling
    limits: np.ndarray
    """[2, ...]"""
    whole: np.ndarray | None = None
    """Which are counts, for the prior."""

    def standard(self, order: np.ndarray) -> dict[str, torch.Tensor]:
        """The floor, the ceiling and so on as the network takes them: [..., channel]."""
        parts = dict(zip(("floor", "ceiling"), self.scaling.standardise(self.limits), strict=True))
        if self.whole is not None:
            parts["zero"] = self.scaling.standardise(np.zeros_like(self.scaling.centre))
            parts["grain"] = np.where(self.whole, 1 / self.scaling.scale.clip(1e-9), 0).astype(np.float32)
        return {name: torch.from_numpy(part[..., order]) for name, part in parts.items()}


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
    counts: tuple[bool, ...] = ()
    """For the prior: which channels held only whole numbers."""
    items: tuple[str, ...] = ()
    """The ids of the items whose ties the network holds."""
    span: str | None = None
    """The horizon as it was given, if that was in calendar days or months, whose steps vary in number."""

    @cached_property
    def item_places(self) -> dict[str | None, int]:
        return {item_id: place for place, item_id in enumerate(self.items)}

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
        """Of one item, from its rows [time, channel]."""
        if self.layout.pretrained:
            return self.units_of_each(np.ascontiguousarray(history.T), len(history), bounds)
        speaks_for_itself = self.layout.pooled and len(history) >= 2 * self.layout.window
        limits = self.bounds.overridden(self.channels, bounds).of((history < 0).any(0), speaks_for_itself)
        return Units(self.scaling or Scaling.fit(history), limits)

    def units_of_each(self, histories: np.ndarray, lengths: np.ndarray | int, bounds: Any = "auto") -> Units:
        """For the prior, from histories [..., channel, time]."""
        speaks_for_itself = self.layout.pooled & (np.asarray(lengths)[..., None] >= _TELLING_ROWS)
        limits = self.bounds.overridden(self.channels, bounds).of((histories < 0).any(-1), speaks_for_itself)
        whole = is_whole(histories, -1) & self.counts if any(self.counts) else np.zeros(limits.shape[1:], bool)
        return Units(self.scaling or Scaling.of_each(histories), limits, whole)

    def timeline(
        self, item: Item, after: pd.Index | None = None, future: pd.DataFrame | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The clock and the known features of an item's rows, and then of the times `after`, known as `future` says."""
        spans = [item.timestamps] if after is None else [item.timestamps, after]
        clock = np.concatenate([self.grid.clock(span) for span in spans])
        if not self.layout.known:
            return clock, np.zeros((len(clock), 0), np.float32)
        stamps = spans[0].append(spans[1:])
        frame = pd.DataFrame(index=stamps) if item.known is None else pd.concat((item.known, future))
        parts = [self.encoder.encode(frame), *([calendar_features(stamps, self.calendar)] if self.calendar else [])]
        return clock, np.concatenate(parts, axis=1).clip(-_KNOWN_LIMIT, _KNOWN_LIMIT)

    def rows(self, item: Item, units: Units, before: int = 0, after: int = 0) -> Rows:
        """An item with some empty rows before and after it."""
        clock, known = self.timeline(item)
        places = np.arange(-before, len(clock) + after)
        inside = places.clip(0, len(clock) - 1)
        padded = np.full((len(self.channels), len(places)), np.nan, np.float32)
        padded[:, before : before + len(clock)] = units.scaling.standardise(item.values).T[self.order]
        parts = map(torch.from_numpy, (padded, clock[inside] + places - inside, known[inside], np.zeros_like(places)))
        return Rows(*parts, **{name: part[None] for name, part in units.standard(self.order).items()})

    def restore(self, paths: torch.Tensor, units: Units) -> np.ndarray:
        """The network's paths [window, sample, channel, row] as the targets' [..., row, channel] in data units."""
        standard = paths.cpu().numpy()
        restored = np.empty((len(self.targets), *standard.shape[:-2], standard.shape[-1]))
        whole = np.zeros(len(self.channels), bool) if units.whole is None else units.whole
        scale, centre, low, high, whole = (
            part.T[self.chosen][..., None, None]
            for part in (units.scaling.scale, units.scaling.centre, *units.limits, whole)
        )
        # Channel by channel, each stays in the cache for all its steps.
        for target, (values, drawn) in enumerate(zip(restored, self.drawn.tolist(), strict=True)):
            np.multiply(standard[..., drawn, :], scale[target], out=values)
            values += centre[target]
            if whole[target].any():
                np.rint(values, out=values, where=whole[target].all() or whole[target])
                values += 0.0  # no −0
            if low[target].max() > -np.inf:
                np.maximum(values, low[target], out=values)
            if high[target].min() < np.inf:
                np.minimum(values, high[target], out=values)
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
            "counts": self.counts,
            "items": self.items,
        } | ({"span": self.span} if self.span else {})

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Schema":
        layout: Any = {name: tuple(one) if isinstance(one, list) else one for name, one in content["layout"].items()}
        return cls(
            layout=Layout(**layout),
            channels=tuple(content["channels"]),
            targets=tuple(content["targets"]),
            grid=Grid.from_json(content["frequency"]),
            reading=ReadOptions.from_json(content["reading"]),
            encoder=KnownEncoder.from_json(content["known"]),
            calendar=tuple(content["calendar"]),
            scaling=None if content["scaling"] is None else Scaling.from_json(content["scaling"]),
            bounds=Bounds.from_json(content["bounds"]),
            counts=tuple(content.get("counts", ())),
            items=tuple(content.get("items", ())),
            span=content.get("span"),
        )


def join_rows(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    names = [name for name in ("clock", "known", *BY_ITEM) if getattr(parts[0], name) is not None]
    return Rows(
        values=torch.cat([part.values for part in parts], dim=1),
        item=torch.cat([part.item + number for number, part in enumerate(parts)]),
        **{name: torch.cat([getattr(part, name) for part in parts]) for name in names},
    )


def item_rows(item: Item, rows: slice) -> Item:
    """Some of an item's rows."""
    return Item(
        item.id, item.timestamps[rows], item.values[rows], None if item.known is None else item.known.iloc[rows]
    )
