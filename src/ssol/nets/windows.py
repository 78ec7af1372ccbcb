"""A network's shape, what goes in, with and without the table's structure, and what its blocks are told.

Forecasting and imputation differ only in which cells are hidden.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from ssol.nets.layers import bridge

_LEAST_GAIN = 0.2
"""Below this a row says little of what the series would have been."""
_OFF = 1e-3


@dataclass(frozen=True)
class Layout:
    """What the data and the task decide about a network's shape."""

    task: str
    channels: int
    lookback: int
    """Rows before a forecast; for imputation, the window."""
    horizon: int = 0
    cycles: tuple[int, ...] = ()
    anchored: bool = True
    """Whether rows have times, so that a row's place in each cycle is known."""
    pooled: bool = False
    """Whether one network serves many items, each scaled by its own history."""
    known: int = 0

    @property
    def window(self) -> int:
        return self.lookback + self.horizon

    @property
    def targets(self) -> int:
        """The number of rows, at the window's end, that paths cover."""
        return self.horizon or self.lookback

    @property
    def clock_cycles(self) -> tuple[int, ...]:
        return self.cycles if self.anchored else ()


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
    gain: Tensor | None = None
    """[window, channel, row]: the factor by which the table's structure acts about `zero`; 0 where a series is off."""
    shift: Tensor | None = None
    """What it then adds."""
    attributes: Tensor | None = None
    """[window, attribute]: the item's static columns."""

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        names = [name for name, part in vars(batches[0]).items() if part is not None]
        return cls(**{name: torch.cat([getattr(batch, name) for batch in batches]) for name in names})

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


def without_structure(values: Tensor, gain: Any, shift: Any, zero: Any) -> Tensor:
    return (zero + (values - shift - zero) / gain).masked_fill(gain < _LEAST_GAIN, torch.nan)


def rest_of(windows: Windows) -> Tensor:
    values = windows.values
    return values if windows.gain is None else without_structure(values, windows.gain, windows.shift, windows.zero)


def with_structure(knots: Tensor, windows: Windows, rows: Tensor | slice) -> Tensor:
    """Quantiles [window, knot, channel, row] of the rest, at these rows, as those of the series."""
    if windows.gain is None or windows.shift is None or windows.zero is None:
        return knots
    gain, zero = windows.gain[..., rows], windows.zero
    # Just under a floor at zero, so that a series which is off comes out as exactly that.
    shift = zero + windows.shift[..., rows] - _OFF * ((gain == 0) & (windows.floor == zero))
    return torch.addcmul(shift[:, None], knots - zero[:, None], gain[:, None])


def as_delivered(draws: Tensor, windows: Windows) -> Tensor:
    """Draws [window, sample, channel, row] with counts rounded, and within their bounds."""
    if windows.zero is not None and windows.grain is not None:
        zero, grain = windows.zero[:, None], windows.grain[:, None]
        draws = torch.where(grain > 0, zero + ((draws - zero) / grain).round() * grain, draws)
    return draws.clamp(windows.floor[:, None], windows.ceiling[:, None])
