"""The frequency-aware block B of equation (7), its bases, and the block rearranged for speed.

The bases are orthonormal, along the last axis: wavelets, Fourier and none. Any length, differentiable, on any device.
The rearranged block computes the same, to rounding.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import cast

import pywt
import torch
from torch import Tensor, nn
from torch.nn.functional import linear, relu, silu

from ssol.config import DenoiserSettings
from ssol.diffusion import Denoiser, coefficients, mirrored, precondition
from ssol.errors import SettingError
from ssol.nets.layers import ChannelMixing, zero_linear
from ssol.nets.windows import Conditioning

# Up to this length one matrix product beats a filter bank or an FFT with its copies.
_DENSE_LENGTH = 512
_EMBEDDING = 32
_NOISE_FREQUENCIES = 6


class Basis(nn.Module):
    """The identity, and the interface of the others."""

    def analyse(self, signal: Tensor) -> Tensor:
        return signal

    def synthesise(self, coefficients: Tensor) -> Tensor:
        return coefficients


def _level_lengths(level: int, length: int) -> list[int]:
    return [length >> depth for depth in range(level) if length >> depth >= 2]


class WaveletBasis(Basis):
    """PyWavelets' periodised transform, coarsest band first.

    Where a level's input has an odd length, its last value is kept as a coefficient of its own, after that level's
    details. So there are as many coefficients as values, and the transform stays orthonormal.
    """

    filters: Tensor

    def __init__(self, name: str, level: int, length: int) -> None:
        super().__init__()
        if name not in pywt.wavelist(kind="discrete") or not pywt.Wavelet(name).orthogonal:
            raise SettingError(f"basis is {name!r}; give an orthogonal wavelet such as db1 or sym4, fourier or none.")
        wavelet = pywt.Wavelet(name)
        self.register_buffer("filters", torch.tensor([wavelet.dec_lo, wavelet.dec_hi]).T, persistent=False)
        self.lengths = _level_lengths(level, length)

    def _taps(self, half: int) -> Tensor:
        """Which input each filter tap reads for each output: [half, tap]."""
        size, device = len(self.filters), self.filters.device
        starts = 2 * torch.arange(half, device=device) + size // 2
        return (starts[:, None] - torch.arange(size, device=device)) % (2 * half)

    def analyse(self, signal: Tensor) -> Tensor:
        bands: list[Tensor] = []
        for length in self.lengths:
            half = length // 2
            coarse, detail = (signal[..., self._taps(half)] @ self.filters).unbind(-1)
            bands = [detail, signal[..., 2 * half :], *bands]
            signal = coarse
        return torch.cat([signal, *bands], dim=-1)

    def synthesise(self, coefficients: Tensor) -> Tensor:
        for length in reversed(self.lengths):
            half = length // 2
            pairs = torch.stack((coefficients[..., :half], coefficients[..., half : 2 * half]), dim=-1)
            parts = (pairs @ self.filters.T).flatten(-2)
            signal = parts.new_zeros((*parts.shape[:-1], 2 * half)).index_add(-1, self._taps(half).flatten(), parts)
            coefficients = torch.cat((signal, coefficients[..., 2 * half :]), dim=-1)
        return coefficients


class FourierBasis(Basis):
    """The real Fourier basis: the cosine terms by frequency, then the sine terms."""

    weights: Tensor

    def __init__(self, length: int) -> None:
        super().__init__()
        self.length, self.sines = length, (length - 1) // 2
        weights = torch.ones(length // 2 + 1)
        weights[1 : self.sines + 1] = math.sqrt(2)
        self.register_buffer("weights", weights, persistent=False)

    def analyse(self, signal: Tensor) -> Tensor:
        spectrum = torch.fft.rfft(signal.float(), norm="ortho") * self.weights
        return torch.cat((spectrum.real, spectrum.imag[..., 1 : self.sines + 1]), dim=-1)

    def synthesise(self, coefficients: Tensor) -> Tensor:
        cosines = len(self.weights)
        real, imaginary = coefficients.float().split((cosines, self.sines), dim=-1)
        spectrum = torch.complex(real, nn.functional.pad(imaginary, (1, cosines - self.sines - 1)))
        return torch.fft.irfft(spectrum / self.weights, n=self.length, norm="ortho")


class DenseBasis(Basis):
    """Another basis written out as its matrix."""

    matrix: Tensor

    def __init__(self, basis: Basis, length: int) -> None:
        super().__init__()
        self.register_buffer("matrix", basis.analyse(torch.eye(length)), persistent=False)

    def analyse(self, signal: Tensor) -> Tensor:
        return signal @ self.matrix

    def synthesise(self, coefficients: Tensor) -> Tensor:
        return coefficients @ self.matrix.T


def bands_of(name: str, level: int, length: int) -> Tensor:
    """The number of each coefficient's band. Coefficients that follow one another in a band are neighbours."""
    if name == "none":
        sizes = [length]
    elif name == "fourier":
        sizes = [length // 2 + 1, (length - 1) // 2]
    else:
        lengths = _level_lengths(level, length)[::-1]
        sizes = [lengths[0] // 2 if lengths else length, *(size for one in lengths for size in (one // 2, one % 2))]
    return torch.tensor([band for band, size in enumerate(sizes) for _ in range(size)])


def make_basis(name: str, level: int, length: int) -> Basis:
    if name == "none":
        return Basis()
    basis = FourierBasis(length) if name == "fourier" else WaveletBasis(name, level, length)
    return DenseBasis(basis, length) if length <= _DENSE_LENGTH else basis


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


def weights_version(block: FrequencyAwareBlock) -> tuple[int, int]:
    """Changes whenever the block is trained, loaded or moved, all of which touch every weight."""
    weight = block.leave.weight
    return weight.data_ptr(), 0 if weight.is_inference() else weight._version


class FoldedOperator:
    """Draws the antithetic pair of each noise ε.

    At σ_max the preconditioning, α and the gains are constants, and they and the basis are folded into the neighbouring
    weights. All but the residual layers is linear in ε, so it is computed once for ε and −ε. Inside, tensors are
    [window, channel, sample, feature], so that mixing the channels is one large product and not one for each sample.
    """

    @torch.no_grad()
    def __init__(self, block: FrequencyAwareBlock, sigma_max: float) -> None:
        self.block, self.version = block, (weights_version(block), sigma_max)
        c = coefficients(block.leave.weight.new_tensor([sigma_max]))
        level = block.embed_level(c.noise)
        scale = sigma_max * c.input * (1 if block.alpha is None else 1 + block.alpha(level))
        context = block.embed_context
        self.embed = context.weight.T, context.bias + block.embed_both(level) + block.embed_channel
        self.enter = (block.enter.weight * scale).T.contiguous()
        hidden_gather = block.hidden_mixing_gain(level)[:, None] * block.hidden_mixing.gather
        self.hidden_mixing = hidden_gather, block.hidden_mixing.scatter
        self.mixing = block.mixing.gather, block.mixing.scatter
        self.mixing_gain = c.out * scale * block.mixing_gain(level).view(block.mixing.rank, 1, -1)
        passed_on = sigma_max * (c.skip + c.out * c.input * block.transport(c.noise))
        # All that depends on the window comes from one product: the gains, then each layer's scale and shift.
        weights = [(c.out * scale)[:, None] * block.gain.weight]
        biases = [c.out * scale * block.gain.bias + passed_on]
        self.layers = []
        for layer in cast(Iterable[Residual], block.layers):
            stretch, shift = layer.film.bias.chunk(2)
            weights.append(layer.film.weight)
            biases += [1 + stretch, shift]
            self.layers.append((layer.first.weight.T.contiguous(), layer.second.weight.T.contiguous()))
        self.by_window, self.sizes = (torch.cat(weights), torch.cat(biases)), [len(bias) for bias in biases]
        self.leave = c.out * block.basis.synthesise(block.leave.weight.T).contiguous()
        self.leave_bias = c.out * block.basis.synthesise(block.leave.bias)
        self.out_scale = c.out * scale
        self.signs = level.new_tensor([[1], [-1]])

    def __call__(self, conditioning: Conditioning, noise: Tensor, is_symmetric: bool = False) -> Tensor:
        """[window, pair, channel, row] -> [window, 2 × pair, channel, row]. Fixed cells come out meaningless.

        With `is_symmetric`, what would move both of a pair alike is left out.
        """
        block, fixed = self.block, conditioning.fixed
        embedding = silu(conditioning.context @ self.embed[0] + self.embed[1]).unsqueeze(2)
        gain, *films = linear(embedding, *self.by_window).split(self.sizes, -1)
        entered, odd = self._linear_part(noise, conditioning, embedding, gain)
        hidden = (self._mixed(entered).unsqueeze(3) * self.signs).flatten(2, 3)
        if fixed is not None:
            hidden += self._mixed(block.embed_mask(fixed.float()).unsqueeze(2))
        flat = hidden.view(-1, hidden.shape[-1])
        for (first, second), stretch, shift in zip(self.layers, films[::2], films[1::2], strict=True):
            inner = hidden @ first
            flat.addmm_(torch.addcmul(shift, inner, stretch, out=inner).relu_().view_as(flat), second)
        if is_symmetric:
            odd.view(len(flat) // 2, -1).addmm_(flat[::2] - flat[1::2], self.leave, alpha=0.5)
            return mirrored(odd.transpose(1, 2))
        pairs = torch.addcmul(self.leave_bias, odd.unsqueeze(3), self.signs).contiguous()
        pairs.view(len(flat), -1).addmm_(flat, self.leave)
        return pairs.flatten(2, 3).transpose(1, 2)

    def _linear_part(
        self, noise: Tensor, conditioning: Conditioning, embedding: Tensor, gain: Tensor
    ) -> tuple[Tensor, Tensor]:
        """What enters the residual layers, and what passes them by. Few arrays live at once, so they stay cached."""
        block, fixed = self.block, conditioning.fixed
        spectrum = noise.transpose(1, 2).contiguous()
        spectrum = block.basis.analyse(spectrum if fixed is None else spectrum * (~fixed).unsqueeze(2)).contiguous()
        entered = spectrum @ self.enter
        near = None if block.gap_gain is None else spectrum * (self.out_scale * block.gap_gain(embedding))
        factors = _gathered(self.mixing[0], spectrum).mul_(self.mixing_gain)
        spectrum = _add_scattered(spectrum * gain, self.mixing[1], factors)
        del factors
        odd = block.basis.synthesise(spectrum).contiguous()
        if near is not None:
            odd.addcmul_(block.basis.synthesise(near), conditioning.nearness.unsqueeze(2))
        return entered, odd

    def _mixed(self, hidden: Tensor) -> Tensor:
        return _add_scattered(hidden, self.hidden_mixing[1], _gathered(self.hidden_mixing[0], hidden))


def _gathered(gather: Tensor, x: Tensor) -> Tensor:
    return torch.bmm(gather.expand(len(x), -1, -1), x.flatten(2)).unflatten(2, x.shape[2:])


def _add_scattered(x: Tensor, scatter: Tensor, factors: Tensor) -> Tensor:
    """In place."""
    x.view(*x.shape[:2], -1).baddbmm_(scatter.expand(len(x), -1, -1), factors.flatten(2))
    return x
