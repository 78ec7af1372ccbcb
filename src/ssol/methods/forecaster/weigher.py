"""The prior's network. No weight belongs to a position, a channel or a period, so it serves any series."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from ssol.methods.forecaster.experts.cycles import SHAPES
from ssol.methods.forecaster.experts.levels import LEVELS, SLOPES
from ssol.methods.forecaster.experts.record import CELL_FEATURES, SUMMARY_FEATURES, TERMS, WHOLES, WIDTHS, Record
from ssol.nets.layers import zero_linear
from ssol.nets.quantiles import KNOTS, accumulation, applied

_STEEPEST = 12
_OUTPUTS = (LEVELS, SLOPES, TERMS, WHOLES + 1, WIDTHS, KNOTS - 1, 1, 1, 1)


class Weigher(nn.Module):
    """Reads the experts' record once a series, and then weighs their forecasts lead by lead."""

    accumulate: Tensor
    usual_terms: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.cell_width = cell_width = 3 * width // 8
        self.enter = nn.Linear(SUMMARY_FEATURES, width)
        self.inner = nn.ModuleList(nn.Linear(width, width) for _ in range(2))
        self.outer = nn.ModuleList(zero_linear(width, width) for _ in range(2))
        self.modulate = zero_linear(width, 4 * cell_width + sum(_OUTPUTS))
        self.first = nn.Linear(CELL_FEATURES, cell_width)
        self.second = nn.Linear(cell_width, cell_width)
        self.third = nn.Linear(cell_width, cell_width)
        self.leave = zero_linear(cell_width, sum(_OUTPUTS))
        usual_terms = torch.zeros(TERMS, 1, 1)
        usual_terms[[0, SHAPES]] = 1
        self.register_buffer("usual_terms", usual_terms, persistent=False)
        self.register_buffer("accumulate", accumulation(), persistent=False)

    def forward(self, record: Record, hint: Tensor | None = None) -> Tensor:
        """Quantiles [knot, series, lead] in the record's units. `hint` is added to the first layer of each cell."""
        series = self.enter(record.summary[..., 0].T)
        for inner, outer in zip(self.inner, self.outer, strict=True):
            series = series + outer(silu(inner(series)))
        modulation = applied(self.modulate, silu(series).T / 2)[..., None]
        shift, stretch, second_shift, third_shift, own = modulation.split([self.cell_width] * 4 + [sum(_OUTPUTS)])
        shape = (-1, *record.cells.shape[1:])
        hidden = applied(self.first, record.cells.flatten(1)).view(shape) + (shift if hint is None else shift + hint)
        hidden = hidden.relu_()
        second = torch.addcmul(second_shift, applied(self.second, hidden.flatten(1)).view(shape), 1 + stretch)
        hidden = hidden + second.relu_()
        hidden = hidden + (applied(self.third, hidden.flatten(1)).view(shape) + third_shift).relu_()
        outputs = applied(self.leave, hidden.flatten(1) / 2).view(shape) + own
        if outputs.requires_grad:
            outputs.register_hook(_tamed)
        return self._quantiles(record, outputs)

    def _quantiles(self, record: Record, outputs: Tensor) -> Tensor:
        """Every weight is bounded, so that no input can take the forecast far from the experts'."""
        levels, slopes, terms, wholes, widths, gaps, damping, growth, shift = outputs.split(_OUTPUTS)
        ahead, effect = record.by_lead
        nearness, cycle_level = record.frame[2], record.frame[3]
        trend = (slopes.softmax(0) * record.slopes).sum(0) * ahead * (1.5 * (2 * damping[0] - 2).sigmoid())
        level = (levels.softmax(0) * record.levels).sum(0) + trend
        added = ((self.usual_terms + 1.5 * (terms / 3).tanh()) * record.terms).sum(0)
        grown = 1 + growth[0].sigmoid() * ((level - cycle_level) * nearness).clamp(-1, 4)
        built = level + added * grown + effect
        shares = torch.cat((wholes[:1] + 4, wholes[1:])).softmax(0)
        median = shares[0] * built + (shares[1:] * record.wholes).sum(0)
        width = ((widths - 2.5).clamp(-12, 3).exp() * record.widths).sum(0) + 1e-3
        offsets = (self.accumulate @ gaps.clamp(-6, 5).exp().flatten(1)).view(-1, *width.shape)
        return torch.addcmul(median, width, offsets + 8 * (shift / 8).tanh())


def _tamed(gradient: Tensor) -> Tensor:
    """A series whose experts lie thousands of bands apart would take the whole step for itself."""
    sizes = gradient.square().sum((0, 2), keepdim=True).sqrt()
    return gradient * (_STEEPEST * sizes.median() / (sizes + 1e-12)).clamp_max(1)
