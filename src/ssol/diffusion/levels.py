"""Noise levels: the log-normal prior of stage 1 and the Karras grid of stage 2."""

import torch
from torch import Tensor

SIGMA_MAX = 80.0
SIGMA_MIN = 0.002
GRID_EXPONENT = 7.0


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
