"""The paper's two stages, for any network that can be bound to a conditioning as a denoiser, and their training set."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, cast

import torch
from torch import Tensor, nn

from ssol import diffusion
from ssol.config import DenoiserSettings, OperatorSettings
from ssol.diffusion import Denoiser, grid_size, heun, log_normal_levels, neighbouring_levels, one_call, per_example
from ssol.nets.network import TRAINING_LIMIT, Network
from ssol.nets.windows import Conditioning
from ssol.training.loop import Loss, Run, train
from ssol.training.rows import WindowSource

_MOST_CELLS = 48_000_000
_BATCH_CELLS = 100_000
_MOST_PAIR_CELLS = 8_000_000
_SOLVE_CELLS = 150_000
_SCORE_RATE, _SCORE_ANCHOR = 0.4, 0.005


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
    batches = (network.clean(*batch, generator) for batch in source.spread(count, max(1, _BATCH_CELLS // cells)))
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
