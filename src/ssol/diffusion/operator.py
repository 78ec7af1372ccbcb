"""The operator φ of equation (8)."""

from torch import Tensor

from ssol.diffusion.preconditioning import Denoiser


def jump(denoise: Denoiser, x: Tensor, tau: Tensor, gamma: Tensor) -> Tensor:
    """φ(γ, τ, x): carry `x` from noise level τ down to γ. With γ = 0 this is the denoiser itself."""
    kept = gamma / tau
    return (1 - kept) * denoise(x, tau) + kept * x
