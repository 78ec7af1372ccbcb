"""The forecaster on tensors: quantiles, noise with each series' own dependence, and the blocks.

The quantiles are the prior's and those of the table's own network, averaged in shares that held-out rows choose.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from ssol.config import Settings
from ssol.devices import together
from ssol.methods.forecaster.corrected import CorrectedPrior
from ssol.methods.forecaster.correlations import DOUBTS, RESPONSES, ChannelCorrelations, ItemCorrelations, colour
from ssol.methods.forecaster.prior import Prior, censored_pinball, spread_counts
from ssol.methods.forecaster.recall import past_days, recalled
from ssol.methods.forecaster.schema import PriorLayout
from ssol.methods.forecaster.table import ForecastConditioner
from ssol.nets.network import ConditionedNetwork, Sampler
from ssol.nets.quantiles import KNOTS
from ssol.nets.windows import Conditioning, Windows, rest_of, with_structure
from ssol.training.rows import ForecastWindows

# Below the floor any quantile is as good as another, so a deep one must not outvote a member that is above it.
_DEPTH = 0.02
_SHARES = 11
_MOST_CELLS, _BATCH_CELLS = 150_000, 20_000
# The held-out horizons at which their evidence counts as much as the even share, and a channel's as much as all.
_EVEN_SHARE, _EVEN_PRIOR, _CHANNEL_PRIOR = 0.35, 4, 60
_LEAST_SHARE = 0.12


class Blend(nn.Module):
    share: Tensor
    """[channel, lead]: the weight of the table's own network."""
    usual_discord: Tensor
    """How far apart the members can be on held-out rows. Far beyond that, the table's has met what it never saw."""

    def __init__(self, layout: PriorLayout, settings: Settings, prior: Prior) -> None:
        super().__init__()
        self.layout, self.prior = layout, prior
        self.context = self.prior.context
        self.table = ForecastConditioner(layout.of_table, settings) if layout.table_lookback else None
        self.register_buffer("share", torch.zeros(layout.channels, layout.horizon))
        self.register_buffer("usual_discord", torch.ones(()))

    def members(self, windows: Windows) -> tuple[Tensor, Tensor, Conditioning]:
        """The prior's quantiles, the table's, and what the prior tells the denoiser."""
        assert self.table is not None
        table, rows = self.table, self.table.layout.window

        def of_table() -> Tensor:
            cut = {name: getattr(windows, name)[:, -rows:] for name in ("clock", "known")}
            own = table(replace(windows, values=rest_of(windows)[..., -rows:], **cut))[0]
            return with_structure(own, windows, slice(-self.layout.horizon, None))

        (knots, conditioning), own = together(windows.values, lambda: self.prior(windows), of_table)
        least = windows.floor[:, None] - _DEPTH
        return knots.maximum(least), own.maximum(least), conditioning

    def trust(self, windows: Windows, prior: Tensor, own: Tensor) -> Tensor:
        """[window, channel, 1]: 1 where the table's network is at home, and 0 on a short or a strange history."""
        history = windows.values[..., -self.layout.of_table.window : -self.layout.horizon]
        present = (~history.isnan()).float().mean(-1, keepdim=True)
        return (2 * present).clamp_max(1) ** 2 / (1 + (discord(prior, own) / (2.5 * self.usual_discord)) ** 6)

    def forward(self, windows: Windows) -> tuple[Tensor, Conditioning]:
        if self.table is None or not self.share.any():
            knots, conditioning = self.prior(windows)
        else:
            prior, own, conditioning = self.members(windows)
            knots = prior.lerp(own, (self.share * self.trust(windows, prior, own))[:, None])
        return self.prior.rested(knots, windows), conditioning


def _band(knots: Tensor) -> Tensor:
    return (knots[:, KNOTS - 4] - knots[:, 3]).mean(-1, keepdim=True)


def discord(prior: Tensor, own: Tensor) -> Tensor:
    """[window, channel, 1]: the distance between the members' quantiles, in the narrower of their bands."""
    return (prior - own)[:, 3:-3:3].abs().mean((1, 3))[..., None] / (_band(prior).minimum(_band(own)) + _DEPTH)


@torch.no_grad()
def choose_shares(blend: Blend, source: ForecastWindows) -> None:
    layout, device = source.layout, source.starts.device
    cells, generator = layout.channels * layout.horizon, torch.Generator(device).manual_seed(0)
    batches = list(source.spread(max(16, min(1000, _MOST_CELLS // cells)), max(1, min(128, _BATCH_CELLS // cells))))
    members = [blend.members(batch.windows)[:2] for batch in batches]
    blend.usual_discord.copy_(torch.cat([discord(*pair) for pair in members]).quantile(0.8).clamp_min(0.05))
    shares, losses = torch.linspace(0, 1, _SHARES, device=device), []
    for (windows, truth), (prior, own) in zip(batches, members, strict=True):
        truth = spread_counts(truth, windows.grain, generator).maximum(windows.floor)
        towards = ((own - prior) * blend.trust(windows, prior, own)[:, None]).transpose(0, 1)
        knots = (prior.transpose(0, 1) + share * towards for share in shares)
        losses.append(torch.stack([censored_pinball(one, truth, windows.floor) for one in knots]))
    stretches = len(source) / layout.horizon + 1
    blend.share.copy_(_best_shares(torch.cat(losses, 1), shares, stretches))


def _best_shares(losses: Tensor, shares: Tensor, stretches: float) -> Tensor:
    """From losses [share, window, channel, lead] to a share for each channel that changes smoothly with the lead."""
    # A few wild windows, which neither member foresaw, are not to decide for all.
    sizes = losses.mean((0, 3), keepdim=True)
    losses = (losses / (sizes / (4 * sizes.mean(1, keepdim=True) + 1e-9)).clamp_min(1)).mean(1)
    places = (torch.arange(losses.shape[-1], device=losses.device) + 2.0).log()
    anchors = torch.linspace(float(places[0]), float(places[-1]), 4, device=losses.device)
    nearness = torch.exp(-((places[:, None] - anchors) ** 2)) + 1e-6
    losses = losses @ nearness
    own, common = shares[losses.argmin(0)], shares[losses.sum(1).argmin(0)]
    chosen = common + (own - common) * stretches / (stretches + _CHANNEL_PRIOR)
    chosen = chosen + (_EVEN_SHARE - chosen) * _EVEN_PRIOR / (stretches + _EVEN_PRIOR)
    by_lead = chosen @ (nearness / nearness.sum(1, keepdim=True)).T
    return by_lead * (by_lead.mean() >= _LEAST_SHARE)


class ForecasterNetwork(ConditionedNetwork):
    """Noise is coloured before it enters the blocks. Silent blocks pass it on, and so can be left out."""

    layout: PriorLayout
    conditioner: Blend
    own_parts: tuple[str, ...] = ("prior", "trees")
    operator_pays: Tensor
    """Whether held-out rows preferred the trained operator to the shipped one."""

    def __init__(self, layout: PriorLayout, settings: Settings, seed: int = 0, has_blocks: bool = True) -> None:
        super().__init__(layout, settings, seed, lambda: self._marginals(layout, settings))
        self.parts = (*self.own_parts, *["table"] * bool(layout.table_lookback), *["block"] * has_blocks)
        self.has_blocks, self.noise_rows = has_blocks, self.length + DOUBTS
        # On a history unlike any in training, the operator would move both of a pair alike, and so the median.
        self.is_symmetric = "trees" in self.parts
        if has_blocks:
            self._add_score_blocks(self.conditioner.context, seed)
        self.register_buffer("operator_pays", torch.tensor(has_blocks), persistent=has_blocks and "trees" in self.parts)
        # This name and `item_ties` are keys of stored weights.
        self.channel_ties = ChannelCorrelations(layout.channels)
        self.serve(layout)

    def _marginals(self, layout: PriorLayout, settings: Settings) -> Blend:
        return Blend(layout, settings, CorrectedPrior(layout, settings.prior.width))

    def serve(self, layout: PriorLayout) -> None:
        """The items' correlations are then to be measured."""
        self.layout, self.items_move_together = layout, bool(layout.items)
        self.item_ties = ItemCorrelations(layout.items) if layout.items else None

    def for_rare_values(self) -> "ForecasterNetwork":
        """With the prior's whole tails, which also allow for a band that is too narrow by chance."""
        if not isinstance(self.conditioner.prior, CorrectedPrior):
            return self
        network = copy.deepcopy(self)
        cast(CorrectedPrior, network.conditioner.prior).tails.fill_(1)
        return network

    def findings(self, channels: Sequence[str]) -> list[str]:
        return self.conditioner.prior.findings(channels)

    def shared_among(self, noise: Tensor, items: Sequence[int], seeds: Sequence[tuple[int, int]]) -> Tensor:
        return noise if self.item_ties is None else self.item_ties(noise, items, seeds)

    def coloured(self, conditioning: Conditioning, noise: Tensor) -> Tensor:
        return colour(self.channel_ties(noise), conditioning.context[..., :RESPONSES], self.layout.periods)

    def _draw(self, conditioning: Conditioning, noise: Tensor, samples: int, sampler: Sampler) -> Tensor:
        is_silent = not self.has_blocks or (sampler.method == "operator" and not self.operator_pays)
        return super()._draw(conditioning, noise, samples, Sampler("copula") if is_silent else sampler)

    def _finished(self, paths: Callable[[slice], Tensor], rows: slice, windows: Windows, knots: Tensor) -> Tensor:
        found = past_days(windows, knots, min(self.layout.periods, default=1)) if "trees" in self.parts else []
        return recalled(paths(slice(None)), windows, found)[..., rows] if found else paths(rows)
