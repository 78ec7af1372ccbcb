"""The steps that train any network. Each resumes from its checkpoint, and needs only the weights before it.

Calibration is one factor a channel on the normal scores of whole paths, so that paths stay joint and within bounds.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ssol.config import LoopSettings
from ssol.nets.network import Network, Sampler
from ssol.scoring import BAND, band_quantiles, sorted_last
from ssol.training.loop import Run
from ssol.training.rows import WindowSource
from ssol.training.stages import Bank, Supply, build_bank, train_denoiser, train_operator

STEPS = ("conditioner", "denoiser", "operator", "calibration")
SCORED_WINDOWS = 256
_HELD_OUT_CELLS = 400_000
_USUAL_LENGTH = 192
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


class Trainer:
    """A model's own trainer lists its `steps`, each a method of that name, and changes those that it does otherwise."""

    steps: tuple[str, ...] = ("denoiser", "operator", "calibration")
    widening_prior = 0.0

    def __init__(self, network: Network, training: WindowSource, validation: WindowSource, warm: bool) -> None:
        """`warm` says that the network already holds trained weights, which no step should start afresh."""
        self.network, self.training, self.validation, self.warm, self.run = network, training, validation, warm, Run()

    def prepare(self) -> None:
        """Take what a new network needs from the training rows before its first step."""

    def denoiser(self) -> None:
        network, section = self.network, self.network.settings.denoiser
        if not self.warm:
            network.denoiser.mixing.start_from(_leading_factors(self._bank, network.denoiser.mixing.rank))
        train_denoiser(network.denoiser, *self._supplies(), section, self._batch_size(section), self.run)
        if not self.warm:
            network.operator.load_state_dict(network.denoiser.state_dict())

    def operator(self) -> None:
        network, section = self.network, self.network.settings.operator
        train_operator(network.operator, network.denoiser, self._bank, section, self._batch_size(section), self.run)

    def calibration(self) -> None:
        self.network.widening.copy_(self.widening_from(slice(None)))

    def refit(self) -> bool:
        """Learn from the held-out rows too, now that they have settled everything else; False if the model does not."""
        return False

    def _supplies(self) -> tuple[Supply, Supply]:
        return self._bank, self._held_out_bank

    def _batch_size(self, section: LoopSettings) -> int:
        """Short windows go in larger batches, which cost hardly more."""
        network, factor = self.network, min(4, max(1, _USUAL_LENGTH // self.network.length))
        larger = replace(section, batch_size=factor * section.batch_size)
        return network.settings.batch_size_for(larger, network.layout.channels)

    def widening_from(self, windows: slice) -> torch.Tensor:
        """The calibration that some of the held-out windows give."""
        if not self.network.settings.calibrated:
            return torch.ones_like(self.network.widening)
        needed = self._needed[windows]
        stretches = (1 + len(self.validation) / self.network.layout.targets) * len(needed) / len(self._needed)
        ages = self.validation.ages(self.validation.spread_starts(self.held_out_windows)).cpu().numpy()
        return widening(needed, ages[windows], stretches, self.widening_prior)

    @property
    def held_out_windows(self) -> int:
        cells = self.network.layout.channels * self.network.length
        return max(16, min(self._most_held_out(cells), _HELD_OUT_CELLS // cells))

    def _most_held_out(self, cells: int) -> int:
        return SCORED_WINDOWS

    def _bank_size(self) -> int:
        section = self.network.settings.denoiser
        return max(64, section.steps * self._batch_size(section) // 12)

    @cached_property
    def _bank(self) -> Bank:
        return build_bank(self.network, self.training, self._bank_size())

    @cached_property
    def _held_out_bank(self) -> Bank:
        return build_bank(self.network, self.validation, self.held_out_windows)

    @cached_property
    def _needed(self) -> np.ndarray:
        generator = self.run.generator(torch.device("cpu"), "calibration")
        return needed_widening(self.network, self._held_out_bank, generator)


def _leading_factors(bank: Bank, rank: int) -> torch.Tensor:
    """The directions in which the channels most move together: [rank, channel]."""
    cells = bank.take(slice(None, None, max(1, bank.clean.numel() // 2_000_000)))[0][:, 0].transpose(0, 1).flatten(1)
    factors = torch.linalg.eigh(cells @ cells.T).eigenvectors[:, -rank:].T
    return factors * torch.where(factors.sum(1, keepdim=True) < 0, -1, 1)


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
        factor = np.quantile(cells[counted], _COVERAGE, method="inverted_cdf", weights=weights)
        return float(np.log(factor.clip(*_LIMITS)))

    common = log_factor(needed) or 0.0
    own = np.array([log_factor(needed[:, [channel]]) or common for channel in range(needed.shape[1])])
    offsets = (own - common) * stretches / (stretches + _CHANNEL_PRIOR)
    factors = offsets + (log_factor(needed / np.exp(offsets)[:, None]) or 0.0)
    factors *= stretches / (stretches + np.where(factors < 0, _NARROWING_PRIOR, widening_prior))
    return torch.tensor(np.exp(factors), dtype=torch.float32)[:, None]
