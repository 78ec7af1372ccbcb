"""How series move together: the channels of one item, and the items of a table. Both act on white noise."""

import torch
from torch import Tensor, nn

MOST_FACTORS = 64


class ChannelTies(nn.Module):
    """Gives unit noise the channels' correlations, through their leading factors. It starts with none."""

    factors: Tensor
    """[factor, channel]"""
    gains: Tensor
    own: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("factors", torch.zeros(min(channels, MOST_FACTORS // 4), channels))
        self.register_buffer("gains", torch.zeros(channels, len(self.factors)))
        self.register_buffer("own", torch.ones(channels, 1))

    def follow(self, vectors: Tensor, values: Tensor) -> None:
        """Become the root of a correlation matrix with these leading eigenvectors [channel, factor] and eigenvalues."""
        others = len(vectors) - len(values)
        rest = (len(vectors) - values.sum()).clamp_min(1e-6) / others if others else values.min()
        scale = (rest + vectors.square() @ (values - rest)).rsqrt()[:, None]
        self.factors.copy_(vectors.T)
        self.gains.copy_(scale * vectors * (values.sqrt() - rest.sqrt()))
        self.own.copy_(scale * rest.sqrt())

    def forward(self, noise: Tensor) -> Tensor:
        """[window, sample, channel, row]"""
        if len(self.own) == 1:
            return noise
        flat = noise.transpose(1, 2).flatten(2)
        tied = torch.baddbmm(flat * self.own, self.gains.expand(len(flat), -1, -1), self.factors @ flat)
        return tied.unflatten(2, (noise.shape[1], -1)).transpose(1, 2)


class ItemTies(nn.Module):
    loadings: Tensor
    """[item, factor]. The last row serves an item that training did not see."""

    def __init__(self, items: int) -> None:
        super().__init__()
        self.register_buffer("loadings", torch.zeros(items + 1, min(items, MOST_FACTORS) + 1))

    def forward(self, noise: Tensor, shared: Tensor, items: Tensor) -> Tensor:
        """Each item's unit noise [item, ...] with its part of the `shared` noise [factor, ...], at unit size."""
        loadings = self.loadings[items]
        own = (1 - loadings.square().sum(1, keepdim=True)).clamp_min(0).sqrt()
        return torch.addmm(noise.flatten(1) * own, loadings, shared.flatten(1)).view_as(noise)
