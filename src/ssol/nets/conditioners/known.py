"""The effect of columns known in advance."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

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
        lagged = torch.cat((lagged, _SWING * (known - _local_means(known, self.span // 2))), dim=-1)
        hidden = silu(_SPEED * self.enter(torch.cat((known, phase_features(clock, self.cycles)), dim=-1) / 2))
        return (_SPEED * self.linear(lagged) + self.leave(hidden)).transpose(1, 2)


def _local_means(known: Tensor, reach: int) -> Tensor:
    """Of the rows within `reach` of each. Running sums cost the same at any reach, which pooling does not."""
    sums, rows = (
        pad(known.cumsum(1, dtype=torch.float64), (0, 0, 1, 0)),
        torch.arange(known.shape[1], device=known.device),
    )
    first, stop = (rows - reach).clamp_min(0), (rows + reach + 1).clamp_max(len(rows))
    return (sums.index_select(1, stop) - sums.index_select(1, first)).float() / (stop - first)[:, None]
