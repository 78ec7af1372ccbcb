"""A table on tensors, and the forecasting windows cut from it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import torch
from torch import Tensor

from ssol.config import Layout
from ssol.nets.conditioning import Windows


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

    def to(self, device: torch.device) -> "Rows":
        if self.values.device == device:
            return self
        return replace(self, **{field.name: getattr(self, field.name).to(device) for field in fields(self)})

    def cut(self, starts: Tensor, length: int) -> Windows:
        """The windows that begin at `starts`, with nothing hidden yet."""
        item = self.item[starts]
        return Windows(
            values=self.values.unfold(1, length, 1).transpose(0, 1).index_select(0, starts),
            clock=self.clock.unfold(0, length, 1).index_select(0, starts),
            known=self.known.unfold(0, length, 1).index_select(0, starts).transpose(1, 2),
            floor=self.floor[item, :, None],
            ceiling=self.ceiling[item, :, None],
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
    def at(self, starts: Tensor, generator: torch.Generator) -> Examples:
        windows = self.rows.cut(starts, self.layout.window)
        future = windows.values[..., self.layout.lookback :]
        truth = future.clone()
        future.fill_(torch.nan)
        return Examples(windows, truth)
