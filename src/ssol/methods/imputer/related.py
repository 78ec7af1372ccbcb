"""Filling a gap from what is related to it: the other channels at the same time, and the cycles before and after."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from ssol.config import LocationSettings
from ssol.methods.imputer.interpolation import DilatedLayer, Filling, GapConditioner, GapLocation
from ssol.nets.gaps import Bridge, bridge
from ssol.nets.layers import zero_linear
from ssol.nets.windows import Layout, Windows

_PARTNERS = 3
_DILATIONS = (1, 2)
_RIDGE = 0.01
_MOST_ROWS = 20_000
_REMOTE = 16
"""Rows from a channel's nearest value at which others begin to know its level better than it does."""


def excursion(series: Tensor, gaps: Bridge) -> Tensor:
    """How far series [kind, window, channel, row] stray from their own line across each channel's gaps.

    An end of a gap that lies outside the window holds nothing; with both outside, a series strays from its mean.
    """
    rows = torch.arange(series.shape[-1], device=series.device)
    has_before, has_after = gaps.since <= rows, gaps.until < len(rows) - rows
    ends = (rows - gaps.since).clamp_min(0), (rows + gaps.until).clamp_max(len(rows) - 1)
    before, after = (series.gather(-1, end.long().expand_as(series)) for end in ends)
    share = torch.where(has_before & has_after, gaps.since / (gaps.since + gaps.until).clamp_min(1), has_after.float())
    return series - torch.where(has_before | has_after, before.lerp(after, share), series.mean(-1, keepdim=True))


class RelatedLocation(GapLocation):
    """A second pass over the first one's fill, which weighs what related series did across the same gap."""

    partners: Tensor
    """[partner, channel]: the channels whose changes are most like each channel's."""
    slopes: Tensor
    regression: Tensor
    """[2, channel, channel]: each channel's changes, and then its level, from those of all the others."""

    def __init__(self, layout: Layout, settings: LocationSettings) -> None:
        super().__init__(layout, settings)
        channels, width, partners = layout.channels, settings.width, min(_PARTNERS, layout.channels - 1)
        self.period = min(self.cycles, default=0)
        self.register_buffer("partners", torch.zeros(partners, channels, dtype=torch.long))
        self.register_buffer("slopes", torch.zeros(partners, channels, 1))
        self.register_buffer("regression", torch.zeros(2, channels, channels))
        self.reenter = nn.Linear(3 * channels, width)
        self.same_row = nn.Sequential(nn.Linear(2 * channels, width), nn.GELU(), nn.Linear(width, width))
        self.second = nn.ModuleList(DilatedLayer(width, dilation) for dilation in _DILATIONS)
        self.gates = zero_linear(width, (partners + 6 + 2 * bool(self.period)) * channels)

    @torch.no_grad()
    def relate(self, rest: Tensor) -> None:
        """From the training rows [channel, row] less their cycle's shape."""
        of_changes, of_levels = _covariance(rest[:, 2:] - rest[:, :-2]), _covariance(rest)
        for matrix, covariance in zip(self.regression, (of_changes, of_levels), strict=True):
            precision = torch.linalg.inv(covariance + torch.diag(_RIDGE * covariance.diag() + 1e-6))
            matrix.copy_(-(precision / precision.diag()[:, None]).fill_diagonal_(0))
        slopes = of_changes / (of_changes.diag() + 1e-6)
        chosen = (slopes * of_changes).fill_diagonal_(-1).topk(len(self.partners)).indices
        self.partners.copy_(chosen.T)
        self.slopes.copy_(slopes.gather(1, chosen).T[..., None])

    def _echoes(self, rest: Tensor, windows: Windows, clock: Tensor) -> tuple[Tensor, ...]:
        """The rows a cycle before and a cycle after: from the window's own fill, or else from beyond it."""
        if not self.period:
            return ()
        inside, beyond = max(0, rest.shape[-1] - self.period), min(self.period, rest.shape[-1])
        if windows.echoes is None:
            before = after = torch.zeros_like(rest)
        else:
            shapes = torch.stack([self._shape(clock + shift) for shift in (-self.period, self.period)], 1)
            before, after = bridge(windows.echoes - shapes).line.unbind(1)
        return (
            torch.cat((before[..., :beyond], rest[..., :inside]), -1),
            torch.cat((rest[..., beyond:], after[..., inside:]), -1),
        )

    def forward(self, values: Tensor, windows: Windows, generator: torch.Generator | None) -> Filling:
        first, clock = super().forward(values, windows, generator), windows.clock[:, None].expand_as(values)
        rest = torch.where(first.missing, first.location, values) - self._shape(clock)
        by_changes, by_levels = self.regression[:, None] @ rest
        partners = rest[:, self.partners].transpose(0, 1) * self.slopes[:, None]
        series = torch.stack((rest, by_changes, by_levels, *self._echoes(rest, windows, clock)))
        strays = excursion(torch.cat((series, partners)), first.bridged)
        remoteness = 1 - torch.exp(-((torch.minimum(first.bridged.since, first.bridged.until) / _REMOTE) ** 2))
        level = (by_levels - rest) * remoteness
        told = torch.cat((strays[0], strays[1], level), 1) / self.step.repeat(3, 1)
        hidden = first.hidden + self.reenter(told.clamp(-4, 4).mT)
        hidden = hidden + self.same_row(torch.cat((values.nan_to_num(0.0).clamp(-8, 8), first.missing), 1).mT)
        for layer in self.second:
            hidden = layer(hidden)
        hints = torch.cat((strays, torch.stack((level, rest * remoteness, self.step.expand_as(rest)))))
        gates = self.gates(hidden).unflatten(-1, (len(hints), -1)).permute(2, 0, 3, 1)
        return replace(first, location=first.location + (gates * hints).sum(0), hidden=hidden)


def _covariance(series: Tensor) -> Tensor:
    """Of the latest rows. Gaps count as the mean, which keeps it positive definite."""
    series = series[:, -_MOST_ROWS:]
    centred = (series - series.nanmean(-1, keepdim=True)).nan_to_num(0.0).double()
    return centred @ centred.T / max(1, centred.shape[1])


class RelatedConditioner(GapConditioner):
    location: RelatedLocation
    location_kind = RelatedLocation

    def prepare(self, values: Tensor, clock: Tensor, floor: Tensor) -> None:
        super().prepare(values, clock, floor)
        profile = self.location.profile
        self.location.relate(values.clamp(self.fence[0], self.fence[1]) - profile[clock % len(profile)].T)

    def locate(self, windows: Windows, generator: torch.Generator | None = None) -> Filling:
        if windows.echoes is not None:
            outlying = (windows.echoes < self.fence[0]) | (windows.echoes > self.fence[1])
            windows = replace(windows, echoes=windows.echoes.masked_fill(outlying, torch.nan))
        return super().locate(windows, generator)
