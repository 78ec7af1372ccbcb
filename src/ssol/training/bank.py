"""The diffusion's training set: windows that have been through the frozen conditioner once."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ssol.nets.network import TRAINING_LIMIT, Network
from ssol.nets.windows import Conditioning
from ssol.training.rows import WindowSource

_MOST_CELLS = 48_000_000
_BATCH_CELLS = 100_000


@dataclass(frozen=True)
class Bank:
    clean: Tensor
    """[window, channel, row], in half precision."""
    conditioning: Conditioning
    network: Network | None = None
    """The one whose colour the noise takes."""

    def __len__(self) -> int:
        return len(self.clean)

    @property
    def device(self) -> torch.device:
        return self.clean.device

    def draw(self, count: int, generator: torch.Generator) -> tuple[Tensor, Conditioning]:
        return self.take(self.pick(count, generator))

    def take(self, index: Tensor | slice) -> tuple[Tensor, Conditioning]:
        """Clean windows [window, 1, channel, row], and their conditioning."""
        clean = self.clean[index][:, None].float()
        if self.conditioning.given is None:
            clean = clean.clamp_(-TRAINING_LIMIT, TRAINING_LIMIT)
        return clean, self.conditioning.take(index)

    def noise(self, conditioning: Conditioning, generator: torch.Generator) -> Tensor:
        """[window, 1, channel, row]"""
        channels, rows = self.clean.shape[1:]
        shape = (len(conditioning.context), 1, channels, rows if self.network is None else self.network.noise_rows)
        noise = torch.randn(shape, generator=generator, device=self.clean.device)
        return noise if self.network is None else self.network.coloured(conditioning, noise)

    def pick(self, count: int, generator: torch.Generator) -> Tensor:
        return torch.randint(len(self), (count,), generator=generator, device=generator.device)


def mean_where(errors: Tensor, counted: Tensor) -> Tensor:
    return (errors * counted).sum() / counted.sum().clamp_min(1)


def mean_over_drawn(errors: Tensor, conditioning: Conditioning) -> Tensor:
    if conditioning.fixed is None:
        return errors.mean()
    return mean_where(errors, ~conditioning.fixed[:, None])


@torch.no_grad()
def build_bank(network: Network, source: WindowSource, count: int) -> Bank:
    cells = network.layout.channels * network.length
    count = min(count, max(16, _MOST_CELLS // cells))
    generator = torch.Generator(network.device).manual_seed(0)
    batches = (network.clean(*batch, generator) for batch in source.spread(count, max(1, _BATCH_CELLS // cells)))
    parts: Any = [(clean.half(), told.context, told.fixed, told.given) for clean, told in batches]
    clean, context, fixed = (torch.cat(column) for column in list(zip(*parts, strict=True))[:3])
    given = None if parts[0][3] is None else torch.cat([part[3] for part in parts])
    return Bank(clean, Conditioning(context, fixed if fixed.any() else None, given), network)
