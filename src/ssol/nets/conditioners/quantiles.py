"""The head that turns features of a cell into its ordered quantiles."""

import torch
from torch import Tensor, nn

from ssol.nets.conditioning import KNOT_SPACING, KNOTS
from ssol.nets.layers import zero_linear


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
