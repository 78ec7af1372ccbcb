"""The operator's one call, rearranged for speed. It computes what the block does, to rounding."""

import torch
from torch import Tensor
from torch.nn.functional import linear, silu

from ssol.diffusion.levels import SIGMA_MAX
from ssol.diffusion.preconditioning import coefficients
from ssol.nets.block import FrequencyAwareBlock
from ssol.nets.conditioning import Conditioning


def weights_version(block: FrequencyAwareBlock) -> tuple[int, int]:
    """Changes whenever the block is trained, loaded or moved, all of which touch every weight."""
    weight = block.leave.weight
    return weight.data_ptr(), 0 if weight.is_inference() else weight._version


class FoldedOperator:
    """Draws the antithetic pair of each noise ε.

    At σ_max the preconditioning, α and the gains are constants, and they and the basis are folded into the neighbouring
    weights. All but the residual layers is linear in ε, so it is computed once for ε and −ε.
    """

    @torch.no_grad()
    def __init__(self, block: FrequencyAwareBlock) -> None:
        self.block, self.version = block, weights_version(block)
        c = coefficients(block.leave.weight.new_tensor([SIGMA_MAX]))
        level = block.embed_level(c.noise)
        scale = SIGMA_MAX * c.input * (1 if block.alpha is None else 1 + block.alpha(level))
        self.embedding = block.embed_both(level) + block.embed_channel
        self.enter = block.enter.weight * scale
        self.hidden_gain = block.hidden_mixing_gain(level)[:, None]
        self.mixing_gain = c.out * scale * block.mixing_gain(level).view(block.mixing.rank, -1)
        passed_on = SIGMA_MAX * (c.skip + c.out * c.input * block.transport(c.noise))
        self.gain = (c.out * scale)[:, None] * block.gain.weight, c.out * scale * block.gain.bias + passed_on
        self.leave = (
            c.out * block.basis.synthesise(block.leave.weight.T).T,
            c.out * block.basis.synthesise(block.leave.bias),
        )
        self.out_scale = c.out * scale
        self.signs = level.new_tensor([1, -1]).view(2, 1, 1)

    def __call__(self, conditioning: Conditioning, noise: Tensor) -> Tensor:
        """[window, pair, channel, row] -> [window, 2 × pair, channel, row]. Fixed cells come out meaningless."""
        block, fixed = self.block, conditioning.fixed
        embedding = silu(block.embed_context(conditioning.context) + self.embedding)[:, None]
        spectrum = block.basis.analyse(noise if fixed is None else noise * (~fixed).to(noise.dtype)[:, None])
        hidden = self._mixed(linear(spectrum, self.enter))[:, :, None] * self.signs
        if fixed is not None:
            hidden += self._mixed(block.embed_mask(fixed.float()))[:, None, None]
        hidden = hidden.flatten(1, 2)
        for layer in block.layers:
            hidden = layer(hidden, embedding)
        odd = block.mixing(spectrum, self.mixing_gain).addcmul_(spectrum, linear(embedding, *self.gain))
        odd = block.basis.synthesise(odd)
        if block.gap_gain is not None:
            near_values = block.basis.synthesise(spectrum * (self.out_scale * block.gap_gain(embedding)))
            odd.addcmul_(near_values, conditioning.nearness[:, None])
        pairs = linear(hidden, *self.leave).unflatten(1, (-1, 2))
        return pairs.addcmul_(odd[:, :, None], self.signs).flatten(1, 2)

    def _mixed(self, hidden: Tensor) -> Tensor:
        return self.block.hidden_mixing(hidden, self.hidden_gain).add_(hidden)
