"""A compact NsDiff (Ye et al. 2025): a learned mean f and variance g, and a DDPM on (y − f)/√g."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu, softplus

from pipeline.references.ddpm import ancestral, ddpm_levels
from pipeline.references.multistep import CALLS, LevelNetwork, Marginals, MultiStep, fit_part, scaled
from ssol.config import LoopSettings, OperatorSettings
from ssol.diffusion import Denoiser
from ssol.nets.windows import Layout, Windows
from ssol.training.loop import Run
from ssol.training.rows import Examples, WindowSource

_WIDTH = 64


class RowDenoiser(LevelNetwork):
    """An MLP over the channels of each row alone, so its paths have no dependence across time."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(ddpm_levels(CALLS, 1e-4, 0.5), _WIDTH)
        self.entry, self.context = nn.Linear(layout.channels, _WIDTH), nn.Linear(2 * layout.channels, _WIDTH)
        self.hidden = nn.ModuleList(nn.Linear(_WIDTH, _WIDTH) for _ in range(2))
        self.gains, self.exit = nn.Linear(_WIDTH, 2 * _WIDTH), nn.Linear(_WIDTH, layout.channels)
        for weight in (*self.gains.parameters(), *self.exit.parameters()):
            nn.init.zeros_(weight)

    def forward(self, x: Tensor, level: Tensor, context: Tensor) -> Tensor:
        level, told = level[:, :, 0], torch.cat(context.chunk(2, -1), -2)
        rows = self.entry(x.mT) + (self.context(told.mT) + level)
        for layer, gain in zip(self.hidden, self.gains(level).chunk(2, -1), strict=True):
            rows = torch.addcmul(rows, 1 + gain, layer(silu(rows)))
        return self.exit(rows).mT


class NsDiff(MultiStep):
    denoiser_loop = LoopSettings(steps=2000, batch_size=16, learning_rate=3e-3)
    operator_loop = OperatorSettings(steps=800, batch_size=16, pairs=1500)

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout, RowDenoiser(layout))
        self.spread = nn.Sequential(
            nn.Linear(layout.lookback + 1, _WIDTH), nn.GELU(), nn.Linear(_WIDTH, 2 * layout.horizon)
        )

    def marginals(self, windows: Windows) -> Marginals:
        with torch.no_grad():
            mean, features = self.point(self.history(windows))
        # The second term keeps a flat history from promising a flat future.
        relative, absolute = softplus(self.spread(features)).chunk(2, -1)
        scale = features[..., -1:].exp() * relative + absolute + 1e-2
        return Marginals(mean, scale, torch.cat((mean, scale.log()), -1))

    def solve(self, denoise: Denoiser, noise: Tensor, generator: torch.Generator) -> Tensor:
        return ancestral(denoise, noise, self.denoiser.levels, generator)

    def _fit_scale(self, training: WindowSource, validation: WindowSource, run: Run, effort: float) -> None:
        def normal_loss(examples: Examples, generator: torch.Generator) -> Tensor:
            marginals = self.marginals(examples.windows)
            return (marginals.scale.log() + marginals.residual(examples.truth).square() / 2).mean()

        fit_part("variance", self.spread, normal_loss, training, validation, scaled(self.forecaster_loop, effort), run)
