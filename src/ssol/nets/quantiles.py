"""Each cell's quantiles at fixed normal scores: the way between scores and values, and the head that learns them."""

from functools import lru_cache
from itertools import product

import torch
from torch import Tensor, nn

from ssol.nets.layers import zero_linear

CACHED_CELLS = 150_000
"""Cells that are worked on at once on a CPU; larger batches fall out of its cache."""
KNOTS = 19
KNOT_SPACING = 0.3
_MIDDLE = KNOTS // 2
_TAIL = 4
"""Knots, on each side: those beyond 1.5 deviations."""
TAILS = (1.0, 0.8, 0.6, 0.4, 0.2, 0.0)
"""The shares of a tail's excess that a fit may keep."""


def knot_scores(device: torch.device | None = None) -> Tensor:
    """The normal scores at which each cell's quantiles are learned."""
    return (torch.arange(KNOTS, device=device) - _MIDDLE) * KNOT_SPACING


def to_values(knots: Tensor, scores: Tensor) -> Tensor:
    """Normal scores [window, sample, ...] to values, by quantiles [window, knot, ...]; linear between and beyond."""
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


def thinned(knots: Tensor, tails: Tensor) -> Tensor:
    """Quantiles [knot, ...] whose lower and upper tail are as they were at `tails` of 1, and Gaussian ones at 0."""

    def tail(outwards: Tensor, kept: Tensor) -> Tensor:
        gaps = outwards.diff(dim=0)
        growth = (gaps[1:].abs() + 1e-9) / (gaps[:1].abs() + 1e-9)
        return outwards[1] + (gaps[:1] * growth.minimum(growth**kept)).cumsum(0)

    lower, upper = tail(knots[: _TAIL + 2].flip(0), tails[0]), tail(knots[-_TAIL - 2 :], tails[1])
    return torch.cat((lower.flip(0), knots[_TAIL:-_TAIL], upper))


def accumulation() -> Tensor:
    """[knot, gap]: sums the gaps between knots outwards from the median. Gaps of one give a unit normal."""
    gap, knot = torch.arange(KNOTS - 1), torch.arange(KNOTS)[:, None]
    return KNOT_SPACING * ((gap < knot).float() - (gap < KNOTS // 2).float())


class QuantileHead(nn.Module):
    """Gives offsets [knot, ...] from a location, in units of its typical error. It starts as a unit normal.

    Features and knots come first, so that every operation runs along the many cells.
    """

    accumulate: Tensor

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.enter = nn.Linear(features, width)
        self.middle = nn.Linear(width, width)
        self.leave = zero_linear(width, KNOTS + 1)
        self.register_buffer("accumulate", accumulation(), persistent=False)

    def forward(self, features: Tensor, shared: Tensor, log_width: Tensor) -> Tensor:
        """`shared` [unit, ...] is added to the first hidden layer, and `log_width` [...] to the head's own."""
        cells = features.shape[1:]
        bias = self.enter.bias.view(-1, *[1] * len(cells))
        hidden = ((self.enter.weight @ features.flatten(1)).unflatten(1, cells) + (shared + bias)).relu_()
        hidden = applied(self.middle, hidden.flatten(1)).relu_()
        shift, width, shape = applied(self.leave, hidden).split((1, 1, KNOTS - 1))
        gaps = (shape + (width + log_width.flatten())).clamp(-9, 7).exp_()
        return torch.addmm(shift, self.accumulate, gaps).unflatten(1, cells)

    @torch.no_grad()
    def scale_shift(self, factor: float) -> None:
        """Move the median `factor` times as far from the location."""
        self.leave.weight[0] *= factor
        self.leave.bias[0] *= factor


def applied(layer: nn.Linear, x: Tensor) -> Tensor:
    return torch.addmm(layer.bias.unsqueeze(1), layer.weight, x)
