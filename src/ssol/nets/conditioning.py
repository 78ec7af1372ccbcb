"""What goes into a conditioner and what comes out. Forecasting and imputation differ only in which cells are hidden."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from typing import Self

import torch
from torch import Tensor

from ssol.nets.gaps import bridge


@dataclass(frozen=True)
class Windows:
    """A batch of windows in standardised units."""

    values: Tensor
    """[window, channel, row]; NaN wherever the model may not look, which includes the future."""
    clock: Tensor
    """[window, row]: steps since the anchor time."""
    known: Tensor
    """[window, row, feature]: what is known of every row, the future's too."""
    floor: Tensor
    """[window, channel, 1]: the lower bound, or −inf."""
    ceiling: Tensor
    outside: Tensor | None = None
    """[window, channel, 4], for imputation: the nearest value before the window and its distance from the first row,
    then the same after it. NaN where there is none."""
    zero: Tensor | None = None
    """[window, channel, 1], for the prior: where the data's own zero lies."""
    grain: Tensor | None = None
    """[window, channel, 1], for the prior: the size of a count's step, or 0 for other data."""
    echoes: Tensor | None = None
    """[window, side, channel, row], for imputation: the values a cycle before and after, where those lie outside."""

    def to(self, device: torch.device) -> Self:
        return replace(self, **{name: part.to(device) for name, part in vars(self).items() if part is not None})


@dataclass(frozen=True)
class Conditioning:
    """What the denoiser is told of each window."""

    context: Tensor
    """[window, channel, feature]"""
    fixed: Tensor | None = None
    """[window, channel, row]: cells that are not drawn."""
    given: Tensor | None = None
    """What is pasted into the fixed cells; zeros if None."""

    @cached_property
    def nearness(self) -> Tensor:
        """[window, channel, row]: one over the spread of a Brownian bridge between the fixed cells; 1 in a lone gap."""
        if self.fixed is None:
            return self.context.new_zeros(1, 1, 1)
        bridged = bridge(torch.where(self.fixed, 0.0, torch.nan))
        return ((1 / bridged.since.clamp_min(1) + 1 / bridged.until.clamp_min(1)) / 2).sqrt()

    def take(self, index: Tensor | slice) -> Self:
        fixed, given = (None if part is None else part[index] for part in (self.fixed, self.given))
        return replace(self, context=self.context[index], fixed=fixed, given=given)


CACHED_CELLS = 150_000
"""Cells that are worked on at once on a CPU; larger batches fall out of its cache."""
KNOTS = 19
KNOT_SPACING = 0.3
_MIDDLE = KNOTS // 2


def knot_scores(device: torch.device | None = None) -> Tensor:
    """The normal scores at which each cell's quantiles are learned."""
    return (torch.arange(KNOTS, device=device) - _MIDDLE) * KNOT_SPACING


def to_values(knots: Tensor | None, scores: Tensor) -> Tensor:
    """Normal scores [window, sample, ...] to values, by quantiles [window, knot, ...]; linear between and beyond.

    A `paper` model of format 1 has no quantiles, and its blocks draw the values themselves.
    """
    if knots is None:
        return scores
    if scores.is_cuda or scores.numel() <= CACHED_CELLS or scores.ndim < 3:
        return _interpolated(knots, scores)
    values = torch.empty_like(scores)
    windows, channels = (max(1, CACHED_CELLS // part.numel()) for part in (scores[0], scores[0, :, 0]))
    for window, channel in product(range(0, len(scores), windows), range(0, scores.shape[2], channels)):
        part = slice(window, window + windows), slice(None), slice(channel, channel + channels)
        values[part] = _interpolated(knots[part], scores[part])
    return values


@lru_cache(8)
def _lookup_constants(shape: torch.Size, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    with torch.inference_mode(False):
        cells = torch.arange(shape.numel(), dtype=torch.int32, device=device).view(shape).unsqueeze(1)
        return knot_scores(device)[:-1].view(-1, *[1] * len(shape)), torch.tensor(float(_MIDDLE), device=device), cells


def _interpolated(knots: Tensor, scores: Tensor) -> Tensor:
    """Each stretch between two knots is a line in the score, looked up in a flat table by 32-bit places."""
    knots = knots.transpose(0, 1).contiguous()
    slopes = knots.diff(dim=0).mul_(1 / KNOT_SPACING)
    lefts, middle, cells = _lookup_constants(knots.shape[1:], knots.device)
    intercepts = torch.addcmul(knots[:-1], slopes, lefts, value=-1)
    values = torch.add(middle, scores, alpha=1 / KNOT_SPACING)
    places = values.clamp_(0, KNOTS - 2).int()
    # In the order of memory, which is not that of the axes.
    in_order = torch.add(cells, places, alpha=cells.numel(), out=places).as_strided((places.numel(),), (1,))
    flat = values.as_strided(in_order.shape, (1,))
    torch.index_select(slopes.view(-1), 0, in_order, out=flat)
    values.mul_(scores)
    flat.add_(intercepts.view(-1).index_select(0, in_order))
    return values


def to_scores(knots: Tensor, values: Tensor) -> Tensor:
    """The inverse of `to_values`, for one value a cell: [window, ...]."""
    values = values[:, None]
    index = (knots[:, 1:-1] <= values).sum(1, keepdim=True)
    left, right = knots.gather(1, index), knots.gather(1, index + 1)
    return ((index - _MIDDLE + (values - left) / (right - left).clamp_min(1e-12)) * KNOT_SPACING)[:, 0]
