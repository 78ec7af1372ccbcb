"""What goes into a conditioner and what comes out. Forecasting and imputation differ only in which cells are hidden."""

from dataclasses import dataclass, replace
from functools import cached_property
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


KNOTS = 19
KNOT_SPACING = 0.3
_MIDDLE = KNOTS // 2


def knot_scores(device: torch.device | None = None) -> Tensor:
    """The normal scores at which each cell's quantiles are learned."""
    return (torch.arange(KNOTS, device=device) - _MIDDLE) * KNOT_SPACING


def to_values(knots: Tensor, scores: Tensor) -> Tensor:
    """Normal scores [window, sample, ...] to values, by quantiles [window, knot, ...]; linear between and beyond."""
    position = torch.mul(scores, 1 / KNOT_SPACING).add_(_MIDDLE)
    left = position.clamp(0, KNOTS - 2).floor_()
    # Looking up in the flat table by 32-bit places is a third faster than `gather`.
    table, stride = knots.reshape(-1), knots[0, 0].numel()
    first = torch.arange(len(table), dtype=torch.int32, device=table.device).view(knots.shape)[:, :1]
    places = left.int().mul_(stride).add_(first).reshape(-1)
    low, high = (part.index_select(0, places).view(scores.shape) for part in (table, table[stride:]))
    return low.lerp_(high, position.sub_(left))


def to_scores(knots: Tensor, values: Tensor) -> Tensor:
    """The inverse of `to_values`, for one value a cell: [window, ...]."""
    values = values[:, None]
    index = (knots[:, 1:-1] <= values).sum(1, keepdim=True)
    left, right = knots.gather(1, index), knots.gather(1, index + 1)
    return ((index - _MIDDLE + (values - left) / (right - left).clamp_min(1e-12)) * KNOT_SPACING)[:, 0]
