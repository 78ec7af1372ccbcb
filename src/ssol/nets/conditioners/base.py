"""What every conditioner is. How one is trained is no part of it."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from ssol.nets.conditioning import Conditioning, Windows


class Conditioner(nn.Module, ABC):
    """Gives each hidden cell's marginal distribution, once a window."""

    context: int
    """The number of features that it tells the denoiser of each channel."""

    @abstractmethod
    def forward(self, windows: Windows) -> tuple[Tensor, Conditioning]:
        """Quantiles [window, knot, channel, row], and what the denoiser is told."""
