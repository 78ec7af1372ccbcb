"""DDPM (Ho et al. 2020) in EDM's σ form, where x_t = √ᾱ·x₀ + √(1−ᾱ)·ε is c_in·(x₀ + σε), and its two samplers."""

from itertools import pairwise

import torch
from torch import Tensor

from ssol.diffusion import Denoiser, per_example


def ddpm_levels(steps: int, first_beta: float, last_beta: float) -> Tensor:
    """The σ of each step of a linear β schedule, ascending."""
    kept = (1 - torch.linspace(first_beta, last_beta, steps, dtype=torch.float64)).cumprod(0)
    return (1 / kept - 1).sqrt().float()


def _from_prior(noise: Tensor, sigma: Tensor) -> Tensor:
    """DDPM starts from unit noise, which in σ form has the variance 1 + σ²."""
    return noise * (1 + sigma**2).sqrt()


def ancestral(denoise: Denoiser, noise: Tensor, levels: Tensor, generator: torch.Generator) -> Tensor:
    """DDPM's own sampler, one call a level. A step adds the variance β, which is exact for unit normal data."""
    descending = levels.flip(0)
    x = _from_prior(noise, descending[0])
    for tau, gamma in pairwise(descending):
        fresh = torch.randn(x.shape, generator=generator, device=generator.device).to(x.device)
        variance = (tau**2 - gamma**2) * (1 + gamma**2) / (1 + tau**2)
        x = torch.lerp(denoise(x, per_example(tau, x)), x, (gamma / tau) ** 2) + variance.sqrt() * fresh
    return denoise(x, per_example(descending[-1], x))


def dpm_solver(denoise: Denoiser, noise: Tensor, levels: Tensor, calls: int = 20) -> Tensor:
    """DPM-Solver++(2M) (Lu et al. 2022) over the range of `levels`, in equal steps of log σ."""
    grid = torch.lerp(levels[-1].log(), levels[0].log(), torch.linspace(0, 1, calls + 1, device=levels.device)).exp()
    x, earlier = _from_prior(noise, grid[0]), None
    for tau, gamma in pairwise(grid):
        clean = denoise(x, per_example(tau, x))
        x = torch.lerp(clean if earlier is None else 1.5 * clean - 0.5 * earlier, x, gamma / tau)
        earlier = clean
    return x
