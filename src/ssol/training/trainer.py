"""The steps that train any network: the paper's two stages, on their training set, and calibration.

Each step resumes from its checkpoint, and needs only the weights before it. Calibration is one factor a channel on the
normal scores of whole paths, so that paths stay joint and within bounds.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, cast

import numpy as np
import torch
from torch import Tensor, nn

from ssol import diffusion
from ssol.config import DenoiserSettings, LoopSettings, OperatorSettings
from ssol.diffusion import Denoiser, grid_size, heun, log_normal_levels, neighbouring_levels, one_call, per_example
from ssol.nets.network import TRAINING_LIMIT, Network, Sampler
from ssol.nets.windows import Conditioning
from ssol.scoring import BAND, band_quantiles, sorted_last
from ssol.training.loop import Loss, Run, train
from ssol.training.rows import WindowSource

_MOST_CELLS = 48_000_000
_BANK_BATCH_CELLS = 100_000
_MOST_PAIR_CELLS = 8_000_000
_SOLVE_CELLS = 150_000
_SCORE_RATE, _SCORE_ANCHOR = 0.4, 0.005
STEPS = ("conditioner", "denoiser", "operator", "calibration")
SCORED_WINDOWS = 256
_HELD_OUT_CELLS = 400_000
_USUAL_LENGTH = 192
SAMPLES = 40
_CALIBRATION_BATCH_CELLS = 4000
_COVERAGE = BAND[1] - BAND[0]
_LIMITS = (0.5, 8.0)
# Stretches of held-out rows at which a channel's own evidence counts as much as that of all channels together.
_CHANNEL_PRIOR = 12
# And at which the evidence for narrower bands is half believed.
_NARROWING_PRIOR = 30
# The newest held-out window is most like the future, and counts up to e³ times as much as the oldest.
_RECENCY = 3.0


@dataclass(frozen=True)
class Bank:
    clean: Tensor
    """[window, channel, row], in half precision."""
    conditioning: Conditioning
    network: Network | None = None
    """The one whose colour the noise takes."""

    def __len__(self) -> int:
        return len(self.clean)

    @property
    def device(self) -> torch.device:
        return self.clean.device

    def draw(self, count: int, generator: torch.Generator) -> tuple[Tensor, Conditioning]:
        return self.take(self.pick(count, generator))

    def take(self, index: Tensor | slice) -> tuple[Tensor, Conditioning]:
        """Clean windows [window, 1, channel, row], and their conditioning."""
        clean = self.clean[index][:, None].float()
        if self.conditioning.given is None:
            clean = clean.clamp_(-TRAINING_LIMIT, TRAINING_LIMIT)
        return clean, self.conditioning.take(index)

    def noise(self, conditioning: Conditioning, generator: torch.Generator) -> Tensor:
        """[window, 1, channel, row]"""
        channels, rows = self.clean.shape[1:]
        shape = (len(conditioning.context), 1, channels, rows if self.network is None else self.network.noise_rows)
        noise = torch.randn(shape, generator=generator, device=self.clean.device)
        return noise if self.network is None else self.network.coloured(conditioning, noise)

    def pick(self, count: int, generator: torch.Generator) -> Tensor:
        return torch.randint(len(self), (count,), generator=generator, device=generator.device)


def mean_where(errors: Tensor, counted: Tensor) -> Tensor:
    return (errors * counted).sum() / counted.sum().clamp_min(1)


def mean_over_drawn(errors: Tensor, conditioning: Conditioning) -> Tensor:
    if conditioning.fixed is None:
        return errors.mean()
    return mean_where(errors, ~conditioning.fixed[:, None])


@torch.no_grad()
def build_bank(network: Network, source: WindowSource, count: int) -> Bank:
    cells = network.layout.channels * network.length
    count = min(count, max(16, _MOST_CELLS // cells))
    generator = torch.Generator(network.device).manual_seed(0)
    batches = (network.clean(*batch, generator) for batch in source.spread(count, max(1, _BANK_BATCH_CELLS // cells)))
    parts: Any = [(clean.half(), told.context, told.fixed, told.given) for clean, told in batches]
    clean, context, fixed = (torch.cat(column) for column in list(zip(*parts, strict=True))[:3])
    given = None if parts[0][3] is None else torch.cat([part[3] for part in parts])
    return Bank(clean, Conditioning(context, fixed if fixed.any() else None, given), network)


class Bindable(Protocol):
    """A module that gives H(x, σ) on [window, sample, channel, row] for some windows."""

    def bind(self, conditioning: Conditioning) -> Denoiser: ...


class Supply(Protocol):
    """Where clean windows and their noise come from."""

    @property
    def device(self) -> torch.device: ...

    def draw(self, count: int, generator: torch.Generator) -> tuple[Tensor, Conditioning]: ...

    def noise(self, conditioning: Conditioning, generator: torch.Generator) -> Tensor: ...


def train_denoiser(
    block: Bindable, training: Supply, validation: Supply, settings: DenoiserSettings, batch_size: int, run: Run
) -> None:
    """Stage 1."""

    def loss(supply: Supply, generator: torch.Generator) -> Tensor:
        clean, conditioning = supply.draw(batch_size, generator)
        sigma = log_normal_levels(len(clean), settings.log_sigma_mean, settings.log_sigma_std, generator)
        noise = supply.noise(conditioning, generator)
        errors = diffusion.denoising_error(block.bind(conditioning), clean, noise, per_example(sigma, clean))
        return mean_over_drawn(errors, conditioning)

    def validate() -> Tensor:
        generator = torch.Generator(validation.device).manual_seed(0)
        return torch.stack([loss(validation, generator) for _ in range(8)]).mean()

    train("denoiser", cast(nn.Module, block), lambda g, _: loss(training, g), validate, settings, run)


def _hops(
    supply: Supply, count: int, levels: int, generator: torch.Generator
) -> tuple[Conditioning, tuple[Tensor, Tensor, Tensor]]:
    """Noisy windows, each with its level τ and the next one down, γ."""
    clean, conditioning = supply.draw(count, generator)
    tau, gamma = (per_example(level, clean) for level in neighbouring_levels(count, levels, generator))
    return conditioning, (clean + tau * supply.noise(conditioning, generator), tau, gamma)


def train_printed_operator(
    operator: Bindable,
    supply: Supply,
    settings: OperatorSettings,
    batch_size: int,
    run: Run,
    added: Loss | None = None,
    validate: Callable[[], Tensor] | None = None,
) -> None:
    """Stage 2 as printed, with a term `added` if there is one. Without `validate` the last weights are kept."""
    module = cast(nn.Module, operator)
    averaged = copy.deepcopy(module).requires_grad_(False)
    count = batch_size if added is None else max(2, batch_size // 4)

    def loss(generator: torch.Generator, progress: float) -> Tensor:
        more = 0 if added is None else added(generator, progress)
        if isinstance(more, Tensor) and not settings.composition_weight:
            return more
        conditioning, hop = _hops(supply, count, grid_size(progress, settings.levels), generator)
        errors = diffusion.composition_error(
            operator.bind(conditioning), *hop, cast(Bindable, averaged).bind(conditioning)
        )
        return settings.composition_weight * mean_over_drawn(errors, conditioning) + more

    train("operator", module, loss, validate, settings, run, averaged)


def train_operator(
    operator: Bindable, frozen: Bindable, bank: Bank, settings: OperatorSettings, batch_size: int, run: Run
) -> None:
    """Stage 2. `operator` starts as a copy of the stage-1 network `frozen`, or from an earlier operator."""
    if not settings.anchored:
        return train_printed_operator(operator, bank, settings, batch_size, run)
    whole_range, validate = _whole_range_term(operator, frozen, bank, settings.pairs, batch_size, run)

    def loss(generator: torch.Generator, progress: float) -> Tensor:
        conditioning, hop = _hops(bank, max(2, batch_size // 4), grid_size(progress, settings.levels), generator)
        errors = diffusion.anchored_composition_error(operator.bind(conditioning), frozen.bind(conditioning), *hop)
        return mean_over_drawn(errors, conditioning) + whole_range(generator, progress)

    train("operator", cast(nn.Module, operator), loss, validate, settings, run)


def train_by_score(
    operator: Bindable, training: Bank, validation: Bank, settings: OperatorSettings, batch_size: int, run: Run
) -> None:
    """The end of stage 2. A squared error hardly sees the small, quick swings that make a path rough; this does."""
    module = cast(nn.Module, operator)
    before = cast(Bindable, copy.deepcopy(module).requires_grad_(False))

    def loss(bank: Bank, generator: torch.Generator) -> Tensor:
        clean, conditioning = bank.draw(max(2, batch_size // 2), generator)
        if conditioning.fixed is not None:
            clean = clean.masked_fill(conditioning.fixed[:, None], torch.nan)
        noise = torch.cat([bank.noise(conditioning, generator) for _ in range(2)], 1)
        drawn = one_call(operator.bind(conditioning), noise)
        moved = drawn - one_call(before.bind(conditioning), noise)
        # The score is blind to signs, so the mean is held apart: what two independent draws both moved by.
        held = _SCORE_ANCHOR * moved.square().mean() + moved.prod(1).mean()
        return diffusion.variogram_error(drawn[:, :1], drawn[:, 1:], clean) + held

    def validate() -> Tensor:
        generator = torch.Generator(validation.clean.device).manual_seed(0)
        return torch.stack([loss(validation, generator) for _ in range(12)]).mean()

    gentle = replace(settings, learning_rate=_SCORE_RATE * settings.learning_rate)
    train("operator's score", module, lambda g, _: loss(training, g), validate, gentle, run)


def _whole_range_term(
    operator: Bindable, frozen: Bindable, bank: Bank, pairs: int, batch_size: int, run: Run
) -> tuple[Loss, Callable[[], Tensor]]:
    """Solve the frozen denoiser's ODE from stored noise; the first batch of these pairs is kept for validation."""
    generator, cells = run.generator(bank.clean.device, "pairs"), bank.clean[0].numel()
    windows = bank.pick(batch_size + max(4 * batch_size, min(pairs, _MOST_PAIR_CELLS // cells)), generator)
    noise = bank.noise(bank.conditioning.take(windows), generator)
    solutions, step = torch.empty_like(noise), max(1, _SOLVE_CELLS // cells)
    with torch.no_grad():
        for part in (slice(first, first + step) for first in range(0, len(windows), step)):
            solutions[part] = heun(frozen.bind(bank.conditioning.take(windows[part])), noise[part])

    def error(index: Tensor | slice) -> Tensor:
        conditioning = bank.conditioning.take(windows[index])
        errors = diffusion.whole_range_error(operator.bind(conditioning), noise[index], solutions[index])
        return mean_over_drawn(errors, conditioning)

    def loss(generator: torch.Generator, progress: float) -> Tensor:
        return error(torch.randint(batch_size, len(windows), (batch_size,), generator=generator, device=noise.device))

    return loss, lambda: error(slice(batch_size))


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
    needed, step = [], max(1, _CALIBRATION_BATCH_CELLS // bank.clean[0].numel())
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
