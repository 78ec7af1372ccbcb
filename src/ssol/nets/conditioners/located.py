"""What a table's own conditioners have in common: a location, then quantiles about it."""

from abc import abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ssol.config import Layout
from ssol.nets.conditioners.base import Conditioner
from ssol.nets.conditioning import Windows

PINNED_DEPTH = 1.0
"""How far below its floor a pinned cell is put, so that clamping gives the bound exactly."""


@dataclass(frozen=True)
class Located:
    """A location for each target cell, and whatever else the spread head reads."""

    location: Tensor
    unit: Tensor
    """The size of error to expect, up to a factor for each channel."""


class LocatedConditioner(Conditioner):
    """`location` trains before `spread`."""

    location: nn.Module
    spread: nn.Module
    fence: Tensor
    """[2, channel, 1]: values beyond these are outliers."""
    typical_error: Tensor
    """[channel, 1]: the location's mean absolute error, in its own units."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.register_buffer("fence", torch.tensor([-1e30, 1e30]).view(2, 1, 1).repeat(1, layout.channels, 1))
        self.register_buffer("typical_error", torch.ones(layout.channels, 1))

    @abstractmethod
    def prepare(self, values: Tensor, clock: Tensor, floor: Tensor) -> None:
        """Take fixed statistics from the training rows: values and floor [channel, row], clock [row]."""

    @abstractmethod
    def locate(self, windows: Windows, generator: torch.Generator | None = None) -> Located:
        """With a generator, dropout is on."""

    @abstractmethod
    def quantiles(self, windows: Windows, rows: Tensor | None = None) -> Tensor:
        """[window, channel, row, knot], for all target rows or the chosen ones. No gradient reaches the location."""

    def without_outliers(self, values: Tensor) -> Tensor:
        """Hide values beyond the fence, unless there are so many that the series has moved there."""
        low, high = self.fence
        if values.is_cpu and torch.equal(values, values.clamp(low, high)):
            return values
        far = (values < low) | (values > high)
        return values.masked_fill(far & (far.sum(-1, keepdim=True) <= max(1, values.shape[-1] // 8)), torch.nan)
