"""A table on tensors, and the forecasting windows cut from it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from ssol.nets.effects import without_structure
from ssol.nets.windows import Layout, Windows

BY_ITEM = ("floor", "ceiling", "zero", "grain")
BY_CELL = ("gain", "shift")


@dataclass(frozen=True)
class Rows:
    """Standardised rows. Items lie end to end, and no window crosses from one to the next."""

    values: Tensor
    """[channel, row], NaN in gaps."""
    clock: Tensor
    known: Tensor
    """[row, feature]"""
    item: Tensor
    """[row]: the number of the item that each row belongs to."""
    floor: Tensor
    """[item, channel]"""
    ceiling: Tensor
    zero: Tensor | None = None
    """[item, channel], as in `Windows`."""
    grain: Tensor | None = None
    gain: Tensor | None = None
    """[channel, row], as in `Windows`."""
    shift: Tensor | None = None
    attributes: Tensor | None = None
    """[item, attribute]"""

    def _parts(self) -> dict[str, Tensor]:
        return {one.name: part for one in fields(self) if (part := getattr(self, one.name)) is not None}

    def to(self, device: torch.device) -> "Rows":
        if self.values.device == device:
            return self
        return replace(self, **{name: part.to(device) for name, part in self._parts().items()})

    @cached_property
    def rest(self) -> Tensor:
        """The values without the structure's effect."""
        zero = None if self.gain is None or self.zero is None else self.zero[self.item].T
        return self.values if zero is None else without_structure(self.values, self.gain, self.shift, zero)

    def cut(self, starts: Tensor, length: int, channels: Tensor | None = None) -> Windows:
        """The windows that begin at `starts`, with nothing hidden yet. With `channels`, each has only one."""

        def cells(part: Tensor) -> Tensor:
            every = part.unfold(1, length, 1)
            return every.transpose(0, 1).index_select(0, starts) if channels is None else every[channels, starts, None]

        item = self.item[starts]
        chosen = (item, slice(None)) if channels is None else (item[:, None], channels[:, None])
        parts = self._parts()
        return Windows(
            clock=self.clock.unfold(0, length, 1).index_select(0, starts),
            known=self.known.unfold(0, length, 1).index_select(0, starts).transpose(1, 2),
            attributes=None if self.attributes is None else self.attributes[item],
            **{name: cells(parts[name]) for name in ("values", *BY_CELL) if name in parts},
            **{name: parts[name][chosen][..., None] for name in BY_ITEM if name in parts},
        )


class Examples(NamedTuple):
    windows: Windows
    truth: Tensor
    """[window, channel, target row]; NaN where there is nothing to score."""


class WindowSource(ABC):
    """The examples of one part of a table."""

    def __init__(self, rows: Rows, starts: Tensor, layout: Layout) -> None:
        self.rows, self.starts, self.layout = rows, starts.to(rows.values.device), layout

    def __len__(self) -> int:
        return len(self.starts)

    @abstractmethod
    def at(self, starts: Tensor, generator: torch.Generator) -> Examples: ...

    def draw(self, count: int, generator: torch.Generator) -> Examples:
        chosen = torch.randint(len(self), (count,), generator=generator, device=generator.device)
        return self.at(self.starts[chosen], generator)

    def spread(self, count: int, batch_size: int) -> Iterator[Examples]:
        """`count` examples, or all that there are, in order and the same at every call."""
        generator = torch.Generator(self.starts.device).manual_seed(0)
        for starts in self.spread_starts(count).split(batch_size):
            yield self.at(starts, generator)

    def ages(self, starts: Tensor) -> Tensor:
        """From 0 for the last window of its item to 1 for the farthest from that."""
        items = self.rows.item
        last = self.starts[torch.searchsorted(items[self.starts], items[starts], right=True) - 1]
        return (last - starts) / (last - starts).max().clamp_min(1)

    def spread_starts(self, count: int) -> Tensor:
        return self.starts[spread_indices(len(self), count)]


def spread_indices(total: int, count: int) -> Tensor:
    """One index from each of `count` equal stretches. An even stride could meet every cycle at the same phase."""
    if count >= total:
        return torch.arange(total)
    edges = torch.arange(count + 1) * total // count
    within = torch.rand(count, generator=torch.Generator().manual_seed(0))
    return edges[:-1] + (within * edges.diff()).long()


class ForecastWindows(WindowSource):
    def __init__(self, rows: Rows, starts: Tensor, layout: Layout, stops: Tensor | None = None) -> None:
        """`stops` [item] are the rows from which no truth may be seen, where a window can reach beyond them."""
        super().__init__(rows, starts, layout)
        self.stops = None if stops is None else stops.to(rows.values.device)

    def at(self, starts: Tensor, generator: torch.Generator | None, channels: Tensor | None = None) -> Examples:
        windows = self.rows.cut(starts, self.layout.window, channels)
        future = windows.values[..., self.layout.lookback :]
        truth = future.clone()
        future.fill_(torch.nan)
        if self.stops is not None:
            leads = torch.arange(self.layout.horizon, device=starts.device)
            truth.masked_fill_(leads >= self.rows_ahead(starts)[:, None, None], torch.nan)
        return Examples(windows, truth)

    def rows_ahead(self, starts: Tensor) -> Tensor:
        assert self.stops is not None
        return self.stops[self.rows.item[starts]] - starts - self.layout.lookback
