"""The block of `paper` and `scored`, whose Ψ knows which band each coefficient is in and what lies beside it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ssol.config import DenoiserSettings
from ssol.nets.conditioning import Conditioning
from ssol.nets.denoisers.bases import bands_of
from ssol.nets.denoisers.block import Block, Residual
from ssol.nets.layers import ChannelMixing, zero_linear

_EMBEDDING = 64
_POOLED = 4


class BandBlock(Block):
    """A dense stack would absorb any orthonormal basis. Three more paths do not, so the choice of basis can tell.

    A coefficient passes to its neighbours in its band. Its gain answers to the energy around it, as in block
    thresholding. And the stack reads those energies, which say when and in which band a window is restless.
    """

    paired: Tensor
    """[coefficient − 1]: 1 where a coefficient and the next share a band."""

    def __init__(self, settings: DenoiserSettings, channels: int, length: int, context: int) -> None:
        super().__init__(settings, channels, length, context, _EMBEDDING)
        width, band = settings.width, bands_of(self.basis_name, settings.wavelet_level, length)
        self.register_buffer("paired", (band.diff() == 0).float(), persistent=False)
        self.alpha = zero_linear(_EMBEDDING, length) if settings.frequency_aware else None
        self.enter = nn.Linear(length, width, bias=False)
        self.embed_mask = zero_linear(length, width)
        self.read_energy = zero_linear(-(-length // _POOLED), width)
        self.mixing = ChannelMixing(channels, settings.rank)
        self.mixing_gain = zero_linear(_EMBEDDING, self.mixing.rank)
        self.layers = nn.ModuleList(Residual(width, _EMBEDDING) for _ in range(settings.layers))
        self.leave = zero_linear(width, length)
        self.gain = zero_linear(_EMBEDDING, length)
        self.local_gains = zero_linear(_EMBEDDING, 3 * length)

    def _beside(self, coefficients: Tensor) -> tuple[Tensor, Tensor]:
        """Each coefficient's two neighbours, or zero at the ends of its band."""
        return pad(coefficients[..., :-1] * self.paired, (1, 0)), pad(coefficients[..., 1:] * self.paired, (0, 1))

    def transform(self, x: Tensor, level: Tensor, embedding: Tensor, conditioning: Conditioning) -> Tensor:
        coefficients = self.basis.analyse(x)
        before, after = self._beside(coefficients)
        with torch.no_grad():
            energy = coefficients.square().addcmul_(before, before, value=0.5).addcmul_(after, after, value=0.5)
            energy = energy.sqrt_().sub_(1).clamp_max_(3)
            pooled = pad(energy, (0, -x.shape[-1] % _POOLED)).unflatten(-1, (-1, _POOLED)).mean(-1)
        if self.alpha is not None:
            coefficients = coefficients * (1 + self.alpha(level))
        hidden = self.enter(coefficients) + self.read_energy(pooled)
        if conditioning.fixed is not None:
            hidden = hidden + self.embed_mask(conditioning.fixed.float())[:, None]
        hidden = hidden + self.mixing(hidden, self.mixing_gain(level).transpose(-1, -2))
        for layer in self.layers:
            hidden = layer(hidden, embedding)
        from_before, from_after, by_energy = self.local_gains(level).chunk(3, -1)
        output = torch.addcmul(self.leave(hidden), torch.addcmul(self.gain(embedding), by_energy, energy), coefficients)
        return self.basis.synthesise(output.addcmul(from_before, before).addcmul(from_after, after))
