"""The paper's two stages, for any network that can be bound to a conditioning as a denoiser."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, cast

import torch
from torch import Tensor, nn

from ssol.config import DenoiserSettings, OperatorSettings
from ssol.diffusion import losses
from ssol.diffusion.levels import grid_size, log_normal_levels, neighbouring_levels, per_example
from ssol.diffusion.preconditioning import Denoiser
from ssol.diffusion.samplers import heun, one_call
from ssol.nets.conditioning import Conditioning
from ssol.training.bank import Bank, mean_over_drawn
from ssol.training.loop import Loss, Run, train

_MOST_PAIR_CELLS = 8_000_000
_SOLVE_CELLS = 150_000
_SCORE_RATE, _SCORE_ANCHOR = 0.4, 0.005


class Bindable(Protocol):
    """A module that gives H(x, σ) on [window, sample, channel, row] for some windows."""

    def bind(self, conditioning: Conditioning) -> Denoiser: ...


def train_denoiser(
    block: Bindable, training: Bank, validation: Bank, settings: DenoiserSettings, batch_size: int, run: Run
) -> None:
    """Stage 1."""

    def loss(bank: Bank, index: Tensor, generator: torch.Generator) -> Tensor:
        clean, conditioning = bank.take(index)
        sigma = log_normal_levels(len(clean), settings.log_sigma_mean, settings.log_sigma_std, generator)
        noise = bank.noise(conditioning, generator)
        errors = losses.denoising_error(block.bind(conditioning), clean, noise, per_example(sigma, clean))
        return mean_over_drawn(errors, conditioning)

    def validate() -> Tensor:
        generator = torch.Generator(validation.clean.device).manual_seed(0)
        return torch.stack(
            [loss(validation, validation.pick(batch_size, generator), generator) for _ in range(8)]
        ).mean()

    module = cast(nn.Module, block)
    train("denoiser", module, lambda g, _: loss(training, training.pick(batch_size, g), g), validate, settings, run)


def train_operator(
    operator: Bindable, frozen: Bindable, bank: Bank, settings: OperatorSettings, batch_size: int, run: Run
) -> None:
    """Stage 2. `operator` starts as a copy of the stage-1 network `frozen`, or from an earlier operator."""
    module = cast(nn.Module, operator)
    averaged = None if settings.anchored else copy.deepcopy(module).requires_grad_(False)

    def composition(generator: torch.Generator, progress: float) -> Tensor:
        count = max(2, batch_size // 4) if settings.anchored else batch_size
        clean, conditioning = bank.take(bank.pick(count, generator))
        levels = neighbouring_levels(count, grid_size(progress, settings.levels), generator)
        tau, gamma = (per_example(level, clean) for level in levels)
        noisy, denoise = clean + tau * bank.noise(conditioning, generator), operator.bind(conditioning)
        if settings.anchored:
            errors = losses.anchored_composition_error(denoise, frozen.bind(conditioning), noisy, tau, gamma)
        else:
            errors = losses.composition_error(denoise, noisy, tau, gamma, cast(Bindable, averaged).bind(conditioning))
        return mean_over_drawn(errors, conditioning)

    if not settings.anchored:
        # The printed loss is least for a constant operator, so it cannot say when to stop.
        train("operator", module, composition, None, settings, run, averaged)
        return
    whole_range, validate = _whole_range_term(operator, frozen, bank, settings.pairs, batch_size, run)
    train("operator", module, lambda g, done: composition(g, done) + whole_range(g, done), validate, settings, run)


def train_by_score(
    operator: Bindable, training: Bank, validation: Bank, settings: OperatorSettings, batch_size: int, run: Run
) -> None:
    """The end of stage 2. A squared error hardly sees the small, quick swings that make a path rough; this does."""
    module = cast(nn.Module, operator)
    before = cast(Bindable, copy.deepcopy(module).requires_grad_(False))

    def loss(bank: Bank, generator: torch.Generator) -> Tensor:
        clean, conditioning = bank.take(bank.pick(max(2, batch_size // 2), generator))
        if conditioning.fixed is not None:
            clean = clean.masked_fill(conditioning.fixed[:, None], torch.nan)
        noise = torch.cat([bank.noise(conditioning, generator) for _ in range(2)], 1)
        drawn = one_call(operator.bind(conditioning), noise)
        moved = drawn - one_call(before.bind(conditioning), noise)
        # The score is blind to signs, so the mean is held apart: what two independent draws both moved by.
        held = _SCORE_ANCHOR * moved.square().mean() + moved.prod(1).mean()
        return losses.variogram_error(drawn[:, :1], drawn[:, 1:], clean) + held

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
        errors = losses.whole_range_error(operator.bind(conditioning), noise[index], solutions[index])
        return mean_over_drawn(errors, conditioning)

    def loss(generator: torch.Generator, progress: float) -> Tensor:
        return error(torch.randint(batch_size, len(windows), (batch_size,), generator=generator, device=noise.device))

    return loss, lambda: error(slice(batch_size))
