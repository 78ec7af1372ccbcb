"""The steps that train any network. Each resumes from its checkpoint, and needs only the weights before it."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from ssol.config import LoopSettings
from ssol.nets.network import Network
from ssol.training import calibration
from ssol.training.bank import Bank, build_bank
from ssol.training.loop import Run
from ssol.training.rows import WindowSource
from ssol.training.stages import Supply, train_denoiser, train_operator

STEPS = ("conditioner", "denoiser", "operator", "calibration")
SCORED_WINDOWS = 256
_HELD_OUT_CELLS = 400_000
_USUAL_LENGTH = 192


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
        return calibration.widening(needed, ages[windows], stretches, self.widening_prior)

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
        return calibration.needed_widening(self.network, self._held_out_bank, generator)


def _leading_factors(bank: Bank, rank: int) -> torch.Tensor:
    """The directions in which the channels most move together: [rank, channel]."""
    cells = bank.take(slice(None, None, max(1, bank.clean.numel() // 2_000_000)))[0][:, 0].transpose(0, 1).flatten(1)
    factors = torch.linalg.eigh(cells @ cells.T).eigenvectors[:, -rank:].T
    return factors * torch.where(factors.sum(1, keepdim=True) < 0, -1, 1)
