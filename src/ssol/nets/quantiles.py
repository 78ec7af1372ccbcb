"""Each cell's quantiles at fixed normal scores: the way between scores and values, and the head that learns them."""

import numpy as np
import torch
from torch import Tensor, nn

from ssol.compiled import compiled
from ssol.devices import as_array, in_parts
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
    knots = knots.expand(len(scores), KNOTS, *scores.shape[2:])
    if not scores.is_cpu:
        places = scores / KNOT_SPACING + _MIDDLE
        left = places.long().clamp_(0, KNOTS - 2)
        return torch.addcmul(knots.gather(1, left), knots.diff(dim=1).gather(1, left), places - left)
    known, drawn = as_array(knots.movedim(1, -2)), as_array(scores.movedim(1, -2))
    values = np.empty_like(drawn)
    in_parts(_interpolate, *(part.reshape(-1, *part.shape[-2:]) for part in (values, drawn, known)))
    return torch.from_numpy(values).movedim(-2, 1)


@compiled
def _interpolate(values: np.ndarray, scores: np.ndarray, knots: np.ndarray) -> None:
    """[series, sample or knot, row]"""
    for series in range(len(scores)):
        for sample in range(scores.shape[1]):
            for row in range(scores.shape[2]):
                place = scores[series, sample, row] * np.float32(1 / KNOT_SPACING) + np.float32(_MIDDLE)
                left = np.uint32(min(place, np.float32(KNOTS - 2)) if place > 0 else np.float32(0))
                low, high = knots[series, left, row], knots[series, left + np.uint32(1), row]
                values[series, sample, row] = low + (high - low) * (place - np.float32(left))


def to_scores(knots: Tensor, values: Tensor) -> Tensor:
    """The inverse of `to_values`, for one value a cell: [window, ...]."""
    values = values[:, None]
    index = (knots[:, 1:-1] <= values).sum(1, keepdim=True)
    left, right = knots.gather(1, index), knots.gather(1, index + 1)
    return ((index - _MIDDLE + (values - left) / (right - left).clamp_min(1e-12)) * KNOT_SPACING)[:, 0]


def thinned(knots: Tensor, tails: Tensor) -> Tensor:
    """Quantiles [knot, ...] whose lower and upper tail are as they were at `tails` of 1, and Gaussian ones at 0."""
    kept = as_array(knots).copy()
    _thin(kept.reshape(KNOTS, -1), *tails.tolist())
    return torch.from_numpy(kept).to(knots.device)


@compiled
def _thin(knots: np.ndarray, lower: float, upper: float) -> None:
    for side, kept in ((-1, lower), (1, upper)):
        edge = _MIDDLE + side * (_MIDDLE - _TAIL)
        for cell in range(knots.shape[1] if kept < 1 else 0):
            given = knots[edge, cell]
            first_gap = given - knots[edge - side, cell]
            for knot in range(edge + side, edge + side * (_TAIL + 1), side):
                growth, given = (abs(knots[knot, cell] - given) + 1e-9) / (abs(first_gap) + 1e-9), knots[knot, cell]
                growth = growth if growth < 1 else np.float32(growth) ** np.float32(kept) if kept else 1.0
                knots[knot, cell] = knots[knot - side, cell] + first_gap * growth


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
