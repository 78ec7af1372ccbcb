"""The four steps that train a network. Each resumes from its checkpoint, and needs only the weights before it."""

import math
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import torch

from ssol.config import LoopSettings
from ssol.nets.conditioners.blend import Blend
from ssol.nets.conditioners.located import LocatedConditioner
from ssol.nets.network import Network
from ssol.training import calibration
from ssol.training.bank import Bank, build_bank
from ssol.training.blending import choose_shares
from ssol.training.loop import Run, best_step
from ssol.training.marginals import refit_location, train_location, train_spread
from ssol.training.persistence import plain_spread
from ssol.training.rows import ForecastWindows, WindowSource
from ssol.training.stages import train_by_score, train_denoiser, train_operator
from ssol.training.stream import Stream, train_whole_operator
from ssol.training.tuning import Tuning

STEPS = ("conditioner", "denoiser", "operator", "calibration")
SCORED_WINDOWS = 256
_CALIBRATION_CELLS, _HELD_OUT_CELLS = 16_000, 400_000
_USUAL_LENGTH = 192
_REFIT_SHARE = 0.3


@dataclass
class Trainer:
    """`warm` says that the network already holds trained weights, which no step should start afresh."""

    network: Network
    training: WindowSource
    validation: WindowSource
    run: Run
    warm: bool = False
    _kept: Tuning | None = None

    @property
    def table(self) -> tuple[LocatedConditioner, WindowSource] | None:
        """The table's own network and its training windows."""
        conditioner = self.network.conditioner
        if isinstance(conditioner, Blend):
            return None if conditioner.table is None else (conditioner.table, self._table_sources[0])
        return (conditioner, self.training) if isinstance(conditioner, LocatedConditioner) else None

    def conditioner(self) -> None:
        conditioner = self.network.conditioner
        if isinstance(conditioner, LocatedConditioner):
            self._train_own(conditioner, self.training, self.validation)
        elif isinstance(conditioner, Blend):
            self._tuning.tune()
            if conditioner.table is None or not all(self._table_sources) or (self.warm and not conditioner.share.any()):
                return
            if not self.warm and _new_driver(*self._table_sources, self.network.layout.drivers):
                return
            self._train_own(conditioner.table, *self._table_sources)
            # After a refit the table's network has seen some of these rows, and would look better than it is.
            if not (self.warm and self.network.settings.refit):
                choose_shares(conditioner, cast(ForecastWindows, self.validation))

    def _train_own(self, conditioner: LocatedConditioner, training: WindowSource, validation: WindowSource) -> None:
        fell_back = train_location(conditioner, training, validation, self.network.settings, self.run)
        with plain_spread(conditioner) if fell_back else nullcontext():
            train_spread(conditioner, training, validation, self.network.settings, self.run)

    def refit(self) -> None:
        """Learn from the held-out rows too, now that they have settled everything else."""
        blend, curves = cast(Blend, self.network.conditioner), self.run.curves
        if steps := best_step(curves.get("prior", [])):
            self._tuning.refit(steps)
        if blend.table is not None and blend.share.any() and (steps := best_step(curves.get("location", []))):
            training, validation = self._table_sources
            source = ForecastWindows(
                training.rows, torch.cat((training.starts, *[validation.starts] * 2)), training.layout
            )
            refit_location(blend.table, source, self.network.settings, math.ceil(_REFIT_SHARE * steps), self.run)

    @property
    def _tuning(self) -> Tuning:
        """It keeps its lessons for the refit."""
        blend, sources = cast(Blend, self.network.conditioner), (self.training, self.validation)
        self._kept = self._kept or Tuning(blend.prior, *cast(tuple[ForecastWindows, ForecastWindows], sources))
        self._kept.settings, self._kept.run = self.network.settings.prior, self.run
        return self._kept

    @cached_property
    def _table_sources(self) -> tuple[ForecastWindows, ForecastWindows]:
        return cast(ForecastWindows, self.training).for_table(), cast(ForecastWindows, self.validation).for_table()

    def denoiser(self) -> None:
        network, section = self.network, self.network.settings.denoiser
        if not network.has_blocks:
            return
        if not self.warm:
            network.denoiser.mixing.start_from(_leading_factors(self._bank, network.denoiser.mixing.rank))
        training, held_out = self._streams if network.conditioner is None else (self._bank, self._held_out_bank)
        train_denoiser(network.denoiser, training, held_out, section, self._batch_size(section), self.run)
        if not self.warm:
            network.operator.load_state_dict(network.denoiser.state_dict())

    def operator(self) -> None:
        network, section = self.network, self.network.settings.operator
        if not network.has_blocks:
            return
        if network.conditioner is None and not section.anchored:
            train_whole_operator(*self._streams, section, self._batch_size(section), self.run)
            return
        train_operator(network.operator, network.denoiser, self._bank, section, self._batch_size(section), self.run)
        if network.layout.pretrained:
            train_by_score(
                network.operator, self._bank, self._held_out_bank, section, self._batch_size(section), self.run
            )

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
        return calibration.widening(needed, ages[windows], stretches, self.network.layout.pretrained)

    @property
    def held_out_windows(self) -> int:
        """Small windows come in greater numbers: the mean of a slow seller moves as much as the calibration errs."""
        cells = self.network.layout.channels * self.network.length
        most = max(SCORED_WINDOWS, min(2048, _CALIBRATION_CELLS // cells) * self.network.layout.pretrained)
        return max(16, min(most, _HELD_OUT_CELLS // cells))

    @cached_property
    def _bank(self) -> Bank:
        settings = self.network.settings
        drawn = settings.denoiser.steps * self._batch_size(settings.denoiser)
        return build_bank(self.network, self.training, max(64, drawn // 12))

    @property
    def _streams(self) -> tuple[Stream, Stream]:
        return Stream(self.network, self.training), Stream(self.network, self.validation)

    @cached_property
    def _held_out_bank(self) -> Bank:
        return build_bank(self.network, self.validation, self.held_out_windows)

    @cached_property
    def _needed(self) -> np.ndarray:
        generator = self.run.generator(torch.device("cpu"), "calibration")
        return calibration.needed_widening(self.network, self._held_out_bank, generator)


def _new_driver(training: ForecastWindows, validation: ForecastWindows, drivers: int) -> bool:
    """Whether a known column first moves in the held-out rows. The table's network would only dilute its effect."""

    def moves(source: ForecastWindows) -> torch.Tensor:
        changes = (source.rows.known[:, :drivers].diff(dim=0) != 0).cumsum(0)
        return (changes[source.starts + source.layout.window - 2] > changes[source.starts]).any(0)

    return bool((moves(validation) & ~moves(training)).any())


def _leading_factors(bank: Bank, rank: int) -> torch.Tensor:
    """The directions in which the channels most move together: [rank, channel]."""
    cells = bank.take(slice(None, None, max(1, bank.clean.numel() // 2_000_000)))[0][:, 0].transpose(0, 1).flatten(1)
    factors = torch.linalg.eigh(cells @ cells.T).eigenvectors[:, -rank:].T
    return factors * torch.where(factors.sum(1, keepdim=True) < 0, -1, 1)
