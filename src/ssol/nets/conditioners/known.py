"""The effect of columns known in advance."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool1d, pad, silu

from ssol.config import Layout
from ssol.nets.layers import phase_features, zero_linear

_LAGS = 3
_USUAL_SPAN = 8
_WIDTH = 32
_SPEED = 5.0
_SWING = 3.0


class KnownEffect(nn.Module):
    """An additive effect on each channel: linear in this row and the two before, plus a small network.

    A column's swing about its local mean has a weight of its own: a warm afternoon does not act like a warm week.
    The network also sees the row's place in the cycles, since a holiday matters more at noon than at night.
    """

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.cycles = layout.clock_cycles
        self.span = next((period for period in layout.cycles if period <= layout.lookback), _USUAL_SPAN)
        self.linear = zero_linear(layout.known * (_LAGS + 1), layout.channels)
        self.enter = nn.Linear(layout.known + 2 * len(self.cycles), _WIDTH)
        self.leave = zero_linear(_WIDTH, layout.channels)

    def forward(self, known: Tensor, clock: Tensor) -> Tensor:
        """[window, row, feature] -> [window, channel, row]"""
        lagged = pad(known, (0, 0, _LAGS - 1, 0), mode="replicate").unfold(1, _LAGS, 1).flatten(2)
        about = avg_pool1d(known.transpose(1, 2), self.span | 1, 1, self.span // 2, count_include_pad=False)
        lagged = torch.cat((lagged, _SWING * (known - about.transpose(1, 2))), dim=-1)
        hidden = silu(_SPEED * self.enter(torch.cat((known, phase_features(clock, self.cycles)), dim=-1) / 2))
        return (_SPEED * self.linear(lagged) + self.leave(hidden)).transpose(1, 2)
