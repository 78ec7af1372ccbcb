"""The diffusion itself: noise levels, the denoiser H and the operator φ built on it, the samplers and the losses.

H is preconditioned as in EDM (Karras et al. 2022) for unit variance. The paper's losses take any denoiser and return
the error of every cell.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

SIGMA_MAX = 80.0
SIGMA_MIN = 0.002
GRID_EXPONENT = 7.0
Denoiser = Callable[[Tensor, Tensor], Tensor]
"""H(x, σ): the clean signal as estimated from `x` at level σ, which broadcasts against it."""


def karras_grid(levels: int, sigma_max: float = SIGMA_MAX, device: torch.device | None = None) -> Tensor:
    """`levels` noise levels, descending from `sigma_max` to σ_min."""
    roots = sigma_max ** (1 / GRID_EXPONENT), SIGMA_MIN ** (1 / GRID_EXPONENT)
    return torch.linspace(*roots, levels, device=device) ** GRID_EXPONENT


def grid_size(progress: float, final: int) -> int:
    """The grid grows linearly from two levels to `final` as `progress` goes from 0 to 1."""
    return max(2, min(final, 2 + int(progress * (final - 1))))


def log_normal_levels(count: int, mean: float, std: float, generator: torch.Generator) -> Tensor:
    return (mean + std * torch.randn(count, generator=generator, device=generator.device)).exp()


def neighbouring_levels(count: int, levels: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Random neighbours τ > γ on the grid."""
    grid = karras_grid(levels, device=generator.device)
    upper = torch.randint(levels - 1, (count,), generator=generator, device=generator.device)
    return grid[upper], grid[upper + 1]


def per_example(sigma: Tensor, like: Tensor) -> Tensor:
    """One level for each example, shaped to broadcast against the batch."""
    return sigma.reshape(-1, *[1] * (like.ndim - 1))


class Coefficients(NamedTuple):
    skip: Tensor
    out: Tensor
    input: Tensor
    noise: Tensor


def coefficients(sigma: Tensor) -> Coefficients:
    inverse_std = torch.rsqrt(sigma**2 + 1)
    return Coefficients(skip=inverse_std**2, out=sigma * inverse_std, input=inverse_std, noise=sigma.log() / 4)


def loss_weight(sigma: Tensor) -> Tensor:
    """ω(σ) of equation (4): it gives the network's own target unit variance at every level."""
    return (sigma**2 + 1) / sigma**2


def precondition(network: Callable[[Tensor, Tensor], Tensor]) -> Denoiser:
    """Wrap any B(c_in·x, c_noise) as a denoiser."""

    def denoise(x: Tensor, sigma: Tensor) -> Tensor:
        c = coefficients(sigma)
        return torch.addcmul(c.skip * x, c.out, network(c.input * x, c.noise))

    return denoise


def jump(denoise: Denoiser, x: Tensor, tau: Tensor, gamma: Tensor) -> Tensor:
    """φ(γ, τ, x): carry `x` from noise level τ down to γ. With γ = 0 this is the denoiser itself."""
    kept = gamma / tau
    return (1 - kept) * denoise(x, tau) + kept * x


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
    by_series = noise.movedim(1, -2)  # In memory, the paths of a series stay together.
    return torch.stack((by_series, -by_series), -2).flatten(-3, -2).movedim(-2, 1)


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
