"""The frequency-aware block B of equation (7)."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn.functional import relu, silu

from ssol.config import DenoiserSettings
from ssol.diffusion.operator import Denoiser, precondition
from ssol.nets.bases import make_basis
from ssol.nets.layers import ChannelMixing, zero_linear
from ssol.nets.windows import Conditioning

_EMBEDDING = 32
_NOISE_FREQUENCIES = 6


def _mixed_precision(x: Tensor) -> AbstractContextManager[object]:
    # bfloat16 has float32's range, so the loss needs no scaling.
    if x.is_cuda and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.autocast("cuda", torch.bfloat16)
    return nullcontext()


class Residual(nn.Module):
    """A residual layer whose hidden units the noise level and the context scale and shift (FiLM)."""

    def __init__(self, width: int, embedding: int = _EMBEDDING) -> None:
        super().__init__()
        self.first = nn.Linear(width, width, bias=False)
        self.film = zero_linear(embedding, 2 * width)
        self.second = nn.Linear(width, width, bias=False)

    def forward(self, hidden: Tensor, embedding: Tensor) -> Tensor:
        scale, shift = self.film(embedding).chunk(2, dim=-1)
        return hidden + self.second(relu(torch.addcmul(shift, self.first(hidden), 1 + scale)))


class Block(nn.Module, ABC):
    """Maps noisy windows [window, sample, channel, row] to the network's output of the same shape."""

    frequencies: Tensor
    mixing: ChannelMixing

    def __init__(self, settings: DenoiserSettings, channels: int, length: int, context: int, embedding: int) -> None:
        super().__init__()
        self.transports = False
        """Whether a silent block is the exact operator of unit normal data, not their exact denoiser."""
        self.basis_name = settings.basis if settings.frequency_aware else "none"
        self.basis = make_basis(self.basis_name, settings.wavelet_level, length)
        self.register_buffer("frequencies", torch.arange(1.0, _NOISE_FREQUENCIES + 1), persistent=False)
        self.embed_noise = nn.Linear(2 * _NOISE_FREQUENCIES, embedding)
        self.embed_context = nn.Linear(context, embedding)
        self.embed_channel = nn.Parameter(torch.zeros(channels, embedding))
        self.embed_both = nn.Linear(embedding, embedding)

    def embed_level(self, c_noise: Tensor) -> Tensor:
        angle = c_noise * self.frequencies
        return silu(self.embed_noise(torch.cat((angle.sin(), angle.cos()), dim=-1)))

    def transport(self, c_noise: Tensor) -> Tensor:
        """The share of its input that the block passes on: tan(θ/2), where σ = tan θ, or none."""
        return ((4 * c_noise).exp().atan() / 2).tan() * self.transports

    @abstractmethod
    def transform(self, x: Tensor, level: Tensor, embedding: Tensor, conditioning: Conditioning) -> Tensor:
        """Project on the basis, scale by α(σ), apply Ψ, and transform back."""

    def forward(self, x: Tensor, c_noise: Tensor, conditioning: Conditioning) -> Tensor:
        with _mixed_precision(x):
            # The embeddings are computed once a window, whatever the number of samples.
            level, context = self.embed_level(c_noise), self.embed_context(conditioning.context)
            embedding = silu(self.embed_both(level) + context[:, None] + self.embed_channel)
            return self.transform(x, level, embedding, conditioning).float()

    def bind(self, conditioning: Conditioning) -> Denoiser:
        """H(x, σ) for these windows. Fixed cells are pasted in after c_in, which would shrink them 80-fold at σ_max."""
        return precondition(self._pasting(conditioning))

    def _pasting(self, conditioning: Conditioning) -> Callable[[Tensor, Tensor], Tensor]:
        fixed, given = conditioning.fixed, conditioning.given

        def network(x: Tensor, c_noise: Tensor) -> Tensor:
            if fixed is not None:
                x = torch.where(fixed[:, None], 0.0 if given is None else given[:, None], x)
            output = self(x, c_noise, conditioning)
            return torch.addcmul(output, self.transport(c_noise), x) if self.transports else output

        return network


class FrequencyAwareBlock(Block):
    """Ψ has three paths. A dense residual stack could absorb any orthonormal basis.

    The other two cannot: a gain for each coefficient, and mixing between channels coefficient by coefficient. With
    `gaps`, a second set of gains acts near observed cells, where scores are rougher than deep in a gap.
    """

    def __init__(self, settings: DenoiserSettings, channels: int, length: int, context: int, gaps: bool) -> None:
        super().__init__(settings, channels, length, context, _EMBEDDING)
        width = settings.width
        self.embed_mask = zero_linear(length, width)
        self.alpha = zero_linear(_EMBEDDING, length) if settings.frequency_aware else None
        self.enter = nn.Linear(length, width, bias=False)
        self.layers = nn.ModuleList(Residual(width) for _ in range(settings.layers))
        self.leave = zero_linear(width, length)
        self.gain = zero_linear(_EMBEDDING, length)
        self.gap_gain = zero_linear(_EMBEDDING, length) if gaps else None
        self.hidden_mixing = ChannelMixing(channels, settings.rank)
        self.hidden_mixing_gain = zero_linear(_EMBEDDING, self.hidden_mixing.rank)
        self.mixing = ChannelMixing(channels, settings.rank)
        self.mixing_gain = zero_linear(_EMBEDDING, self.mixing.rank * length)

    def transform(self, x: Tensor, level: Tensor, embedding: Tensor, conditioning: Conditioning) -> Tensor:
        fixed = conditioning.fixed
        coefficients = self.basis.analyse(x)
        if self.alpha is not None:
            coefficients = coefficients * (1 + self.alpha(level))
        hidden = self.enter(coefficients)
        if fixed is not None:
            hidden = hidden + self.embed_mask(fixed.float())[:, None]
        hidden = hidden + self.hidden_mixing(hidden, self.hidden_mixing_gain(level).transpose(-1, -2))
        for layer in self.layers:
            hidden = layer(hidden, embedding)
        mixing_gain = self.mixing_gain(level).view(len(level), 1, self.mixing.rank, -1)
        output = self.leave(hidden) + self.mixing(coefficients, mixing_gain)
        output = self.basis.synthesise(torch.addcmul(output, self.gain(embedding), coefficients))
        if self.gap_gain is not None:
            near_values = self.basis.synthesise(self.gap_gain(embedding) * coefficients)
            output = torch.addcmul(output, conditioning.nearness[:, None], near_values)
        return output
