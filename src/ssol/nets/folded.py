"""The operator's one call, rearranged for speed. It computes what the block does, to rounding."""

from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import linear, silu

from ssol.diffusion.levels import SIGMA_MAX
from ssol.diffusion.operator import coefficients
from ssol.nets.block import FrequencyAwareBlock, Residual
from ssol.nets.windows import Conditioning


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
    def __init__(self, block: FrequencyAwareBlock) -> None:
        self.block, self.version = block, weights_version(block)
        c = coefficients(block.leave.weight.new_tensor([SIGMA_MAX]))
        level = block.embed_level(c.noise)
        scale = SIGMA_MAX * c.input * (1 if block.alpha is None else 1 + block.alpha(level))
        self.embed = (
            block.embed_context.weight.T,
            block.embed_context.bias + block.embed_both(level) + block.embed_channel,
        )
        self.enter = (block.enter.weight * scale).T.contiguous()
        hidden_gather = block.hidden_mixing_gain(level)[:, None] * block.hidden_mixing.gather
        self.hidden_mixing = hidden_gather, block.hidden_mixing.scatter
        self.mixing = block.mixing.gather, block.mixing.scatter
        self.mixing_gain = c.out * scale * block.mixing_gain(level).view(block.mixing.rank, 1, -1)
        passed_on = SIGMA_MAX * (c.skip + c.out * c.input * block.transport(c.noise))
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
        self.leave = c.out * block.basis.synthesise(block.leave.weight.T)
        self.leave_bias = c.out * block.basis.synthesise(block.leave.bias)
        self.out_scale = c.out * scale
        self.signs = level.new_tensor([[1], [-1]])

    def __call__(self, conditioning: Conditioning, noise: Tensor) -> Tensor:
        """[window, pair, channel, row] -> [window, 2 × pair, channel, row]. Fixed cells come out meaningless."""
        block, fixed = self.block, conditioning.fixed
        embedding = silu(conditioning.context @ self.embed[0] + self.embed[1]).unsqueeze(2)
        gain, *films = linear(embedding, *self.by_window).split(self.sizes, -1)
        entered, odd = self._linear_part(noise, conditioning, embedding, gain)
        pairs = torch.addcmul(self.leave_bias, odd.unsqueeze(3), self.signs).contiguous()
        hidden = (self._mixed(entered).unsqueeze(3) * self.signs).flatten(2, 3)
        if fixed is not None:
            hidden += self._mixed(block.embed_mask(fixed.float()).unsqueeze(2))
        flat = hidden.view(-1, hidden.shape[-1])
        for (first, second), stretch, shift in zip(self.layers, films[::2], films[1::2], strict=True):
            inner = hidden @ first
            flat.addmm_(torch.addcmul(shift, inner, stretch, out=inner).relu_().view_as(flat), second)
        pairs.view(len(flat), -1).addmm_(flat, self.leave)
        return pairs.flatten(2, 3).transpose(1, 2)

    def _linear_part(
        self, noise: Tensor, conditioning: Conditioning, embedding: Tensor, gain: Tensor
    ) -> tuple[Tensor, Tensor]:
        """What enters the residual layers, and what passes them by. Few arrays live at once, so they stay cached."""
        block, fixed = self.block, conditioning.fixed
        spectrum = noise.transpose(1, 2).clone(memory_format=torch.contiguous_format)
        spectrum = block.basis.analyse(spectrum if fixed is None else spectrum.mul_((~fixed).float().unsqueeze(2)))
        entered = spectrum @ self.enter
        near = None if block.gap_gain is None else spectrum * (self.out_scale * block.gap_gain(embedding))
        factors = _gathered(self.mixing[0], spectrum).mul_(self.mixing_gain)
        _add_scattered(spectrum.mul_(gain), self.mixing[1], factors)
        del factors
        odd = block.basis.synthesise(spectrum)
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
