"""The effect of columns known in advance."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from ssol.config import Layout
from ssol.nets.layers import phase_features, zero_linear

_LAGS = 3
_WIDTH = 32
_SPEED = 5.0


class KnownEffect(nn.Module):
    """An additive effect on each channel: linear in this row and the two before, plus a small network.

    The network also sees the row's place in the cycles, since a holiday matters more at noon than at night.
    """

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.cycles = layout.clock_cycles
        self.linear = zero_linear(layout.known * _LAGS, layout.channels)
        self.enter = nn.Linear(layout.known + 2 * len(self.cycles), _WIDTH)
        self.leave = zero_linear(_WIDTH, layout.channels)

    def forward(self, known: Tensor, clock: Tensor) -> Tensor:
        """[window, row, feature] -> [window, channel, row]"""
        lagged = pad(known, (0, 0, _LAGS - 1, 0), mode="replicate").unfold(1, _LAGS, 1).flatten(2)
        hidden = silu(_SPEED * self.enter(torch.cat((known, phase_features(clock, self.cycles)), dim=-1) / 2))
        return (_SPEED * self.linear(lagged) + self.leave(hidden)).transpose(1, 2)
