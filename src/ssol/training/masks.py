"""Masks that hide known cells as real gaps do, and the imputation windows made with them."""

from dataclasses import replace

import torch
from torch import Tensor

from ssol.nets.gaps import bridge
from ssol.nets.windows import Layout
from ssol.training.rows import Examples, Rows, WindowSource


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
