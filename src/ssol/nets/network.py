"""What every model is on tensors: a stage-1 denoiser, a one-call operator, and the way from noise to paths."""

import copy
import itertools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn

from ssol.config import Settings, check_choice
from ssol.devices import in_threads, team, together
from ssol.diffusion import SIGMA_MAX, heun, mirrored, one_call
from ssol.nets.block import Block, FoldedOperator, FrequencyAwareBlock, weights_version
from ssol.nets.quantiles import CACHED_CELLS, to_scores, to_values
from ssol.nets.windows import Conditioning, Layout, Windows

SAMPLERS = ("operator", "denoiser", "heun", "copula")
_CUDA_CHUNK_CELLS = 32_000_000
_SCORE_LIMIT = 30.0
TRAINING_LIMIT = 4.5
"""Calibration needs to know how far out a score was; the diffusion should not chase it beyond this."""
_GLOBAL_GENERATOR = threading.Lock()


@contextmanager
def seeded_weights(seed: int) -> Iterator[None]:
    """Layers start from torch's global generator. Borrow it, and leave it as the caller had it."""
    with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@dataclass(frozen=True)
class Sampler:
    """How paths are drawn. The default is the product; the rest serve comparisons and ablations."""

    method: str = "operator"
    """`operator`: one call after stage 2. `denoiser`: one call without it. `heun`: stage 1's denoiser, 20 calls.
    `copula`: the shipped operator alone, which is Gaussian."""
    calibrated: bool = True
    sigma_max: float = SIGMA_MAX

    def __post_init__(self) -> None:
        check_choice("sampler", self.method, SAMPLERS)


ONE_CALL = Sampler()


class Network(nn.Module, ABC):
    """A subclass says what its blocks draw, and how that becomes values."""

    parts: tuple[str, ...]
    """Their names are stored, and tell a loader which network to build."""
    length: int
    """The rows that the blocks draw."""
    widening: Tensor
    """[channel, 1]: calibration's factor on the scores."""
    items_move_together = False
    """Whether items share part of their noise. If not, the bands of totals over items are too narrow."""

    def __init__(self, layout: Layout, settings: Settings, length: int) -> None:
        super().__init__()
        self.layout, self.settings, self.length, self.noise_rows = layout, settings, length, length
        self.register_buffer("widening", torch.ones(layout.channels, 1))

    def _add_blocks(self, build: Callable[[], Block], seed: int, transports: bool = False) -> None:
        with seeded_weights(seed + 1):
            self.denoiser = build()
        self.operator = copy.deepcopy(self.denoiser)
        self.operator.transports = transports

    @property
    def device(self) -> torch.device:
        return self.widening.device

    def serve(self, layout: Any) -> None:
        """Take the layout of a later table, to go on training there."""

    @abstractmethod
    def condition(self, windows: Windows) -> tuple[Tensor, Conditioning]:
        """Quantiles [window, knot, channel, row], by which draws become values, and what the blocks are told."""

    @abstractmethod
    def clean(self, windows: Windows, truth: Tensor, generator: torch.Generator) -> tuple[Tensor, Conditioning]:
        """The truth [window, channel, row] as the blocks would draw it."""

    @abstractmethod
    def quantiles(self, windows: Windows, noise: Iterable[Tensor], samples: int) -> Tensor:
        """Each cell's quantiles [window, knot, channel, row]. The noise is read only if they take paths to find."""

    def for_rare_values(self) -> "Network":
        """As it should judge values that are far rarer than any in its training rows."""
        return self

    def findings(self, channels: Sequence[str]) -> list[str]:
        """What it has chosen on its table, in words."""
        return []

    def shared_among(self, noise: Tensor, items: Sequence[int], seeds: Sequence[tuple[int, int]]) -> Tensor:
        """The noise of some items, with the part that those of one seed have in common."""
        return noise

    def coloured(self, conditioning: Conditioning, noise: Tensor) -> Tensor:
        """White noise as the blocks take it, of unit size."""
        return noise

    def noise(self, windows: int, samples: int, generator: torch.Generator, rows: int | None = None) -> Tensor:
        """[window, draw, channel, row]"""
        shape = (windows, *self.noise_shape(samples, rows))
        return torch.randn(shape, generator=generator, device=generator.device).to(self.device)

    def noise_shape(self, samples: int, rows: int | None = None) -> tuple[int, int, int]:
        """One draw for each antithetic pair, or for each sample."""
        draws = (samples + 1) // 2 if self.settings.antithetic else samples
        return draws, self.layout.channels, rows or self.noise_rows

    def scores(self, conditioning: Conditioning, noise: Tensor, samples: int, sampler: Sampler = ONE_CALL) -> Tensor:
        """The blocks' draws for the target rows: [window, sample, channel, row]."""
        scores = self._draw(conditioning, self.coloured(conditioning, noise), samples, sampler)
        return scores.mul_(self.widening) if sampler.calibrated else scores

    def _draw(self, conditioning: Conditioning, noise: Tensor, samples: int, sampler: Sampler) -> Tensor:
        noise = mirrored(noise)[:, :samples] if self.settings.antithetic else noise
        if sampler.method != "copula":
            block = self.operator if sampler.method == "operator" else self.denoiser
            solve = partial(heun if sampler.method == "heun" else one_call, sigma_max=sampler.sigma_max)
            noise = _in_chunks(lambda given, part: solve(block.bind(given), part), conditioning, noise, 1)
        return noise[..., -self.layout.targets :]

    @torch.inference_mode()
    def sample(
        self,
        windows: Windows,
        noise: Iterable[Tensor],
        samples: int,
        sampler: Sampler = ONE_CALL,
        rows: slice = slice(None),
        blended: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensor:
        """Standardised paths [window, sample, channel, row]. Only hidden cells mean anything, and no bound holds yet.

        `noise` comes in runs of samples. `blended` gives the quantiles to draw from, for the network's own.
        """
        with team():
            # The noise does not depend on the windows, so another thread may draw it meanwhile.
            jobs = partial(self.condition, windows), lambda: _joined(list(noise), 1)
            (knots, conditioning), white = together(windows.values, *jobs)
            knots = blended(knots) if blended else knots
            scores = self.scores(conditioning, white, samples, sampler)
            return self._finished(lambda rows: to_values(knots[..., rows], scores[..., rows]), rows, windows, knots)

    def _finished(self, paths: Callable[[slice], Tensor], rows: slice, windows: Windows, knots: Tensor) -> Tensor:
        return paths(rows)


class ConditionedNetwork(Network):
    """A conditioner gives each hidden cell's distribution, once a window. The blocks draw normal scores under those."""

    is_symmetric = False
    """Whether the operator's antithetic pairs are exact opposites."""

    def __init__(self, layout: Layout, settings: Settings, seed: int, conditioner: Callable[[], nn.Module]) -> None:
        super().__init__(layout, settings, layout.targets)
        with seeded_weights(seed):
            self.conditioner = conditioner()
        self._folded: FoldedOperator | None = None

    def _add_score_blocks(self, context: int, seed: int, gaps: bool = False) -> None:
        shape = self.settings.denoiser, self.layout.channels, self.length
        self._add_blocks(lambda: FrequencyAwareBlock(*shape, context, gaps), seed, self.settings.operator.anchored)

    def condition(self, windows: Windows) -> tuple[Tensor, Conditioning]:
        return self.conditioner(windows)

    def quantiles(self, windows: Windows, noise: Iterable[Tensor], samples: int) -> Tensor:
        return self.condition(windows)[0]

    def clean(self, windows: Windows, truth: Tensor, generator: torch.Generator) -> tuple[Tensor, Conditioning]:
        knots, conditioning = self.condition(windows)
        clean = to_scores(knots, truth.clamp(windows.floor, windows.ceiling)).clamp(-_SCORE_LIMIT, _SCORE_LIMIT)
        # A value on a bound could have had any score beyond the bound's.
        share = torch.rand(truth.shape, generator=generator, device=truth.device).clamp_min(1e-4)
        for on_bound, sign in ((truth <= windows.floor, 1), (truth >= windows.ceiling, -1)):
            if on_bound.any():
                beyond = sign * torch.special.ndtri(share * torch.special.ndtr(sign * clean))
                clean = torch.where(on_bound, beyond.clamp(-TRAINING_LIMIT, TRAINING_LIMIT), clean)
        if windows.grain is not None and windows.grain.any():
            clean = torch.where(windows.grain > 0, _scores_of_counts(knots, windows, truth, share), clean)
        return without_unknowns(clean, conditioning)

    def _draw(self, conditioning: Conditioning, noise: Tensor, samples: int, sampler: Sampler) -> Tensor:
        if not self.settings.antithetic or sampler.method != "operator":
            return super()._draw(conditioning, noise, samples, sampler)
        operator, folded = cast(FrequencyAwareBlock, self.operator), self._folded
        if folded is None or folded.version != (weights_version(operator), sampler.sigma_max):
            self._folded = folded = FoldedOperator(operator, sampler.sigma_max)
        return _in_chunks(partial(folded, is_symmetric=self.is_symmetric), conditioning, noise, 2)[:, :samples]


def without_unknowns(clean: Tensor, conditioning: Conditioning) -> tuple[Tensor, Conditioning]:
    """A cell with no truth is fixed like an observed one: it is neither drawn nor scored."""
    fixed = clean.isnan() if conditioning.fixed is None else clean.isnan() | conditioning.fixed
    return clean.masked_fill(fixed, 0), replace(conditioning, fixed=fixed)


def _scores_of_counts(knots: Tensor, windows: Windows, truth: Tensor, share: Tensor) -> Tensor:
    """A count could have had any of the scores whose draws round to it; this is the one at `share` of their chance."""
    assert windows.grain is not None
    low, high = (to_scores(knots, truth + side * windows.grain) for side in (-0.5, 0.5))
    low = low.masked_fill(truth <= windows.floor, -torch.inf)
    high = high.masked_fill(truth >= windows.ceiling, torch.inf)
    chance = torch.special.ndtr(low).lerp(torch.special.ndtr(high), share)
    return torch.special.ndtri(chance).clamp(low, high).clamp(-_SCORE_LIMIT, _SCORE_LIMIT)


def _in_chunks(
    call: Callable[[Conditioning, Tensor], Tensor], conditioning: Conditioning, noise: Tensor, growth: int
) -> Tensor:
    """`call` gives `growth` samples for each of the noise's."""
    cells = (_CUDA_CHUNK_CELLS if noise.is_cuda else CACHED_CELLS) // growth
    if noise.numel() <= cells:
        return call(conditioning, noise)
    step, samples = max(1, cells // noise[0].numel()), max(4, cells // noise[0, 0].numel())
    drawn = noise.new_empty(len(noise), noise.shape[2], growth * noise.shape[1], noise.shape[3]).transpose(1, 2)

    def draw(chunk: tuple[int, int]) -> None:
        batch, first = slice(chunk[0], chunk[0] + step), chunk[1]
        part = call(conditioning.take(batch), noise[batch, first : first + samples])
        drawn[batch, growth * first : growth * (first + samples)] = part

    chunks = list(itertools.product(range(0, len(noise), step), range(0, noise.shape[1], samples)))
    in_threads(draw, chunks) if noise.is_cpu else list(map(draw, chunks))
    return drawn


def _joined(parts: list[Tensor], dim: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim)
