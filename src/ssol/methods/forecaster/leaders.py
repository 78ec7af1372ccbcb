"""Channels whose future is not known but that move first. As far ahead as one leads, it serves as a known column."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from ssol.nets.windows import Windows
from ssol.prepare.structure.regression import Filter

MOST_CHANNELS = 32
_LONGEST_LAG, _MOST_ROWS = 64, 10_000
_LEAST_CORRELATION = 0.3


def _usual_steps(values: Tensor) -> Tensor:
    """The mean change from one row to the next, outliers aside, along the last axis."""
    changes = values.diff().abs()
    return changes.minimum(10 * changes.nanmean(-1, keepdim=True)).nanmean(-1)


class Leaders(nn.Module):
    channels: Tensor
    """[channel]: each one's leader."""
    lags: Tensor
    """0 where it has none."""
    slopes: Tensor
    """Of a channel on its leader, each in its own usual step. Their scales vary with the rows that a history holds."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        for name, kind in (("channels", torch.long), ("lags", torch.long), ("slopes", torch.float32)):
            self.register_buffer(name, torch.zeros(channels, dtype=kind))

    def applied(self, windows: Windows, every: Tensor, channels: Tensor) -> Windows:
        """With the leaders' effect among the structure's. `every` has all channels, the windows these `channels`."""
        count, _, rows = every.shape
        earlier = (torch.arange(rows, device=every.device) - self.lags[channels, None]).clamp_min(0)
        leading = every[torch.arange(count, device=every.device)[:, None], self.channels[channels]]
        leading = (leading - leading.nanmean(-1, keepdim=True)).nan_to_num()
        steps = _usual_steps(every)
        ratios = (steps / steps[:, self.channels]).nan_to_num(0, 0) * self.slopes * (self.lags > 0)
        shift = leading.gather(-1, earlier.expand_as(leading)) * ratios.gather(1, channels.expand(count, -1))[..., None]
        gain = torch.ones_like(shift) if windows.gain is None else windows.gain
        return replace(windows, gain=gain, shift=shift * (gain > 0) + (0 if windows.shift is None else windows.shift))

    def foreseen(self, every: Tensor) -> Tensor:
        """[window, channel, row]: the cells whose leader's value is there, neither in a gap nor still to come."""
        earlier = (torch.arange(every.shape[-1], device=every.device) - self.lags[:, None]).clamp_min(0)
        return ~every[:, self.channels[:, None], earlier].isnan() & (self.lags[:, None] > 0)

    def propose(self, values: np.ndarray, targets: np.ndarray, sieve: Filter) -> None:
        """For each target, the channel and the lag at which its swings are best foreseen, in rows [channel, row]."""
        values = values[:, -(min(_MOST_ROWS, values.shape[1]) // sieve.period * sieve.period) :]
        seen = (~np.isnan(values)).astype(np.float32)
        swings = sieve(np.nan_to_num(values).clip(-6, 6), seen) * seen
        sizes = np.sqrt(np.square(swings).sum(1)) + 1e-9
        unit, rows = swings / sizes[:, None], swings.shape[1]
        sizes /= _usual_steps(torch.from_numpy(values)).nan_to_num().numpy() + 1e-9
        lags = range(min(_LONGEST_LAG, rows // 4) + 1)
        correlations = np.stack([unit[targets, lag:] @ unit[:, : rows - lag].T for lag in lags], -1)
        for target, its in zip(targets.tolist(), correlations, strict=True):
            # One that is as like the target at no lag only moves with it.
            its *= (np.abs(its).argmax(1) > 0)[:, None]
            leader, lag = np.unravel_index(np.abs(its).argmax(), its.shape)
            if abs(its[leader, lag]) > _LEAST_CORRELATION:
                self.channels[target], self.lags[target] = int(leader), int(lag)
                self.slopes[target] = float(its[leader, lag] * sizes[target] / sizes[leader])
