"""A table on tensors, and the windows cut from it: to forecast, or with known cells hidden as real gaps hide them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from ssol.nets.layers import bridge
from ssol.nets.windows import Layout, Windows, without_structure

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

    def horizons_an_item(self) -> float:
        """How many horizons the origins of an item span."""
        return len(self) / len(self.rows.item[self.starts].unique()) / self.layout.horizon


def markov_mask(
    shape: tuple[int, ...], ratio: Tensor | float, run: Tensor | float, generator: torch.Generator
) -> Tensor:
    """Hide `ratio` of the cells along the last axis, in runs of `run` on average, by a two-state Markov chain.

    Seen runs last at least one step, so the chain cannot hide more than run / (run + 1).
    """
    device = generator.device
    ratio, leave = torch.as_tensor(ratio, device=device), 1 / torch.as_tensor(run, device=device)
    enter = (leave * ratio / (1 - ratio)).clamp_max(1)
    chance = torch.rand(shape, generator=generator, device=device)
    # One draw decides both states' moves: it hides, reveals, keeps or swaps. So the state is that of the last draw
    # which set it, flipped by the swaps since, and no loop over time is needed.
    from_seen, from_hidden = chance < enter, chance >= leave
    from_seen[..., :1] = from_hidden[..., :1] = chance[..., :1] < enter / (enter + leave)
    steps = torch.arange(shape[-1], device=device)
    last_set = torch.where(from_seen == from_hidden, steps, 0).cummax(-1).values
    swaps = (from_seen & ~from_hidden).cumsum(-1)
    return from_seen.gather(-1, last_set) ^ ((swaps - swaps.gather(-1, last_set)) % 2 == 1)


def echoes_of(rows: Rows, starts: Tensor, layout: Layout, first: int, last: int) -> Tensor | None:
    """`Windows.echoes`, from the rows of the same item between `first` and `last`."""
    if not layout.clock_cycles:
        return None
    sides = torch.arange(-1, 2, 2, device=starts.device)[:, None] * min(layout.clock_cycles)
    wanted = starts[:, None, None] + sides + torch.arange(layout.window, device=starts.device)
    within = wanted.clamp(first, last)
    inside = (wanted >= starts[:, None, None]) & (wanted < starts[:, None, None] + layout.window)
    unknown = (wanted != within) | inside | (rows.item[within] != rows.item[starts, None, None])
    return rows.rest[:, within].masked_fill(unknown, torch.nan).permute(1, 2, 0, 3)


class GapWindows(WindowSource):
    """Windows with more cells hidden: scattered runs, outages of all channels, long gaps, and the table's own gaps.

    Most windows learn of the nearest values outside them, as in a long table; the rest stand alone, as at its ends.
    """

    def __init__(self, rows: Rows, starts: Tensor, layout: Layout, *, like_real_gaps: float = 0.3) -> None:
        super().__init__(rows, starts, layout)
        missing = rows.values.isnan()
        gaps = torch.nn.functional.pad(missing.sum(0).cumsum(0), (1, 0))
        inside = gaps[layout.window :] - gaps[: -layout.window]
        one_item = rows.item[layout.window - 1 :] == rows.item[: len(inside)]
        self.gappy = ((inside > 0) & one_item).nonzero()[:, 0]
        self.like_real_gaps = like_real_gaps if len(self.gappy) else 0.0
        longest = max(int(bridge(channel).since.nan_to_num(posinf=0).max()) for channel in rows.values)
        self.reach = min(max(8 * layout.window, longest), 4096)
        self.first, self.last = int(self.starts.min()), int(self.starts.max()) + layout.window - 1

    def spread_starts(self, count: int) -> Tensor:
        # A window can be masked in many ways, so a short part still gives `count` examples.
        return self.starts[torch.arange(count) * len(self) // count]

    def at(self, starts: Tensor, generator: torch.Generator) -> Examples:
        windows = self.rows.cut(starts, self.layout.window)
        hidden = self._mask(windows.values.shape, generator)
        outside = torch.cat([self._outside(starts, hidden, side, generator) for side in (0, -1)], dim=-1)
        if (echoes := echoes_of(self.rows, starts, self.layout, self.first, self.last)) is not None:
            # They get another window's gaps, and a side that knows nothing outside has no echo either.
            alone = outside[..., ::2].isnan().all(1)[..., None, None]
            echoes = echoes.masked_fill(alone | hidden.roll(1, 0)[:, None], torch.nan)
        masked = replace(windows, values=windows.values.masked_fill(hidden, torch.nan), outside=outside, echoes=echoes)
        return Examples(masked, windows.values.masked_fill(~hidden, torch.nan))

    def _mask(self, shape: torch.Size, generator: torch.Generator) -> Tensor:
        count, channels, length = shape

        def uniform(*size: int) -> Tensor:
            return torch.rand(count, *size, generator=generator, device=generator.device)

        ratio = 0.05 + 0.87 * uniform(1, 1) ** 1.2
        run = torch.maximum(12 ** uniform(1, 1), ratio / (1 - ratio))
        hidden = markov_mask(shape, ratio, run, generator)
        kind = uniform(1, 1)
        hidden = torch.where(kind < 0.08, hidden[:, :1], hidden)
        # A long gap takes one channel, some or all, from before the window or within it to within it or beyond.
        rows, middle = torch.arange(length, device=generator.device), length * uniform(1, 1)
        long_gap = ((rows - middle).abs() < 1.5 * length * uniform(1, 1)) & (uniform(channels, 1) < 1.5 * uniform(1, 1))
        hidden = torch.where(kind > 0.88, long_gap | (uniform(channels, length) < 0.03), hidden)
        if self.like_real_gaps:
            donors = self.gappy[(uniform() * len(self.gappy)).long().clamp_max(len(self.gappy) - 1)]
            real = self.rows.cut(donors, length).values.isnan()
            hidden = torch.where(uniform(1, 1) < self.like_real_gaps, real, hidden)
        return hidden

    def _outside(self, starts: Tensor, hidden: Tensor, side: int, generator: torch.Generator) -> Tensor:
        """A value beyond one edge and its distance: the more of the window's edge is hidden, the farther."""
        count, channels, length = hidden.shape
        from_edge = hidden if side == 0 else hidden.flip(-1)
        run = from_edge.int().cumprod(-1).sum(-1)
        draw, alone = torch.rand(2, count, channels, generator=generator, device=generator.device)
        farthest = torch.where(run > length // 2, float(self.reach), 2.0 + 2 * run)
        distance = (farthest**draw).long()
        row = starts[:, None] - distance if side == 0 else starts[:, None] + length - 1 + distance
        within = row.clamp(self.first, self.last)
        usable = (row == within) & (self.rows.item[within] == self.rows.item[starts, None]) & (alone[:, :1] > 0.35)
        value = self.rows.rest.T.gather(0, within).masked_fill(~usable, torch.nan)
        return torch.stack((value, distance.float()), dim=-1)
