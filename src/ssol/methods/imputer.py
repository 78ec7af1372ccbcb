"""The imputer: quantiles about a corrected interpolation, and blocks that draw the gaps' scores jointly.

The correction draws on what is related to a gap: the other channels at the same time, and the cycles before and after.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad

from ssol.config import LocationSettings, Settings, SpreadSettings
from ssol.methods.marginals import PINNED_DEPTH, Located, LocatedConditioner, MarginalsTrainer
from ssol.methods.method import Method, Start
from ssol.methods.structure import find_structures
from ssol.nets.layers import Bridge, bridge, bridge_phases, by_phase, dropout, phase_features, zero_linear
from ssol.nets.network import ConditionedNetwork, Network
from ssol.nets.quantiles import KNOTS, QuantileHead
from ssol.nets.windows import Conditioning, Layout, Windows, rest_of, with_structure
from ssol.prepare.planning import Plan
from ssol.training.trainer import mean_where

_DILATIONS = (1, 2, 4, 8, 1)
_FAR = 4096.0
_FROM_TRUNK = 3
_PARTNERS = 3
_SECOND_DILATIONS = (1, 2)
_RIDGE = 0.01
_MOST_ROWS = 20_000
_REMOTE = 16
"""Rows from a channel's nearest value at which others begin to know its level better than it does."""


@dataclass(frozen=True)
class Filling(Located):
    bridged: Bridge
    hidden: Tensor
    """[window, row, feature]"""
    missing: Tensor


class DilatedLayer(nn.Module):
    """A residual convolution over [window, row, feature], as one matrix product, which a CPU does faster."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.convolve = nn.Linear(3 * width, width)

    def forward(self, hidden: Tensor) -> Tensor:
        rows, padded = hidden.shape[1], pad(hidden, (0, 0, self.dilation, self.dilation))
        return hidden + gelu(self.convolve(torch.cat((padded[:, :rows], hidden, padded[:, -rows:]), dim=-1)))


class GapLocation(nn.Module):
    """Interpolates what is left after the cycle's mean shape, and corrects that from all channels at once."""

    reaches: Tensor
    profile: Tensor
    """[phase, channel]"""
    step: Tensor
    """[channel, 1]: the usual change over a few rows, which puts smooth and rough channels on one footing."""

    def __init__(self, layout: Layout, settings: LocationSettings) -> None:
        super().__init__()
        channels, width = layout.channels, settings.width
        self.cycles, self.rate = layout.clock_cycles, settings.dropout
        self.register_buffer("profile", torch.zeros(max(self.cycles, default=1), channels))
        self.register_buffer("step", torch.ones(channels, 1))
        self.enter = nn.Linear(4 * channels + 2 * len(self.cycles) + layout.known, width)
        self.layers = nn.ModuleList(DilatedLayer(width, dilation) for dilation in _DILATIONS)
        self.leave = zero_linear(width, 3 * channels)
        self.register_buffer("reaches", torch.tensor([8.0, 40.0, 200.0]), persistent=False)
        self.reversion = nn.Parameter(torch.zeros(channels, 1, 3))

    def _shape(self, clock: Tensor) -> Tensor:
        """The profile at clock [window, channel, row]."""
        return self.profile.T.expand(len(clock), -1, -1).gather(-1, clock % len(self.profile))

    def forward(self, values: Tensor, windows: Windows, generator: torch.Generator | None) -> Filling:
        clock = windows.clock[:, None].expand_as(values)
        shape, outside = self._shape(clock), windows.outside
        if outside is not None:
            distance = outside[..., 1::2].nan_to_num(0.0).long()
            at = torch.stack((clock[..., 0] - distance[..., 0], clock[..., -1] + distance[..., 1]), dim=-1)
            outside = torch.stack((outside[..., ::2] - self._shape(at), outside[..., 1::2]), dim=-1).flatten(-2)
        bridged, missing = bridge(values - shape, outside), values.isnan()
        line, nearest = bridged.line, torch.minimum(bridged.since, bridged.until).clamp_max(_FAR)
        deviation = line - line.mean(-1, keepdim=True)
        slope = pad((line + shape).diff(), (1, 0)) / self.step
        cells = (deviation / (self.step + 0.3), torch.asinh(slope), missing.float(), torch.tanh(nearest / 6))
        rows = torch.cat(cells, dim=1).transpose(1, 2)
        hidden = self.enter(torch.cat((rows, phase_features(windows.clock, self.cycles), windows.known), dim=-1))
        for layer in self.layers:
            hidden = layer(hidden)
        shift, shrink, lean = self.leave(dropout(hidden, self.rate, generator)).transpose(1, 2).chunk(3, dim=1)
        # Far from any value, the line between two of them says less than the channel's mean.
        remoteness = 1 - torch.exp(-nearest[..., None] / self.reaches)
        reversion = (3 * self.reversion * remoteness).sum(-1)
        correction = shift * self.step + shrink * deviation + lean * (bridged.after - bridged.before) - reversion * line
        return Filling(line + shape + correction, self.step.expand(len(line), -1, 1), bridged, hidden, missing)


class GapSpread(nn.Module):
    """Quantiles from the distances to the nearest values, the local roughness and the location's hidden features."""

    def __init__(self, layout: Layout, settings: SpreadSettings, trunk: int) -> None:
        super().__init__()
        self.from_trunk = nn.Linear(trunk, _FROM_TRUNK * layout.channels)
        self.channel = nn.Parameter(torch.zeros(layout.channels, settings.width))
        self.head = QuantileHead(9 + _FROM_TRUNK, settings.width)

    def forward(self, filling: Filling, wanted: Tensor) -> Tensor:
        """Offsets [window, channel, row, knot]; zero but for the wanted cells."""
        bridged, unit, seen = filling.bridged, filling.unit, (~filling.missing).float()
        since, until = (distance.clamp(1, _FAR) for distance in (bridged.since, bridged.until))
        travelled = bridged.line.diff().abs().sum(-1, keepdim=True) / unit
        roughness = ((travelled + 0.5) / (seen.sum(-1, keepdim=True) + 0.5)).log().expand_as(seen)
        features = (
            (since * until / (since + until)).log(),
            since.log() / 3,
            until.log() / 3,
            roughness,
            seen.mean(1, keepdim=True).expand_as(seen),
            torch.asinh((bridged.before - bridged.line) / unit),
            torch.asinh((bridged.after - bridged.line) / unit),
            torch.asinh((filling.location - bridged.line) / unit) / 2,
            torch.asinh(filling.location),
        )
        trunk = self.from_trunk(filling.hidden / 3).unflatten(-1, (-1, _FROM_TRUNK)).transpose(1, 2)
        every = torch.cat((torch.stack(features, dim=-1), trunk), dim=-1)
        if not wanted.is_cpu:  # Picking the cells out would wait for the GPU to count them.
            offsets = self.head(every.movedim(-1, 0), self.channel.T[:, None, :, None], 0.5 * every[..., -1])
            return (offsets * wanted).movedim(0, -1)
        cells = wanted.nonzero(as_tuple=True)
        chosen = every[cells].T
        offsets = self.head(chosen, self.channel.T.index_select(1, cells[1]), 0.5 * chosen[-1])
        return every.new_zeros(*wanted.shape, KNOTS).index_put(cells, offsets.T)


class GapConditioner(LocatedConditioner):
    context, rows_a_step = 1, 24
    location_kind = GapLocation
    location: GapLocation
    spread: GapSpread
    resting: Tensor
    """[phase, channel]: phases at which a channel was always on its floor, as irradiance is at midnight."""

    def __init__(self, layout: Layout, settings: Settings) -> None:
        super().__init__(layout)
        self.location = self.location_kind(layout, settings.location)
        self.spread = GapSpread(layout, settings.spread, settings.location.width)
        period = min(layout.clock_cycles, default=1)
        self.register_buffer("resting", torch.zeros(period, layout.channels, dtype=torch.bool))

    def prepare(self, values: Tensor, clock: Tensor, floor: Tensor) -> None:
        values = values.clamp(self.fence[0], self.fence[1])
        seen, profile = ~values.isnan(), self.location.profile
        self.location.step.copy_((values[:, 2:] - values[:, :-2]).abs().nanmean(-1, True).nan_to_num(1.0) + 0.01)
        rest = values
        for period in self.layout.clock_cycles:
            if len(profile) % period == 0:
                count = by_phase(seen, clock, period)
                shape = bridge_phases(by_phase(rest.nan_to_num(0.0), clock, period) / (count + 2), count == 0)
                profile += shape.repeat(len(profile) // period, 1)
                rest = rest - shape[clock % period].T
        raised, period = values > floor, len(self.resting)
        expected = by_phase(seen, clock, period) * raised.sum(-1) / seen.sum(-1).clamp_min(1)
        self.resting.copy_((by_phase(raised, clock, period) == 0) & (expected > 6))

    def locate(self, windows: Windows, generator: torch.Generator | None = None) -> Filling:
        filling = self.location(self.without_outliers(rest_of(windows)), windows, generator)
        return replace(filling, location=with_structure(filling.location[:, None], windows, slice(None))[:, 0])

    def location_loss(self, error: Tensor, counted: Tensor, squared_weight: float) -> Tensor:
        """Windows with few hidden cells have few and small errors, which the long gaps of the others would drown."""
        share, squared = counted.mean((1, 2), keepdim=True), error.square()
        typical = (squared.mean((1, 2), keepdim=True) / share.clamp_min(1e-6) + 0.01).sqrt().detach()
        return mean_where(error.abs() + squared_weight * squared / typical, counted * (share + 0.05).rsqrt())

    def quantiles(self, windows: Windows, rows: Tensor | None = None) -> Tensor:
        with torch.no_grad():
            filling = self.locate(windows)
        wanted = windows.values.isnan() if windows.gain is None else windows.values.isnan() & (windows.gain > 0)
        if rows is not None:
            wanted = wanted & torch.zeros_like(wanted[0, 0]).index_fill_(0, rows, True)
        offsets, unit = self.spread(filling, wanted), filling.unit * self.typical_error
        quantiles = torch.addcmul(filling.location[..., None], unit[..., None], offsets)
        return quantiles if rows is None else quantiles.index_select(2, rows)

    def forward(self, windows: Windows) -> tuple[Tensor, Conditioning]:
        knots = self.quantiles(windows).permute(0, 3, 1, 2)
        pinned = self.resting[windows.clock % len(self.resting)].transpose(1, 2) & windows.floor.isfinite()
        knots = torch.where(pinned[:, None], windows.floor[:, None] - PINNED_DEPTH, knots)
        fixed = pinned | ~windows.values.isnan()
        return knots, Conditioning(fixed.float().mean(-1, keepdim=True), fixed)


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
        self.second = nn.ModuleList(DilatedLayer(width, dilation) for dilation in _SECOND_DILATIONS)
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
        before = torch.cat((before[..., :beyond], rest[..., :inside]), -1)
        return before, torch.cat((rest[..., beyond:], after[..., inside:]), -1)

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


class ImputerNetwork(ConditionedNetwork):
    parts: tuple[str, ...] = ("related", "gaps", "block")
    conditioner_kind: type[GapConditioner] = RelatedConditioner

    def __init__(self, layout: Layout, settings: Settings, seed: int = 0) -> None:
        super().__init__(layout, settings, seed, lambda: self.conditioner_kind(layout, settings))
        self._add_score_blocks(self.conditioner_kind.context, seed, gaps=True)


class Imputer(Method):
    network_kind: ClassVar[Any] = ImputerNetwork
    trainer_kind = MarginalsTrainer

    def _started(self, plan: Plan, network: Network, warm: bool) -> Start:
        return super()._started(plan if warm else self._learnt(plan, network), network, warm)

    def _learnt(self, plan: Plan, network: Network) -> Plan:
        schemas = find_structures(self._with_items(plan.schema), self._described(plan), network.settings)
        return replace(plan, schema=schemas[0])
