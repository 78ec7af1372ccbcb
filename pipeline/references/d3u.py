"""A compact D3U (Li et al. 2025): a patch transformer diffuses the residual of a frozen point forecaster."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import fold, layer_norm, pad, scaled_dot_product_attention, silu

from pipeline.references.ddpm import ddpm_levels, dpm_solver
from pipeline.references.multistep import CALLS, LevelNetwork, Marginals, MultiStep
from ssol.config import LoopSettings, OperatorSettings
from ssol.diffusion import Denoiser
from ssol.nets.windows import Layout, Windows
from ssol.training.loop import Run
from ssol.training.rows import WindowSource

_PATCH, _STRIDE, _WIDTH, _HEADS = 16, 8, 128, 4


def to_patches(x: Tensor) -> Tensor:
    """[series, row] as [series, patch, 16], padded so that every row lies in exactly two patches."""
    return pad(x, (_STRIDE, _STRIDE + -x.shape[-1] % _STRIDE)).unfold(-1, _PATCH, _STRIDE)


def from_patches(patches: Tensor, rows: int) -> Tensor:
    """Each row as the mean of its two patches."""
    length = (patches.shape[1] + 1) * _STRIDE
    total = fold(patches.transpose(1, 2), (1, length), (1, _PATCH), stride=(1, _STRIDE))
    return total[:, 0, 0, _STRIDE : _STRIDE + rows] / 2


class PatchDenoiser(LevelNetwork):
    """One transformer block over each channel's patches, told the level and the history by adaptive layer norms."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(ddpm_levels(100, 1e-4, 0.1), _WIDTH)
        self.position = nn.Parameter(0.02 * torch.randn(math.ceil(layout.horizon / _STRIDE) + 1, _WIDTH))
        self.entry, self.exit = nn.Linear(_PATCH, _WIDTH), nn.Linear(_WIDTH, _PATCH)
        self.context, self.modulation = nn.Linear(layout.lookback + 1, _WIDTH), nn.Linear(_WIDTH, 7 * _WIDTH)
        self.query_key_value, self.attended = nn.Linear(_WIDTH, 3 * _WIDTH), nn.Linear(_WIDTH, _WIDTH)
        self.mlp = nn.Sequential(nn.Linear(_WIDTH, _WIDTH), nn.GELU(), nn.Linear(_WIDTH, _WIDTH))
        for weight in (*self.modulation.parameters(), *self.exit.parameters()):
            nn.init.zeros_(weight)

    def forward(self, x: Tensor, level: Tensor, context: Tensor) -> Tensor:
        modulation = self.modulation(silu(level + self.context(context)[..., None, :])).chunk(7, -1)
        tokens = (self.entry(to_patches(x.flatten(0, 2))) + self.position).unflatten(0, x.shape[:3])
        for layer, (shift, scale, gate) in ((self._attend, modulation[:3]), (self.mlp, modulation[3:6])):
            tokens = torch.addcmul(tokens, gate, layer(torch.addcmul(shift, 1 + scale, layer_norm(tokens, (_WIDTH,)))))
        return from_patches(self.exit(tokens * (1 + modulation[6])).flatten(0, 2), x.shape[-1]).reshape(x.shape)

    def _attend(self, tokens: Tensor) -> Tensor:
        heads = self.query_key_value(tokens.flatten(0, 2)).unflatten(-1, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        return self.attended(scaled_dot_product_attention(*heads).transpose(1, 2).reshape(tokens.shape))


class D3U(MultiStep):
    denoiser_loop = LoopSettings(steps=900, batch_size=8)
    operator_loop = OperatorSettings(steps=500, batch_size=8, learning_rate=1e-3, pairs=600)
    residual_scale: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout, PatchDenoiser(layout))
        self.register_buffer("residual_scale", torch.ones(layout.channels, 1))

    def marginals(self, windows: Windows) -> Marginals:
        mean, features = self.point(self.history(windows))
        return Marginals(mean, self.residual_scale.expand_as(mean), features)

    def solve(self, denoise: Denoiser, noise: Tensor, generator: torch.Generator) -> Tensor:
        return dpm_solver(denoise, noise, self.denoiser.levels, CALLS)

    @torch.no_grad()
    def _fit_scale(self, training: WindowSource, validation: WindowSource, run: Run, effort: float) -> None:
        """One number a channel, which gives the residual the unit variance that the preconditioning expects."""
        windows, truth = next(training.spread(1024, 1024))
        squared = (truth - self.point(self.history(windows))[0]).square()
        self.residual_scale.copy_(squared.mean((0, 2)).sqrt().clamp_min(1e-3)[:, None])
