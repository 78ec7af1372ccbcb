"""The four steps that train a network. Each resumes from its checkpoint, and needs only the weights before it."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from ssol.config import LoopSettings
from ssol.nets.network import Network
from ssol.training import calibration
from ssol.training.bank import Bank, build_bank
from ssol.training.loop import Run
from ssol.training.marginals import train_location, train_spread
from ssol.training.persistence import plain_spread
from ssol.training.rows import WindowSource
from ssol.training.stages import train_denoiser, train_operator

STEPS = ("conditioner", "denoiser", "operator", "calibration")
_HELD_OUT_CELLS = 400_000
_USUAL_LENGTH = 192


@dataclass
class Trainer:
    """`warm` says that the network already holds trained weights, which no step should start afresh."""

    network: Network
    training: WindowSource
    validation: WindowSource
    run: Run
    warm: bool = False

    def conditioner(self) -> None:
        conditioner, settings = self.network.conditioner, self.network.settings
        if conditioner is not None:
            fell_back = train_location(conditioner, self.training, self.validation, settings, self.run)
            with plain_spread(conditioner) if fell_back else nullcontext():
                train_spread(conditioner, self.training, self.validation, settings, self.run)

    def denoiser(self) -> None:
        network, section = self.network, self.network.settings.denoiser
        if not self.warm:
            network.denoiser.mixing.start_from(_leading_factors(self._bank, network.denoiser.mixing.rank))
        train_denoiser(network.denoiser, self._bank, self._held_out_bank, section, self._batch_size(section), self.run)
        if not self.warm:
            network.operator.load_state_dict(network.denoiser.state_dict())

    def operator(self) -> None:
        network, section = self.network, self.network.settings.operator
        train_operator(network.operator, network.denoiser, self._bank, section, self._batch_size(section), self.run)

    def _batch_size(self, section: LoopSettings) -> int:
        """Short windows go in larger batches, which cost hardly more."""
        settings = self.network.settings
        factor = min(4, max(1, _USUAL_LENGTH // self.network.length)) if settings.conditioned else 1
        return settings.batch_size(
            replace(section, batch_size=factor * section.batch_size), self.network.layout.channels
        )

    def calibration(self) -> None:
        self.network.widening.copy_(self.widening_from(slice(None)))

    def widening_from(self, windows: slice) -> torch.Tensor:
        """The calibration that some of the held-out windows give."""
        if not self.network.settings.calibrated:
            return torch.ones_like(self.network.widening)
        needed = self._needed[windows]
        stretches = (1 + len(self.validation) / self.network.layout.targets) * len(needed) / len(self._needed)
        ages = self.validation.ages(self.validation.spread_starts(self.held_out_windows)).cpu().numpy()
        return calibration.widening(needed, ages[windows], stretches)

    @property
    def held_out_windows(self) -> int:
        return max(16, min(256, _HELD_OUT_CELLS // (self.network.layout.channels * self.network.length)))

    @cached_property
    def _bank(self) -> Bank:
        settings = self.network.settings
        drawn = settings.denoiser.steps * self._batch_size(settings.denoiser)
        return build_bank(self.network, self.training, max(64, drawn // 12 if settings.conditioned else drawn))

    @cached_property
    def _held_out_bank(self) -> Bank:
        return build_bank(self.network, self.validation, self.held_out_windows)

    @cached_property
    def _needed(self) -> np.ndarray:
        generator = self.run.generator(torch.device("cpu"), "calibration")
        return calibration.needed_widening(self.network, self._held_out_bank, generator)


def _leading_factors(bank: Bank, rank: int) -> torch.Tensor:
    """The directions in which the channels most move together: [rank, channel]."""
    cells = bank.take(slice(None, None, max(1, bank.clean.numel() // 2_000_000)))[0][:, 0].transpose(0, 1).flatten(1)
    factors = torch.linalg.eigh(cells @ cells.T).eigenvectors[:, -rank:].T
    return factors * torch.where(factors.sum(1, keepdim=True) < 0, -1, 1)
