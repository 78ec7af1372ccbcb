"""The prior and the table's own network, their quantiles averaged."""

from dataclasses import replace

import torch
from torch import Tensor

from ssol.config import Layout, Settings
from ssol.nets.conditioners.base import Conditioner
from ssol.nets.conditioners.forecasting import ForecastConditioner
from ssol.nets.conditioners.prior import Prior
from ssol.nets.conditioning import KNOTS, Conditioning, Windows

# Below the floor any quantile is as good as another, so a deep one must not outvote a member that is above it.
_DEPTH = 0.02


class Blend(Conditioner):
    share: Tensor
    """[channel, lead]: the weight of the table's own network."""
    usual_discord: Tensor
    """How far apart the members can be on held-out rows. Far beyond that, the table's has met what it never saw."""

    def __init__(self, layout: Layout, settings: Settings) -> None:
        super().__init__()
        self.layout, self.prior = layout, Prior(layout, settings.prior.width)
        self.context = self.prior.context
        self.table = ForecastConditioner(layout.of_table, settings) if layout.table_lookback else None
        self.register_buffer("share", torch.zeros(layout.channels, layout.horizon))
        self.register_buffer("usual_discord", torch.ones(()))

    def members(self, windows: Windows) -> tuple[Tensor, Tensor, Conditioning]:
        """The prior's quantiles, the table's, and what the prior tells the denoiser."""
        assert self.table is not None
        rows, (knots, conditioning) = self.table.layout.window, self.prior(windows)
        cut = {name: getattr(windows, name)[:, -rows:] for name in ("clock", "known")}
        own = self.table(replace(windows, values=windows.values[..., -rows:], **cut))[0]
        least = windows.floor[:, None] - _DEPTH
        return knots.maximum(least), own.maximum(least), conditioning

    def trust(self, windows: Windows, prior: Tensor, own: Tensor) -> Tensor:
        """[window, channel, 1]: 1 where the table's network is at home, and 0 on a short or a strange history."""
        history = windows.values[..., -self.layout.of_table.window : -self.layout.horizon]
        present = (~history.isnan()).float().mean(-1, keepdim=True)
        return (2 * present).clamp_max(1) ** 2 / (1 + (discord(prior, own) / (2.5 * self.usual_discord)) ** 6)

    def forward(self, windows: Windows) -> tuple[Tensor, Conditioning]:
        if self.table is None or not self.share.any():
            return self.prior(windows)
        prior, own, conditioning = self.members(windows)
        return prior.lerp(own, (self.share * self.trust(windows, prior, own))[:, None]), conditioning


def discord(prior: Tensor, own: Tensor) -> Tensor:
    """[window, channel, 1]: the distance between the members' quantiles, in the narrower of their bands."""
    widths = ((knots[:, KNOTS - 4] - knots[:, 3]).mean(-1, keepdim=True) for knots in (prior, own))
    return (prior - own)[:, 3:-3:3].abs().mean((1, 3))[..., None] / (torch.minimum(*widths) + _DEPTH)
