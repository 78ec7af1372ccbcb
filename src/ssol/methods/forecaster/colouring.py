"""The shipped operator: one linear call from white noise to normal scores with each series' own kind of memory."""

from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from ssol.methods.forecaster.experts.advice import group_widths
from ssol.nets.layers import zero_linear

DOUBTS = 2
"""Draws beyond one for each row: the error in today's level, and that in today's slope."""
_DECAYS = (1.2, 3.5, 10.0, 30.0, 100.0, 1e9)
RESPONSES = len(_DECAYS) + 7 + DOUBTS
# A matrix product beats the FFT up to this many rows for each sample.
_DENSE_ROWS = 6


@lru_cache(64)
def _echoes(rows: int, periods: tuple[float, ...], device: torch.device) -> Tensor:
    """[kind, row]: the ways in which a shock can act on later rows. It fades, lasts, grows, or returns each cycle."""
    with torch.inference_mode(False):
        lag = torch.arange(float(rows))
        kinds = [lag == 0, *((-lag / decay).exp() for decay in _DECAYS), 4 * (1 - (-lag / 4).exp())]
        kinds.append(4 * (1 - (-lag / 40).exp()))
        for period in (*periods, torch.inf, torch.inf)[:2]:
            later, off = lag > period / 2, (lag - (lag / period).round().clamp_min(1) * period).abs()
            kinds += [later * (off < 0.5), later * (-off / (period / 16)).exp().nan_to_num() * (4 / period) ** 0.5]
        echoes = torch.stack([kind.float() for kind in kinds])
        return echoes.masked_fill(echoes < 1e-6, 0).to(device)


def _parts(response: Tensor, rows: int, periods: tuple[float, ...]) -> tuple[Tensor, Tensor, Tensor]:
    """A shock's echo [..., row], the doubts' shapes [..., doubt, row], and the deviation that all add up to."""
    echo = response[..., :-DOUBTS] @ _echoes(rows, periods, response.device)
    lead = torch.arange(1, rows + 1, device=response.device)
    doubts = response[..., -DOUBTS:, None] * torch.stack((torch.ones_like(lead), lead))
    return echo, doubts, (echo.square().cumsum(-1) + doubts.square().sum(-2)).sqrt()


def colour(noise: Tensor, response: Tensor, periods: tuple[float, ...]) -> Tensor:
    """White noise [window, sample, channel, DOUBTS + row] to unit normal scores [window, sample, channel, row]."""
    rows, noise = noise.shape[-1] - DOUBTS, noise.transpose(1, 2)
    echo, doubts, deviation = _parts(response, rows, periods)
    if rows <= _DENSE_ROWS * min(noise.shape[-2], 50):
        # Row i of this is the echo of the shock i rows from the end. Which draw is which shock does not matter.
        shifted = pad(echo, (rows - 1, 0)).unfold(-1, rows, 1)
        scores = noise @ torch.cat((doubts, shifted), -2)
    else:
        shocks = torch.fft.rfft(noise[..., DOUBTS:].flip(-1), 2 * rows) * torch.fft.rfft(echo, 2 * rows).unsqueeze(-2)
        scores = torch.fft.irfft(shocks)[..., :rows] + noise[..., :DOUBTS] @ doubts
    return (scores / deviation.unsqueeze(-2)).transpose(1, 2)


def correlations(response: Tensor, leads: Tensor, periods: tuple[float, ...]) -> Tensor:
    """[series, lead, lead] of the scores that `colour` draws."""
    rows = int(leads.max()) + 1
    echo, doubts, deviation = _parts(response, rows, periods)
    shifted = pad(echo, (rows - 1, 0))[:, leads[:, None] + torch.arange(rows, device=leads.device)]
    loadings = torch.cat((doubts[..., leads].mT, shifted), -1) / deviation[:, leads, None]
    return loadings @ loadings.mT


class Memory(nn.Module):
    """How each series answers a shock, from the experts' advice: the sizes that `colour` takes."""

    def __init__(self, prior_width: int) -> None:
        super().__init__()
        width = prior_width // 4
        self.enter = nn.Linear(sum(group_widths().series_features.values()), width)
        self.middle = nn.Linear(width, width)
        self.leave = zero_linear(width, RESPONSES)

    def forward(self, summary: Tensor) -> Tensor:
        """[series, feature] -> [series, RESPONSES]"""
        logits = 6 * (self.leave(silu(self.middle(silu(self.enter(summary))))) / 6).tanh()
        return (logits - pad(logits.new_full((RESPONSES - 1,), 3), (1, 0))).softmax(-1)
