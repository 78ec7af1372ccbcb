"""What the compact multi-step models share: a DDPM on the standardised residual of a frozen forecaster."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from ssol.config import LoopSettings, OperatorSettings
from ssol.diffusion import Denoiser, denoising_error, one_call, per_example, precondition
from ssol.errors import DataError
from ssol.nets.windows import Conditioning, Layout, Windows
from ssol.training.loop import Run, train
from ssol.training.rows import Examples, WindowSource
from ssol.training.trainer import Bank, train_operator

CALLS = 20
_VALIDATION_WINDOWS = 64
_BANK_WINDOWS = 1024
_CPU_CHUNK_CELLS = 15_000


class Marginals(NamedTuple):
    """A forecaster's view of some windows. A path is `mean + scale·z`, and the diffusion draws z."""

    mean: Tensor
    """[window, channel, row]"""
    scale: Tensor
    context: Tensor
    """[window, channel, feature]"""

    def residual(self, truth: Tensor) -> Tensor:
        return (truth - self.mean) / self.scale


class PointForecaster(nn.Module):
    """A linear map and an MLP on each channel's instance-normalised history."""

    def __init__(self, layout: Layout, width: int = 128) -> None:
        super().__init__()
        self.linear = nn.Linear(layout.lookback, layout.horizon)
        self.mlp = nn.Sequential(nn.Linear(layout.lookback, width), nn.GELU(), nn.Linear(width, layout.horizon))

    def forward(self, history: Tensor) -> tuple[Tensor, Tensor]:
        """The forecast, and the history as features: [window, channel, lookback + 1]."""
        centre, spread = history.mean(-1, keepdim=True), history.std(-1, keepdim=True, correction=0) + 1e-3
        shape = (history - centre) / spread
        return centre + spread * (self.linear(shape) + self.mlp(shape)), torch.cat((shape, spread.log()), -1)


class LevelNetwork(nn.Module, ABC):
    """A network that predicts DDPM's v, which is what EDM's preconditioning asks of it. It is `Bindable`."""

    levels: Tensor
    frequencies: Tensor

    def __init__(self, levels: Tensor, width: int) -> None:
        super().__init__()
        self.register_buffer("levels", levels)
        self.register_buffer("frequencies", 2.0 ** torch.linspace(-1, 3, 8))
        self.level_embedding = nn.Sequential(nn.Linear(16, width), nn.SiLU(), nn.Linear(width, width))

    def embed(self, c_noise: Tensor) -> Tensor:
        """Stage 2 goes beyond the schedule at both ends; there the network is told the nearest level it knows."""
        angles = c_noise[..., None].clamp(self.levels[0].log() / 4, self.levels[-1].log() / 4) * self.frequencies
        return self.level_embedding(torch.cat((angles.sin(), angles.cos()), -1))

    def bind(self, conditioning: Conditioning) -> Denoiser:
        return precondition(lambda x, c_noise: self(x, self.embed(c_noise), conditioning.context[:, None]))

    @abstractmethod
    def forward(self, x: Tensor, level: Tensor, context: Tensor) -> Tensor:
        """x: [window, sample, channel, row]; level: [window, 1, 1, 1, width]; context: [window, 1, channel, ...]."""


class MultiStep(nn.Module, ABC):
    """`fit` trains the model as published. `fit_one_call` then gives its denoiser the library's stage 2."""

    denoiser_loop: ClassVar[LoopSettings]
    operator_loop: ClassVar[OperatorSettings]
    forecaster_loop = LoopSettings(steps=1500, learning_rate=1e-3)

    def __init__(self, layout: Layout, denoiser: LevelNetwork) -> None:
        super().__init__()
        self.layout, self.point = layout, PointForecaster(layout)
        self.denoiser, self.operator = denoiser, copy.deepcopy(denoiser)

    @abstractmethod
    def marginals(self, windows: Windows) -> Marginals: ...

    @abstractmethod
    def solve(self, denoise: Denoiser, noise: Tensor, generator: torch.Generator) -> Tensor:
        """The model's own sampler, in CALLS calls."""

    @abstractmethod
    def _fit_scale(self, training: WindowSource, validation: WindowSource, run: Run, effort: float) -> None: ...

    def history(self, windows: Windows) -> Tensor:
        return windows.values[..., : self.layout.lookback]

    def fit(self, training: WindowSource, validation: WindowSource, run: Run, effort: float = 1.0) -> None:
        if training.rows.values.isnan().any():
            raise DataError("The reference models need a table without gaps; fill them first.")

        def point_loss(examples: Examples, generator: torch.Generator) -> Tensor:
            return (self.point(self.history(examples.windows))[0] - examples.truth).abs().mean()

        fit_part("point", self.point, point_loss, training, validation, scaled(self.forecaster_loop, effort), run)
        self._fit_scale(training, validation, run, effort)
        loop = scaled(self.denoiser_loop, effort)
        fit_part("denoiser", self.denoiser, self.denoising_loss, training, validation, loop, run)

    def denoising_loss(self, examples: Examples, generator: torch.Generator) -> Tensor:
        with torch.no_grad():
            marginals = self.marginals(examples.windows)
        clean, levels = marginals.residual(examples.truth)[:, None], self.denoiser.levels
        sigma = levels[torch.randint(len(levels), (len(clean),), generator=generator, device=levels.device)]
        noise = torch.randn(clean.shape, generator=generator, device=clean.device)
        denoise = self.denoiser.bind(Conditioning(marginals.context))
        return denoising_error(denoise, clean, noise, per_example(sigma, clean)).mean()

    def fit_one_call(self, training: WindowSource, run: Run, effort: float = 1.0) -> None:
        examples = next(training.spread(_BANK_WINDOWS, _BANK_WINDOWS))
        with torch.no_grad():
            marginals = self.marginals(examples.windows)
        bank = Bank(marginals.residual(examples.truth).half(), Conditioning(marginals.context))
        self.operator.load_state_dict(self.denoiser.state_dict())
        loop = self.operator_loop
        loop = loop.changed({"steps": math.ceil(loop.steps * effort), "pairs": math.ceil(loop.pairs * effort)})
        train_operator(self.operator, self.denoiser, bank, loop, loop.batch_size, run)

    @torch.inference_mode()
    def sample(self, windows: Windows, samples: int, generator: torch.Generator, *, in_one_call: bool) -> Tensor:
        """Standardised paths [window, sample, channel, row], from independent noise and with no calibration."""
        mean, scale, context = self.marginals(windows)
        shape = (len(mean), samples, *mean.shape[1:])
        paths = torch.randn(shape, generator=generator, device=generator.device).to(mean.device)
        at_once = samples if paths.is_cuda else max(1, _CPU_CHUNK_CELLS // mean[0].numel())
        for window in range(len(paths)):
            conditioning = Conditioning(context[window : window + 1])
            denoise = (self.operator if in_one_call else self.denoiser).bind(conditioning)
            for noise in paths[window : window + 1].split(at_once, 1):
                noise.copy_(one_call(denoise, noise) if in_one_call else self.solve(denoise, noise, generator))
        return torch.addcmul(mean[:, None], scale[:, None], paths)


def scaled(loop: LoopSettings, effort: float) -> LoopSettings:
    return loop.changed({"steps": math.ceil(loop.steps * effort)})


def fit_part(
    name: str,
    part: nn.Module,
    loss: Callable[[Examples, torch.Generator], Tensor],
    training: WindowSource,
    validation: WindowSource,
    loop: LoopSettings,
    run: Run,
) -> None:
    held_out = next(validation.spread(_VALIDATION_WINDOWS, _VALIDATION_WINDOWS))

    def validate() -> Tensor:
        return loss(held_out, torch.Generator(held_out.truth.device).manual_seed(0))

    train(name, part, lambda g, _: loss(training.draw(loop.batch_size, g), g), validate, loop, run)
