"""The losses of the two stages. Those of the paper take any denoiser and return the error of every cell."""

import torch
from torch import Tensor

from ssol.diffusion.operator import Denoiser, jump, loss_weight
from ssol.diffusion.samplers import heun_step, one_call


def denoising_error(denoise: Denoiser, clean: Tensor, noise: Tensor, sigma: Tensor) -> Tensor:
    """Stage 1, equation (4)."""
    return loss_weight(sigma) * (denoise(clean + sigma * noise, sigma) - clean) ** 2


def composition_error(
    denoise: Denoiser, noisy: Tensor, tau: Tensor, gamma: Tensor, averaged: Denoiser | None = None
) -> Tensor:
    """Stage 2 as printed, equation (9) at ρ = 0: one jump τ → 0 against two, τ → γ → 0.

    In training the first of the two is made by the `averaged` weights (Algorithm 1, line 20).
    """
    direct = denoise(noisy, tau)
    halfway = jump(averaged or (lambda x, sigma: direct), noisy, tau, gamma)
    return (direct - denoise(halfway, gamma)) ** 2


def anchored_composition_error(
    denoise: Denoiser, frozen: Denoiser, noisy: Tensor, tau: Tensor, gamma: Tensor
) -> Tensor:
    """Stage 2 anchored: the first hop follows the frozen denoiser's ODE, which ties the operator to the data."""
    with torch.no_grad():
        target = denoise(heun_step(frozen, noisy, tau, gamma), gamma)
    return (denoise(noisy, tau) - target) ** 2


def whole_range_error(denoise: Denoiser, noise: Tensor, solution: Tensor) -> Tensor:
    """The jump σ_max → 0 against the ODE's solution from the same noise."""
    return (one_call(denoise, noise) - solution) ** 2


def fair_crps(drawn: Tensor, clean: Tensor) -> Tensor:
    """Of independent draws [window, draw, ...]: an unbiased estimate of each cell's CRPS, [window, 1, ...]."""
    count = drawn.shape[1]
    apart = sum((drawn[:, lag:] - drawn[:, :-lag]).abs().sum(1, keepdim=True) for lag in range(1, count))
    return (drawn - clean).abs().mean(1, keepdim=True) - apart / (count * (count - 1))


def variogram_error(first: Tensor, second: Tensor, clean: Tensor) -> Tensor:
    """Of two independent draws [window, 1, channel, row]: an unbiased estimate of the variogram score of order ½.

    Its pairs are a cell with the cells 1, 2, 4, … rows before it, and with zero, which keeps the spread.
    NaN in `clean` counts for nothing.
    """
    cells, rows = torch.stack((first, second, clean.nan_to_num())), clean.shape[-1]
    seen, total = ~clean.isnan(), clean.new_zeros(())
    lags = [1 << power for power in range((rows - 1).bit_length())]
    pairs = [(cells[..., lag:] - cells[..., :-lag], seen[..., lag:] & seen[..., :-lag]) for lag in lags]
    for gaps, counted in (*pairs, (cells, seen)):
        # The root is smoothed at zero, where its slope has no bound.
        one, other, real = (gaps.square() + 1e-4).sqrt().sqrt()
        total = total + ((one - real) * (other - real) * counted).sum() / counted.sum().clamp_min(1)
    return total / (len(lags) + 1)
