"""Calibration: one factor a channel on the normal scores of whole paths, so that paths stay joint and within bounds."""

import numpy as np
import torch
from torch import Tensor

from ssol.nets.network import Network, Sampler
from ssol.scoring.quantiles import band_quantiles, sorted_last
from ssol.scoring.scorer import BAND
from ssol.training.bank import Bank

SAMPLES = 40
_BATCH_CELLS = 4000
_COVERAGE = BAND[1] - BAND[0]
_LIMITS = (0.5, 8.0)
# Stretches of held-out rows at which a channel's own evidence counts as much as that of all channels together.
_CHANNEL_PRIOR = 12
# And at which the evidence for narrower bands is half believed.
_NARROWING_PRIOR = 30
# The newest held-out window is most like the future, and counts up to e³ times as much as the oldest.
_RECENCY = 3.0


@torch.no_grad()
def needed_widening(network: Network, bank: Bank, generator: torch.Generator) -> np.ndarray:
    """For each held-out cell, the least factor that brings it inside the 90% band: [window, channel, row] or NaN."""
    needed, step = [], max(1, _BATCH_CELLS // bank.clean[0].numel())
    for part in (slice(first, first + step) for first in range(0, len(bank), step)):
        conditioning = bank.conditioning.take(part)
        noise = torch.cat([network.noise(1, SAMPLES, generator) for _ in conditioning.context])
        scores = network.scores(conditioning, noise, SAMPLES, Sampler(calibrated=False))
        band = band_quantiles(sorted_last(scores.cpu().numpy(), 1), BAND)
        truth = bank.clean[part, :, -scores.shape[-1] :].float().cpu().numpy()
        need = np.abs(truth) / np.where(truth > 0, band[..., 1], -band[..., 0]).clip(1e-3)
        if conditioning.fixed is not None:
            need[conditioning.fixed[..., -scores.shape[-1] :].cpu().numpy()] = np.nan
        needed.append(need)
    return np.concatenate(needed)


def widening(needed: np.ndarray, ages: np.ndarray, stretches: float, widening_prior: float = 0) -> Tensor:
    """[channel, 1]. `ages` [window] run from 0 for the newest to 1 for the oldest.

    `stretches` is how many windows would fit into the held-out rows without overlap. At `widening_prior` of
    them the evidence for wider bands is half believed.
    """
    recency = np.exp(-_RECENCY * ages * min(1, stretches / _CHANNEL_PRIOR))[:, None, None]

    def log_factor(cells: np.ndarray) -> float | None:
        counted = ~np.isnan(cells)
        if counted.sum() < 10:
            return None
        weights = np.broadcast_to(recency, cells.shape)[counted]
        return float(
            np.log(np.quantile(cells[counted], _COVERAGE, method="inverted_cdf", weights=weights).clip(*_LIMITS))
        )

    common = log_factor(needed) or 0.0
    own = np.array([log_factor(needed[:, [channel]]) or common for channel in range(needed.shape[1])])
    offsets = (own - common) * stretches / (stretches + _CHANNEL_PRIOR)
    factors = offsets + (log_factor(needed / np.exp(offsets)[:, None]) or 0.0)
    factors *= stretches / (stretches + np.where(factors < 0, _NARROWING_PRIOR, widening_prior))
    return torch.tensor(np.exp(factors), dtype=torch.float32)[:, None]
