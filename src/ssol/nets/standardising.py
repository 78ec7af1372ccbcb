"""What `paper` and `scored` have in place of a conditioner: each window is scaled by its own observed cells."""

import torch
from torch import Tensor

from ssol.config import Layout
from ssol.nets.conditioning import Conditioning, Windows, knot_scores
from ssol.nets.layers import phase_features

CONTEXT = 5
_VARIANCE_FLOOR = 0.05
"""In the table's units. Without it a still history would blow its future up."""
_FARTHEST = 12.0
"""Deviations beyond which a true value is not chased."""


def moments(values: Tensor) -> tuple[Tensor, Tensor]:
    """Each series' mean and deviation [window, channel, 1]; the table's own where nothing is observed."""
    mean = values.nanmean(-1, keepdim=True)
    variance = (values - mean).square().nanmean(-1, keepdim=True) + _VARIANCE_FLOOR
    return mean.nan_to_num(0.0), variance.nan_to_num(1.0).sqrt()


def standardise(windows: Windows, layout: Layout) -> tuple[Tensor, Conditioning]:
    """The straight quantiles [window, knot, channel, row] that map a draw back, and what the block is told."""
    mean, deviation = moments(windows.values[..., : layout.lookback])
    origin = windows.clock[:, layout.window - layout.targets]
    period = min(layout.clock_cycles, default=1)
    phase = torch.cat([phase_features(harmonic * origin, (period,)) for harmonic in (1, 2)], -1)
    context = torch.cat((deviation.log(), phase[:, None].expand(-1, layout.channels, -1)), -1)
    given = (windows.values - mean) / deviation
    knots = mean[:, None] + deviation[:, None] * knot_scores(mean.device)[:, None, None]
    return knots.expand(-1, -1, -1, layout.targets), Conditioning(context, ~given.isnan(), given.nan_to_num(0.0))


def standardised_truth(windows: Windows, truth: Tensor, layout: Layout) -> Tensor:
    mean, deviation = moments(windows.values[..., : layout.lookback])
    return ((truth - mean) / deviation).clamp(-_FARTHEST, _FARTHEST)


def deviation_of(conditioning: Conditioning) -> Tensor:
    """[window, 1, channel, 1]: the factor from a window's units to the table's."""
    return conditioning.context[:, None, :, :1].exp()
