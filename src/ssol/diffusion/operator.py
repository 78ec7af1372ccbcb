"""The denoiser H, preconditioned as in EDM (Karras et al. 2022) for unit variance, and the operator φ built on it."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

Denoiser = Callable[[Tensor, Tensor], Tensor]
"""H(x, σ): the clean signal as estimated from `x` at level σ, which broadcasts against it."""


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
