"""From unit noise to a sample: in one call, or along the probability-flow ODE as the reference."""

from itertools import pairwise

import torch
from torch import Tensor

from ssol.diffusion.levels import SIGMA_MAX, karras_grid, per_example
from ssol.diffusion.operator import Denoiser


def one_call(denoise: Denoiser, noise: Tensor, sigma_max: float = SIGMA_MAX) -> Tensor:
    """Algorithm 2: the single jump σ_max → 0."""
    return denoise(sigma_max * noise, per_example(noise.new_full((1,), sigma_max), noise))


def heun_step(denoise: Denoiser, x: Tensor, tau: Tensor, gamma: Tensor) -> Tensor:
    """One second-order step from τ to γ > 0, in two calls.

    It steps u = x·cos θ in θ = atan σ, where unit normal data stand still. Ten steps of x in σ end 14% too wide.
    """

    def slope(u: Tensor, sigma: Tensor, angle: Tensor) -> Tensor:
        return (u * angle.cos() - denoise(u / angle.cos(), sigma)) / angle.sin()

    start, end = tau.atan(), gamma.atan()
    u = x * start.cos()
    euler = torch.addcmul(u, end - start, slope(u, tau, start))
    return torch.addcmul(u + euler, end - start, slope(euler, gamma, end)) / (2 * end.cos())


def heun(denoise: Denoiser, noise: Tensor, sigma_max: float = SIGMA_MAX, calls: int = 20) -> Tensor:
    x = sigma_max * noise
    for tau, gamma in pairwise(karras_grid(calls // 2 + 1, sigma_max, noise.device)):
        x = heun_step(denoise, x, per_example(tau, x), per_example(gamma, x))
    return x


def mirrored(noise: Tensor) -> Tensor:
    """Each sample [window, sample, ...] followed by its opposite.

    Each keeps its law, while the median and mean of such antithetic pairs lose nearly all of their sampling error.
    """
    return torch.stack((noise, -noise), dim=2).flatten(1, 2)
