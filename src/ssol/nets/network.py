"""A whole model on tensors: conditioner, stage-1 denoiser, one-call operator and calibration."""

import copy
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn

from ssol.config import Layout, Settings, check_choice
from ssol.diffusion.levels import SIGMA_MAX
from ssol.diffusion.samplers import heun, mirrored, one_call
from ssol.nets import standardising
from ssol.nets.conditioners.base import Conditioner
from ssol.nets.conditioners.blend import Blend
from ssol.nets.conditioners.forecasting import ForecastConditioner
from ssol.nets.conditioners.imputing import GapConditioner
from ssol.nets.conditioners.related import RelatedConditioner
from ssol.nets.conditioning import CACHED_CELLS, Conditioning, Windows, to_values
from ssol.nets.denoisers.bands import BandBlock
from ssol.nets.denoisers.block import Block, FrequencyAwareBlock
from ssol.nets.denoisers.colouring import DOUBTS, RESPONSES, colour
from ssol.nets.denoisers.folded import FoldedOperator, weights_version
from ssol.nets.denoisers.ties import ChannelTies, ItemTies

SAMPLERS = ("operator", "denoiser", "heun", "copula")
ARCHITECTURES = {"prior": 1, "table": 1, "gaps": 1, "related": 1, "block": 1, "bands": 1}
"""The parts that a network can have. A part's version rises with any change to what it computes from its weights."""
_CUDA_CHUNK_CELLS = 32_000_000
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


def usual_parts(layout: Layout, settings: Settings) -> tuple[str, ...]:
    if layout.pretrained:
        return ("prior", "table", "block") if layout.table_lookback else ("prior", "block")
    if not settings.conditioned:
        return ("bands",)
    return ("table", "block") if layout.horizon else ("related", "gaps", "block")


def first_parts(layout: Layout, settings: Settings) -> tuple[str, ...]:
    """Those of format 1, which did not name them."""
    return ("table" if layout.horizon else "gaps", "block") if settings.conditioned else ("block",)


def _conditioner(layout: Layout, settings: Settings, parts: Collection[str]) -> Conditioner | None:
    kinds: dict[str, Callable[[Layout, Settings], Conditioner]]
    kinds = {"prior": Blend, "table": ForecastConditioner, "related": RelatedConditioner, "gaps": GapConditioner}
    return next((kind(layout, settings) for name, kind in kinds.items() if name in parts), None)


class Network(nn.Module):
    """With a conditioner the blocks draw normal scores of the target rows; without one, the whole window's values.

    With the prior, noise is coloured before it enters them. Silent blocks pass it on, and so can be left out.
    """

    widening: Tensor
    """[channel, 1]: calibration's factor on the scores."""

    def __init__(self, layout: Layout, settings: Settings, seed: int = 0, parts: Collection[str] = ()) -> None:
        super().__init__()
        self.layout, self.settings, self.parts = layout, settings, tuple(parts or usual_parts(layout, settings))
        with seeded_weights(seed):
            self.conditioner = _conditioner(layout, settings, self.parts)
        self.length = layout.targets if self.conditioner else layout.window
        if self.has_blocks:
            with seeded_weights(seed + 1):
                self.denoiser = self._block()
            self.operator = copy.deepcopy(self.denoiser)
            self.operator.transports = settings.conditioned and settings.operator.anchored
        self.channel_ties = ChannelTies(layout.channels) if "prior" in self.parts else None
        self.item_ties = ItemTies(layout.items) if layout.items else None
        self.register_buffer("widening", torch.ones(layout.channels, 1))
        self._folded: FoldedOperator | None = None

    @property
    def has_blocks(self) -> bool:
        return "block" in self.parts or "bands" in self.parts

    def _block(self) -> Block:
        shape = self.settings.denoiser, self.layout.channels, self.length
        if "bands" in self.parts:
            return BandBlock(*shape, standardising.CONTEXT)
        return FrequencyAwareBlock(*shape, self.conditioner.context if self.conditioner else 1, "gaps" in self.parts)

    def copied(self, layout: Layout) -> "Network":
        """For a layout that differs in its items alone, whose ties are then to be measured again."""
        twin = copy.deepcopy(self)
        twin.layout, twin.item_ties = layout, ItemTies(layout.items) if layout.items else None
        return twin

    @property
    def device(self) -> torch.device:
        return self.widening.device

    @property
    def items_move_together(self) -> bool:
        """Whether items share part of their noise. If not, the bands of totals over items are too narrow."""
        return self.item_ties is not None

    @property
    def noise_rows(self) -> int:
        return self.length + DOUBTS * ("prior" in self.parts)

    def coloured(self, conditioning: Conditioning, noise: Tensor) -> Tensor:
        """White noise as the blocks take it: of unit size, and with the prior, with each series' kind of dependence."""
        if self.channel_ties is None:
            return noise
        return colour(self.channel_ties(noise), conditioning.context[..., :RESPONSES], self.layout.periods)

    def condition(self, windows: Windows) -> tuple[Tensor | None, Conditioning]:
        """Each target cell's quantiles, by which draws become values, and what the blocks are told."""
        if self.conditioner is not None:
            return self.conditioner(windows)
        if "bands" in self.parts:
            return standardising.standardise(windows, self.layout)
        seen = ~windows.values.isnan()
        return None, Conditioning(seen.float().mean(-1, keepdim=True), seen, windows.values.nan_to_num(0.0))

    def noise(self, windows: int, samples: int, generator: torch.Generator, rows: int | None = None) -> Tensor:
        """[window, draw, channel, row]"""
        shape = (windows, *self.noise_shape(samples, rows))
        return torch.randn(shape, generator=generator, device=generator.device).to(self.device)

    def noise_shape(self, samples: int, rows: int | None = None) -> tuple[int, int, int]:
        """One draw for each antithetic pair, or for each sample."""
        return (
            (samples + 1) // 2 if self.settings.antithetic else samples,
            self.layout.channels,
            rows or self.noise_rows,
        )

    def _unfolded(self, conditioning: Conditioning, noise: Tensor, sampler: Sampler = ONE_CALL) -> Tensor:
        block = self.operator if sampler.method == "operator" else self.denoiser
        solve = heun if sampler.method == "heun" else one_call
        scores = _in_chunks(
            lambda given, part: solve(block.bind(given), part, sampler.sigma_max), conditioning, noise, 1
        )
        return scores[..., -self.layout.targets :] * (self.widening if sampler.calibrated else 1)

    def scores(self, conditioning: Conditioning, noise: Tensor, samples: int, sampler: Sampler = ONE_CALL) -> Tensor:
        """The blocks' draws for the target rows: [window, sample, channel, row]."""
        noise = self.coloured(conditioning, noise)
        if not self.has_blocks or sampler.method == "copula":
            noise = noise * self.widening if sampler.calibrated else noise
            return mirrored(noise)[:, :samples] if self.settings.antithetic else noise
        if not self.settings.antithetic:
            return self._unfolded(conditioning, noise, sampler)
        if self.conditioner is None or (sampler.method, sampler.sigma_max) != ("operator", SIGMA_MAX):
            return self._unfolded(conditioning, mirrored(noise)[:, :samples], sampler)
        operator = cast(FrequencyAwareBlock, self.operator)
        if self._folded is None or self._folded.version != weights_version(operator):
            self._folded = FoldedOperator(operator)
        scores = _in_chunks(self._folded, conditioning, noise, 2)[:, :samples]
        return scores.mul_(self.widening) if sampler.calibrated else scores

    @torch.inference_mode()
    def sample(
        self,
        windows: Windows,
        noise: Iterable[Tensor],
        samples: int,
        sampler: Sampler = ONE_CALL,
        rows: slice = slice(None),
    ) -> Tensor:
        """Standardised paths [window, sample, channel, row]. Only hidden cells mean anything, and no bound holds yet.

        `noise` comes in runs of samples, so that many paths never need all of theirs at once.
        """
        knots, conditioning = self.condition(windows)
        scores = [self.scores(conditioning, run, samples, sampler)[..., rows] for run in noise]
        return to_values(None if knots is None else knots[..., rows], _joined(scores, 1)[:, :samples])


def _in_chunks(
    call: Callable[[Conditioning, Tensor], Tensor], conditioning: Conditioning, noise: Tensor, growth: int
) -> Tensor:
    """`call` gives `growth` samples for each of the noise's."""
    cells = (_CUDA_CHUNK_CELLS if noise.is_cuda else CACHED_CELLS) // growth
    if noise.numel() <= cells:
        return call(conditioning, noise)
    step, samples = max(1, cells // noise[0].numel()), max(4, cells // noise[0, 0].numel())
    batches = (slice(first, first + step) for first in range(0, len(noise), step))
    parts = [[call(conditioning.take(batch), part) for part in noise[batch].split(samples, 1)] for batch in batches]
    return _joined([_joined(part, 1) for part in parts], 0)


def _joined(parts: list[Tensor], dim: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim)
