"""The head that turns features of a cell into its ordered quantiles."""

import torch
from torch import Tensor, nn
from torch.nn.functional import relu

from ssol.nets.conditioning import KNOT_SPACING, KNOTS
from ssol.nets.layers import zero_linear


class QuantileHead(nn.Module):
    """Gives offsets [..., knot] from a location, in units of its typical error. It starts as a unit normal."""

    accumulate: Tensor

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.enter = nn.Linear(features, width)
        self.middle = nn.Linear(width, width)
        self.leave = zero_linear(width, KNOTS + 1)
        # Sums the gaps between knots outwards from the median.
        gap, knot = torch.arange(KNOTS - 1)[:, None], torch.arange(KNOTS)
        accumulate = (gap < knot).float() - (gap < KNOTS // 2).float()
        self.register_buffer("accumulate", KNOT_SPACING * accumulate, persistent=False)

    def forward(self, features: Tensor, shared: Tensor, log_width: Tensor) -> Tensor:
        """`shared` is added to the first hidden layer, and `log_width` [..., 1] to the head's own."""
        output = self.leave(relu(self.middle(relu(self.enter(features) + shared))))
        shift, width, shape = output.split((1, 1, KNOTS - 1), dim=-1)
        return shift + (shape + (width + log_width)).clamp(-9, 7).exp() @ self.accumulate
