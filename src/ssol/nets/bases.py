"""Orthonormal bases along the last axis: wavelets, Fourier and none. Any length, differentiable, on any device."""

import math

import pywt
import torch
from torch import Tensor, nn

from ssol.errors import SettingError

# Up to this length one matrix product beats a filter bank or an FFT with its copies.
_DENSE_LENGTH = 512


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
