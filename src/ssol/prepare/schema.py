"""All that a model knows of its table, and the way from a panel's items to tensors."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
import pandas as pd
import torch

from ssol.compiled import compiled
from ssol.devices import as_array, in_parts
from ssol.errors import DataError, SettingError
from ssol.limits import MAX_WINDOW
from ssol.members.member import Member
from ssol.messages import counted, listed
from ssol.nets.windows import Layout
from ssol.panel.grid import Grid
from ssol.panel.items import Expected, Item, Panel, log_notes
from ssol.prepare.attributes import Attributes
from ssol.prepare.known import KnownEncoder, calendar_features, calendar_width
from ssol.prepare.scaling import Bounds, Scaling
from ssol.prepare.structure.terms import Structure
from ssol.tables import ReadOptions, read_panel
from ssol.training.rows import BY_CELL, BY_ITEM, Rows

_KNOWN_LIMIT = 20.0
_MOST_CYCLES, _NAMED = 8, 6
_READ_APART = ("reading", "scaling", "bounds", "structure")


@dataclass(frozen=True, eq=False)
class Units:
    """One item's scaling and bounds, [channel]; or those of several windows, [window, channel]."""

    scaling: Scaling
    limits: np.ndarray
    """[2, ...]"""
    directions: np.ndarray
    """1 for a counter that only rises, −1 for one that only falls, and else 0."""
    whole: np.ndarray | None = None
    """Which are counts, for the prior."""

    def standard(self, order: np.ndarray, with_zero: bool = False) -> dict[str, torch.Tensor]:
        """The floor, the ceiling and so on as the network takes them: [..., channel]."""
        parts = dict(zip(("floor", "ceiling"), np.sort(self.scaling.standardise(self.limits), 0), strict=True))
        if self.whole is not None or with_zero:
            parts["zero"] = self.scaling.standardise(np.zeros_like(self.scaling.centre))
        if self.whole is not None:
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
    items: tuple[str, ...] = ()
    """The ids of the items that the network knows one by one."""
    span: str | None = None
    """The horizon as it was given, if it follows a gap, or is calendar days or months, whose steps vary in number."""
    structure: Structure = field(default_factory=Structure)
    attributes: Attributes = field(default_factory=Attributes)
    gap: str | None = None
    """What forecasts leave out before the `span`. The layout's horizon has the steps of both."""
    turned: tuple[str, ...] = ()
    """The channels, mostly negative, that the model sees upside down. So a table and its negation get one model."""
    member: Member | None = None
    """Another forecaster, whose quantiles join the network's."""

    least_still: ClassVar[int] = 0
    """The equal values that prove a series never to move."""

    @cached_property
    def item_places(self) -> dict[str | None, int]:
        return {item_id: place for place, item_id in enumerate(self.items)}

    @cached_property
    def signs(self) -> np.ndarray:
        return np.where(pd.Index(self.channels).isin(self.turned), -1.0, 1.0)

    @property
    def one_signed(self) -> np.ndarray:
        """Which channels were never negative, as the model sees them."""
        kinds = self.bounds.kinds
        return np.where(self.signs < 0, kinds is not None and kinds.ceilings[1] <= 0, self.bounds.never_negative)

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
    def periods(self) -> tuple[float, ...]:
        """The cycles that forecasts follow."""
        return self.layout.cycles

    @property
    def least_history(self) -> int:
        """The fewest rows to forecast from. Among many items some are short, so such a model learns to do with less."""
        lookback = self.layout.lookback
        return min(lookback, max(4, lookback // 8)) if self.layout.pooled else lookback

    def ample_history(self, horizon: int) -> int:
        """With fewer rows, a forecast leans on what other series usually do."""
        return 0

    def rows_to_read(self, longest_history: int) -> int:
        return self.layout.lookback

    @property
    def expected(self) -> Expected:
        return Expected(self.channels, self.grid, self.layout.pooled)

    def read(self, source: Any, **reading: Any) -> Panel:
        """A table for this model: read as its training table was, but for what `reading` says."""
        options = self.reading.merged(**reading)
        fixed = {"columns": self.targets, "known": self.encoder.columns, "static": self.reading.static}
        for flag, own in fixed.items() if reading else ():
            if {*getattr(options, flag)} not in ({*own}, {*getattr(self.reading, flag)}):
                raise SettingError(f"The model's --{flag} are {listed(own)}; leave that out, or fit another model.")
        panel = read_panel(source, options, expect=self.expected, whole=self.layout.task == "impute")
        if panel is not source:
            log_notes(panel)
        if panel.channels == self.channels:
            return panel
        places = pd.Index(panel.channels).get_indexer(self.channels)
        if (places < 0).any():
            raise DataError(f"The model needs the channel {self.channels[places.argmin()]!r}; add it to the table.")
        items = tuple(item_channels(item, places) for item in panel.items)
        return replace(panel, items=items, channels=self.channels, targets=self.targets)

    def units(self, history: np.ndarray, bounds: Any = "auto") -> Units:
        """Of one item, from its rows [time, channel]."""
        speaks_for_itself = self.layout.pooled and len(history) >= 2 * self.layout.window
        kept_to = self.bounds.overridden(self.channels, bounds).of(history.T, speaks_for_itself, self.layout.horizon)
        return Units(self.scaling or Scaling.fit(history), *kept_to)

    def scale_of(self, item: Item) -> np.ndarray:
        """[channel]: the unit in which a forecast after this item, or the filling of its gaps, would see it."""
        return self.units(item.values[-self.layout.lookback :] if self.layout.horizon else item.values).scaling.scale

    def units_to_keep(self, history: np.ndarray, bounds: Any = "auto") -> Units | None:
        """Those that all of an item's forecasts share, if they share any."""
        return self.units(history, bounds)

    def units_of_batch(self, kept: Sequence[Any], histories: np.ndarray, lengths: np.ndarray, bounds: Any) -> Units:
        """Of several forecasts, from what `units_to_keep` gave or from their histories [case, channel, time]."""
        parts = ((one.scaling.centre, one.scaling.scale, one.scaling.constant, one.directions) for one in kept)
        *scaling, directions = map(np.stack, zip(*parts, strict=True))
        limits = np.stack([units.limits for units in kept], 1)
        if self.bounds.kinds:  # The rows since they were found may gainsay them.
            (low, high), lately = self.bounds.overridden(self.channels, bounds).of(histories, True, self.layout.horizon)
            limits, directions = (
                np.array([limits[0].clip(None, low), limits[1].clip(high)]),
                directions * (directions == lately),
            )
        return Units(Scaling(*scaling), limits, directions)

    def timeline(
        self, item: Item, after: pd.Index | None = None, future: pd.DataFrame | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The clock and the features of an item's rows, and then of the times `after`, known as `future` says.

        The network's known features come first, and then the structure's terms of time.
        """
        spans = [item.timestamps] if after is None else [item.timestamps, after]
        clock = np.concatenate([self.grid.clock(span) for span in spans])
        if not (self.layout.known or self.structure.terms):
            return clock, np.zeros((len(clock), 0), np.float32)
        stamps = spans[0].append(spans[1:])
        frame = pd.DataFrame(index=stamps) if item.known is None else pd.concat((item.known, future))
        parts = [self.encoder.encode(frame), *([calendar_features(stamps, self.calendar)] if self.calendar else [])]
        return clock, np.concatenate([*parts, self.structure.timed(stamps, self.grid)], axis=1)

    def given(
        self, ids: Sequence[str | None], static: Sequence[Any], clock: np.ndarray, features: np.ndarray, units: Units
    ) -> dict[str, Any]:
        """From the timelines [case, row, ...] of these items: `Windows.known`, and the structure's gain and shift."""
        parts = {"known": features[..., : self.layout.known].clip(-_KNOWN_LIMIT, _KNOWN_LIMIT)}
        if self.structure.terms:
            terms = self.structure.values(features, clock, self.grid)
            effect = self.structure.effect(terms, self.places(ids), units.scaling.scale)
            parts |= {name: part[:, self.order] for name, part in zip(BY_CELL, effect, strict=True)}
        if self.attributes.columns:
            parts["attributes"] = np.stack([*map(self.attributes.numbers, ids, static)])
        return {name: torch.from_numpy(part) for name, part in parts.items()}

    def places(self, ids: Sequence[str | None]) -> np.ndarray:
        """Among the items that training saw; −1 for another."""
        return np.array([self.item_places.get(one, -1) if self.layout.pooled else 0 for one in ids])

    def rows(self, item: Item, units: Units, before: int = 0, after: int = 0) -> Rows:
        """An item with some empty rows before and after it."""
        clock, known = self.timeline(item)
        places = np.arange(-before, len(clock) + after)
        inside = places.clip(0, len(clock) - 1)
        padded = np.full((len(self.channels), len(places)), np.nan, np.float32)
        padded[:, before : before + len(clock)] = units.scaling.standardise(item.values).T[self.order]
        clock = clock[inside] + places - inside
        given = self.given([item.id], [item.static], clock[None], known[None, inside], units)
        parts = {name: part if name == "attributes" else part[0] for name, part in given.items()}
        parts |= {name: part[None] for name, part in units.standard(self.order, bool(self.structure.terms)).items()}
        owner = torch.zeros(len(clock), dtype=torch.long)
        return Rows(torch.from_numpy(padded), torch.from_numpy(clock), item=owner, **parts)

    def restore(self, paths: torch.Tensor, units: Units) -> np.ndarray:
        """The network's paths [window, sample, channel, row] as the targets' [..., row, channel] in data units."""
        standard = as_array(paths.movedim(-2, -3))
        standard = standard if self.drawn.tolist() == [*range(len(self.channels))] else standard.take(self.drawn, -3)
        whole = False if units.whole is None else units.whole
        by_channel = units.scaling.scale * units.scaling.sign, units.scaling.centre, *units.limits, whole
        by_series = np.empty((*standard.shape[:-3], len(self.channels), len(by_channel)))
        for place, part in enumerate(by_channel):
            by_series[..., place] = part
        by_series, restored = by_series.take(self.chosen, -2).reshape(-1, len(by_channel)), np.empty(standard.shape)
        in_parts(_restore, *(part.reshape(len(by_series), -1) for part in (restored, standard, by_series)))
        if np.any(whole):
            restored += 0.0  # No −0. In a kernel, the compiler would drop this.
        return np.moveaxis(restored, -3, -1)

    def findings(self) -> list[str]:
        """The structure's first few terms, which are its strongest, in words."""
        labels = list(dict.fromkeys(self.structure.labels(self.encoder.feature_names, self.grid)))
        return labels[:_NAMED] + [counted(len(labels) - _NAMED, "more term")] * (len(labels) > _NAMED)

    def faults(self) -> dict[str, bool]:
        """What can be wrong with a stored description, and whether it is."""
        layout, scaling, bounds, channels = self.layout, self.scaling, self.bounds, self.channels
        by_channel: list[Any] = [channels, bounds.automatic, bounds.never_negative, *bounds.limits]
        by_channel += scaling.to_json().values() if scaling else ()
        by_channel += [*kinds.ceilings, *kinds.firm, kinds.directions] if (kinds := bounds.kinds) else ()
        numbers = np.append(scaling.centre, np.where(scaling.scale > 0, scaling.scale, np.nan)) if scaling else 0
        return {
            "it does not describe every channel": {np.shape(one) for one in by_channel} != {(layout.channels,)},
            "a column bounds no channel": not {*bounds.columns} <= {*channels},
            "a channel is named twice": any(len(set(names)) < len(names) for names in (channels, self.targets)),
            "the targets are not among the channels": not self.targets or not {*self.targets} <= {*channels},
            "the task does not go with the horizon": layout.task != ("forecast" if layout.horizon else "impute"),
            "the window is out of range": not (0 < layout.lookback <= MAX_WINDOW and 0 <= layout.horizon <= MAX_WINDOW),
            "the cycles are out of range": not are_cycles(layout.cycles, _MOST_CYCLES),
            "the step does not go with the layout": layout.anchored != (self.grid.freq is not None),
            "it does not describe every known column": layout.known
            != self.encoder.width + calendar_width(self.calendar)
            or {*self.encoder.columns} != {*self.reading.known},
            "a known column's scale is not above zero": any(
                one["scale"] <= 0 for one in self.encoder.to_json()["columns"]
            ),
            "the structure does not go with the layout": not self.structure.is_sound(
                len(self.items) or 1, layout.channels, self.encoder.column_width, self.encoder.holidays
            ),
            "the attributes do not go with the items": not {*self.attributes.items} <= {*self.items},
            "the scaling does not go with the layout": layout.pooled != (scaling is None),
            "a channel lacks a centre, or a scale above zero": not np.isfinite(numbers).all(),
            "'constant' is of the wrong type": scaling is not None and scaling.constant.dtype != bool,
        }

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
            "items": self.items,
            "structure": self.structure.to_json(),
            "attributes": vars(self.attributes),
            "member": self.member and self.member.to_json(),
            "turned": self.turned,
        } | {name: value for name in ("span", "gap") if (value := getattr(self, name))}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Self:
        kinds = {one.name: one.type for one in fields(cls) if one.name in content and one.name not in _READ_APART}
        return cls(
            **{name: msgspec.convert(content[name], kind) for name, kind in kinds.items()},
            grid=Grid.from_json(content["frequency"]),
            reading=ReadOptions.from_json(content["reading"]),
            encoder=KnownEncoder.from_json(content["known"]),
            scaling=None if content["scaling"] is None else Scaling.from_json(content["scaling"]),
            bounds=Bounds.from_json(content["bounds"]),
            structure=Structure.from_json(content["structure"]) if "structure" in content else Structure(),
        )


@compiled
def _restore(restored: np.ndarray, standard: np.ndarray, units: np.ndarray) -> None:
    for series in range(len(units)):
        scale, centre, low, high, is_whole = units[series]
        for cell in range(standard.shape[1]):
            value = standard[series, cell] * scale + centre
            value = np.rint(value) if is_whole else value
            restored[series, cell] = low if value <= low else high if value >= high else value


def item_channels(item: Item, places: np.ndarray) -> Item:
    estimates = None if item.estimates is None else item.estimates.iloc[:, places]
    return replace(item, values=item.values[:, places], estimates=estimates)


def are_cycles(periods: Collection[float], most: int) -> bool:
    return len(periods) <= most and all(2 <= period <= MAX_WINDOW for period in periods)


def join_rows(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    names = [name for name in ("clock", "known", "attributes", *BY_ITEM) if getattr(parts[0], name) is not None]
    by_cell = [name for name in ("values", *BY_CELL) if getattr(parts[0], name) is not None]
    return Rows(
        **{name: torch.cat([getattr(part, name) for part in parts], 1) for name in by_cell},
        item=torch.cat([part.item + number for number, part in enumerate(parts)]),
        **{name: torch.cat([getattr(part, name) for part in parts]) for name in names},
    )


def item_rows(item: Item, rows: slice) -> Item:
    """Some of an item's rows."""
    known = None if item.known is None else item.known.iloc[rows]
    return replace(item, timestamps=item.timestamps[rows], values=item.values[rows], known=known, ahead=None)
