"""A whole model on tensors: conditioner, stage-1 denoiser, one-call operator and calibration."""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ssol.config import Layout, Settings, check_choice
from ssol.diffusion.levels import SIGMA_MAX
from ssol.diffusion.samplers import draw_noise, heun, mirrored, one_call
from ssol.nets.conditioners.base import Conditioner
from ssol.nets.conditioners.forecasting import ForecastConditioner
from ssol.nets.conditioners.imputing import GapConditioner
from ssol.nets.conditioning import CACHED_CELLS, Conditioning, Windows, to_values
from ssol.nets.denoisers.block import FrequencyAwareBlock
from ssol.nets.denoisers.folded import FoldedOperator, weights_version

SAMPLERS = ("operator", "denoiser", "heun")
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
    """`operator`: one call after stage 2. `denoiser`: one call without it. `heun`: stage 1's denoiser, 20 calls."""
    calibrated: bool = True
    sigma_max: float = SIGMA_MAX

    def __post_init__(self) -> None:
        check_choice("sampler", self.method, SAMPLERS)


ONE_CALL = Sampler()


class Network(nn.Module):
    """With a conditioner the blocks draw normal scores of the target rows; without one, the whole window's values."""

    conditioner: Conditioner | None
    widening: Tensor
    """[channel, 1]: calibration's factor on the scores."""

    def __init__(self, layout: Layout, settings: Settings, seed: int = 0) -> None:
        super().__init__()
        self.layout, self.settings = layout, settings
        self.length = layout.targets if settings.conditioned else layout.window
        forecasts = settings.conditioned and layout.task == "forecast"
        with seeded_weights(seed):
            kind = ForecastConditioner if forecasts else GapConditioner
            self.conditioner = kind(layout, settings) if settings.conditioned else None
        with seeded_weights(seed + 1):
            context = 3 + 2 * len(layout.clock_cycles) if forecasts else 1
            gaps = settings.conditioned and not forecasts
            self.denoiser = FrequencyAwareBlock(settings.denoiser, layout.channels, self.length, context, gaps)
        self.operator = copy.deepcopy(self.denoiser)
        self.operator.transports = settings.conditioned and settings.operator.anchored
        self.register_buffer("widening", torch.ones(layout.channels, 1))
        self._folded: FoldedOperator | None = None

    @property
    def device(self) -> torch.device:
        return self.widening.device

    def condition(self, windows: Windows) -> tuple[Tensor | None, Conditioning]:
        """Each target cell's quantiles, if there is a conditioner, and what the blocks are told."""
        if self.conditioner is not None:
            return self.conditioner(windows)
        seen = ~windows.values.isnan()
        return None, Conditioning(seen.float().mean(-1, keepdim=True), seen, windows.values.nan_to_num(0.0))

    def noise(self, windows: int, samples: int, generator: torch.Generator) -> Tensor:
        shape = (windows, samples, self.layout.channels, self.length)
        return draw_noise(shape, generator, antithetic=self.settings.antithetic).to(self.device)

    def free_noise(self, windows: int, samples: int, generator: torch.Generator, rows: int | None = None) -> Tensor:
        """The independent draws behind `noise`: one for each antithetic pair."""
        count = (samples + 1) // 2 if self.settings.antithetic else samples
        shape = (windows, count, self.layout.channels, rows or self.length)
        return draw_noise(shape, generator, antithetic=False).to(self.device)

    def scores(self, conditioning: Conditioning, noise: Tensor, sampler: Sampler = ONE_CALL) -> Tensor:
        """The blocks' draws for the target rows: [window, sample, channel, row]."""
        block = self.operator if sampler.method == "operator" else self.denoiser
        solve = heun if sampler.method == "heun" else one_call
        scores = _in_chunks(
            lambda given, part: solve(block.bind(given), part, sampler.sigma_max), conditioning, noise, 1
        )
        return scores[..., -self.layout.targets :] * (self.widening if sampler.calibrated else 1)

    def draw(self, conditioning: Conditioning, free_noise: Tensor, samples: int, sampler: Sampler = ONE_CALL) -> Tensor:
        """The same as `scores`, from `free_noise`, and for the default recipe's one call in less than half the time."""
        if not self.settings.antithetic:
            return self.scores(conditioning, free_noise, sampler)
        if self.conditioner is None or (sampler.method, sampler.sigma_max) != ("operator", SIGMA_MAX):
            return self.scores(conditioning, mirrored(free_noise)[:, :samples], sampler)
        if self._folded is None or self._folded.version != weights_version(self.operator):
            self._folded = FoldedOperator(self.operator)
        scores = _in_chunks(self._folded, conditioning, free_noise, 2)[:, :samples]
        return scores.mul_(self.widening) if sampler.calibrated else scores

    @torch.inference_mode()
    def sample(self, windows: Windows, noise: Tensor, sampler: Sampler = ONE_CALL) -> Tensor:
        """Standardised paths [window, sample, channel, row] within their bounds. Only hidden cells mean anything."""
        knots, conditioning = self.condition(windows)
        return _bounded(to_values(knots, self.scores(conditioning, noise, sampler)), windows)

    @torch.inference_mode()
    def paths(self, windows: Windows, free_noise: Tensor, samples: int, sampler: Sampler = ONE_CALL) -> Tensor:
        """The same as `sample`, by way of `draw`."""
        knots, conditioning = self.condition(windows)
        return _bounded(to_values(knots, self.draw(conditioning, free_noise, samples, sampler)), windows)


def _bounded(paths: Tensor, windows: Windows) -> Tensor:
    return paths.clamp_(windows.floor[:, None], windows.ceiling[:, None])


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
