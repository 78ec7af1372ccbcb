"""Choosing, on held-out rows, how far the table's own network is believed beside the prior."""

import torch
from torch import Tensor

from ssol.nets.conditioners.blend import Blend, discord
from ssol.training.lessons import censored_pinball, spread_counts
from ssol.training.rows import ForecastWindows

_SHARES = 11
_MOST_CELLS, _BATCH_CELLS = 150_000, 20_000
# The held-out horizons at which their evidence counts as much as the even share, and a channel's as much as all.
_EVEN_SHARE, _EVEN_PRIOR, _CHANNEL_PRIOR = 0.35, 4, 60
_LEAST_SHARE = 0.12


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
