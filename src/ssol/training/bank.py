"""The diffusion's training set: windows that have been through the frozen conditioner once."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ssol.nets.conditioning import Conditioning, to_scores
from ssol.nets.network import Network
from ssol.nets.standardising import standardised_truth
from ssol.training.marginals import mean_where
from ssol.training.rows import Examples, WindowSource

_MOST_CELLS = 48_000_000
_SCORE_LIMIT = 30.0
# Calibration needs to know how far out a score was; the diffusion should not chase it.
_TRAINING_LIMIT = 4.5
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
            clean = clean.clamp_(-_TRAINING_LIMIT, _TRAINING_LIMIT)
        return clean, self.conditioning.take(index)

    def noise(self, conditioning: Conditioning, generator: torch.Generator) -> Tensor:
        """[window, 1, channel, row]"""
        channels, rows = self.clean.shape[1:]
        shape = (len(conditioning.context), 1, channels, rows if self.network is None else self.network.noise_rows)
        noise = torch.randn(shape, generator=generator, device=self.clean.device)
        return noise if self.network is None else self.network.coloured(conditioning, noise)

    def pick(self, count: int, generator: torch.Generator) -> Tensor:
        return torch.randint(len(self), (count,), generator=generator, device=generator.device)


def mean_over_drawn(errors: Tensor, conditioning: Conditioning) -> Tensor:
    if conditioning.fixed is None:
        return errors.mean()
    return mean_where(errors, ~conditioning.fixed[:, None])


@torch.no_grad()
def build_bank(network: Network, source: WindowSource, count: int) -> Bank:
    cells = network.layout.channels * network.length
    count = min(count, max(16, _MOST_CELLS // cells))
    generator = torch.Generator(network.device).manual_seed(0)
    parts = [_entry(network, batch, generator) for batch in source.spread(count, max(1, _BATCH_CELLS // cells))]
    clean, context, fixed = (torch.cat(column) for column in list(zip(*parts, strict=True))[:3])
    given = None if network.conditioner is not None else torch.cat([part[3] for part in parts])
    return Bank(clean, Conditioning(context, fixed if fixed.any() else None, given), network)


def whole_windows(network: Network, examples: Examples) -> tuple[Tensor, Conditioning]:
    """For a network without a conditioner: the truth [window, channel, row] as its blocks draw it."""
    windows, truth = examples
    standardised = "bands" in network.parts
    clean = standardised_truth(windows, truth, network.layout) if standardised else truth.clamp(-1000, 1000)
    clean = pad(clean, (network.length - truth.shape[-1], 0), value=torch.nan)
    return _without_unknowns(clean, network.condition(windows)[1])


def _without_unknowns(clean: Tensor, conditioning: Conditioning) -> tuple[Tensor, Conditioning]:
    """A cell with no truth is fixed like an observed one: it is neither drawn nor scored."""
    fixed = clean.isnan() if conditioning.fixed is None else clean.isnan() | conditioning.fixed
    return clean.masked_fill(fixed, 0), replace(conditioning, fixed=fixed)


def _normal_scores(network: Network, examples: Examples, generator: torch.Generator) -> tuple[Tensor, Conditioning]:
    windows, truth = examples
    knots, conditioning = network.condition(windows)
    assert knots is not None
    clean = to_scores(knots, truth.clamp(windows.floor, windows.ceiling)).clamp(-_SCORE_LIMIT, _SCORE_LIMIT)
    # A value on a bound could have had any score beyond the bound's.
    share = torch.rand(truth.shape, generator=generator, device=truth.device).clamp_min(1e-4)
    for on_bound, sign in ((truth <= windows.floor, 1), (truth >= windows.ceiling, -1)):
        if on_bound.any():
            beyond = sign * torch.special.ndtri(share * torch.special.ndtr(sign * clean))
            clean = torch.where(on_bound, beyond.clamp(-_TRAINING_LIMIT, _TRAINING_LIMIT), clean)
    if windows.grain is not None and windows.grain.any():
        clean = torch.where(windows.grain > 0, _scores_of_counts(knots, examples, share), clean)
    return _without_unknowns(clean, conditioning)


def _entry(network: Network, examples: Examples, generator: torch.Generator) -> tuple[Any, ...]:
    whole = network.conditioner is None
    clean, told = whole_windows(network, examples) if whole else _normal_scores(network, examples, generator)
    return clean.half(), told.context, told.fixed, told.given


def _scores_of_counts(knots: Tensor, examples: Examples, share: Tensor) -> Tensor:
    """A count could have had any of the scores whose draws round to it; this is the one at `share` of their chance."""
    windows, truth = examples
    assert windows.grain is not None
    low, high = (to_scores(knots, truth + side * windows.grain) for side in (-0.5, 0.5))
    low, high = (
        low.masked_fill(truth <= windows.floor, -torch.inf),
        high.masked_fill(truth >= windows.ceiling, torch.inf),
    )
    chance = torch.special.ndtr(low).lerp(torch.special.ndtr(high), share)
    return torch.special.ndtri(chance).clamp(low, high).clamp(-_SCORE_LIMIT, _SCORE_LIMIT)
