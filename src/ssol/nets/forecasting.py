"""The conditioner for forecasting: a location for each future cell, then quantiles about it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad

from ssol.config import Layout, LocationSettings, Settings, SpreadSettings
from ssol.nets.conditioner import PINNED_DEPTH, Conditioner, Located
from ssol.nets.conditioning import Conditioning, Windows
from ssol.nets.gaps import bridge
from ssol.nets.known import KnownEffect
from ssol.nets.layers import ChannelMixing, CycleTables, dropout, phase_features, zero_linear
from ssol.nets.quantiles import QuantileHead

_RECENT = 96
_LONGEST_RECENT = 192
_ORDER_STATISTICS = 5
_LEAST_SCALE = 0.003
_SPEED = 10.0


@dataclass(frozen=True)
class _Forecast(Located):
    level: Tensor
    history: Tensor
    """In the window's own units, gaps filled."""
    future: Tensor
    staleness: Tensor
    """Rows since the last value."""


def _by_cycle(history: Tensor, period: int) -> Tensor:
    """[..., past cycle, phase], where phase 0 is that of the first future row."""
    return history[..., history.shape[-1] % period :].unflatten(-1, (-1, period))


def _seen_cycles(layout: Layout) -> list[int]:
    return [period for period in layout.cycles if period <= layout.lookback]


class ForecastLocation(nn.Module):
    """A blend of classical forecasts, corrected by a linear map and an MLP, on the normalised history.

    The blend has few weights and learns fast, so a short table gets a sound forecast before the rest can overfit.
    For the same reason only the blend reads a long history; the rest sees some 96 rows, in whole cycles.
    """

    leads: Tensor
    lead_basis: Tensor
    level_weights: Tensor

    def __init__(self, layout: Layout, settings: LocationSettings) -> None:
        super().__init__()
        self.lookback, self.periods, self.rate = layout.lookback, _seen_cycles(layout), settings.dropout
        period = next((period for period in self.periods if period <= _LONGEST_RECENT), 1)
        self.recent = min(layout.lookback, -(-_RECENT // period) * period)
        inputs, horizon, width = self.recent, layout.horizon, settings.width
        # Older rows set the level only when the recent ones are all missing.
        nearness = torch.where(torch.arange(layout.lookback, 0, -1) <= self.recent, 1.0, 1e-4)
        self.register_buffer("level_weights", nearness, persistent=False)
        self.effect = KnownEffect(layout) if layout.known else None
        self.tables = CycleTables(layout.channels, layout.clock_cycles, _SPEED)
        self.register_buffer("leads", torch.arange(horizon), persistent=False)
        decays = torch.exp(-self.leads / torch.tensor([[torch.inf], [100.0], [20.0], [4.0]]))
        self.register_buffer("lead_basis", decays, persistent=False)
        self.blend = nn.Parameter(torch.zeros(3 + 2 * len(self.periods), len(decays)))
        self.channel_blend = nn.Parameter(torch.zeros(layout.channels, *self.blend.shape))
        self.linear = zero_linear(inputs, horizon)
        self.enter = nn.Linear(inputs, width)
        self.channel = nn.Parameter(torch.zeros(layout.channels, width))
        self.timing = nn.Parameter(torch.zeros(2 * len(layout.clock_cycles), width))
        self.mixing = ChannelMixing(layout.channels, 8)
        self.mixing_gain = nn.Parameter(torch.zeros(self.mixing.rank, width))
        self.middle = nn.Linear(width, width)
        self.leave = zero_linear(width, horizon)

    def forward(self, values: Tensor, windows: Windows, generator: torch.Generator | None) -> _Forecast:
        lookback = self.lookback
        effect = None if self.effect is None else self.effect(windows.known, windows.clock)
        if effect is not None:
            values = values - effect[..., :lookback]
        missing = values.isnan()
        values, seen = values.nan_to_num(0.0), (~missing).float()
        count = seen.sum(-1, keepdim=True)
        level = (values @ self.level_weights / (seen @ self.level_weights).clamp_min(1e-6))[..., None]
        centred = (values - level) * seen
        # A window with few values leans on the table's own scale, which is one.
        prior = 3 * (1 - count / lookback) ** 4
        scale = ((centred.square().sum(-1, keepdim=True) + prior) / (count + prior) + _LEAST_SCALE**2).sqrt()
        cycle = self.tables(windows.clock)
        residual = centred / scale - cycle[..., :lookback]
        staleness = torch.zeros_like(level)
        if missing.is_cuda or missing.any():  # Asking a GPU would cost more than the work.
            bridged = bridge(residual.masked_fill(missing, torch.nan))
            residual, staleness = bridged.line, bridged.since[..., -1:].clamp_max(lookback)
        future = self._extend(residual, windows.clock[:, lookback], generator) + cycle[..., lookback:]
        location = torch.addcmul(level, scale, future)
        if effect is not None:
            location = location + effect[..., lookback:]
        return _Forecast(location, scale, level, residual + cycle[..., :lookback], future, staleness)

    @torch.no_grad()
    def repeat_last_value(self) -> None:
        """Become the naive forecast. The hidden layers stay, so that a warm start can learn again."""
        outputs = [self.linear, self.leave, *((self.effect.linear, self.effect.leave) if self.effect else ())]
        for weight in (self.blend, self.channel_blend, *(part for layer in outputs for part in layer.parameters())):
            weight.zero_()
        self.blend[0, 0] = 1 / _SPEED

    def _extend(self, history: Tensor, origin: Tensor, generator: torch.Generator | None) -> Tensor:
        inputs = history[..., -self.recent :]
        timing = phase_features(origin, self.tables.cycles) @ self.timing
        hidden = gelu(self.enter(inputs) + self.channel + timing[:, None])
        hidden = dropout(hidden + self.mixing(hidden, self.mixing_gain), self.rate, generator)
        hidden = dropout(gelu(self.middle(hidden)), self.rate, generator)
        return self._classical(history) + self.linear(inputs) + self.leave(hidden)

    def _classical(self, history: Tensor) -> Tensor:
        """Last value, recent mean, drift, and for each cycle its latest and its mean shape; weighted by lead."""
        weights = ((_SPEED * self.blend + self.channel_blend) @ self.lead_basis).unbind(1)
        span = self.periods[0] if self.periods else max(1, self.lookback // 8)
        recent, oldest = history[..., -span:].mean(-1, keepdim=True), history[..., :span].mean(-1, keepdim=True)
        future = weights[0] * history[..., -1:] + weights[1] * recent
        future = future + (weights[2] * (self.leads / self.lookback)) * (recent - oldest)
        for number, period in enumerate(self.periods):
            cycles, phase = _by_cycle(history, period), self.leads % period
            future = future + weights[3 + 2 * number] * cycles[..., -1, :].index_select(-1, phase)
            future = future + weights[4 + 2 * number] * cycles.mean(-2).index_select(-1, phase)
        return future


class ForecastSpread(nn.Module):
    """Quantiles from the lead time, the window's level and roughness, and past cycles' values at the same phase."""

    def __init__(self, layout: Layout, settings: SpreadSettings) -> None:
        super().__init__()
        self.layout = layout
        self.period = next(iter(_seen_cycles(layout)), 1)
        self.head = QuantileHead(_ORDER_STATISTICS + 5 + 2 * len(layout.clock_cycles) + layout.known, settings.width)
        self.summarise = nn.Linear(_ORDER_STATISTICS + 6, settings.width)
        self.channel = nn.Parameter(torch.zeros(layout.channels, settings.width))
        self.log_width = CycleTables(layout.channels, layout.clock_cycles[:1], 1.0)

    def plain_weights(self) -> list[tuple[Tensor, Tensor]]:
        """Weights, each with ones where it sets the width by lead time or roughness, and zeros elsewhere."""
        head = self.head
        by_lead, by_roughness = torch.zeros_like(head.enter.weight), torch.zeros_like(self.summarise.weight)
        by_lead[:, _ORDER_STATISTICS + 2 : _ORDER_STATISTICS + 5], by_roughness[:, [0, 3]] = 1, 1
        no_shift = torch.ones_like(head.leave.bias)
        no_shift[0] = 0
        inputs = [(head.enter.weight, by_lead), (self.summarise.weight, by_roughness)]
        return [*inputs, (head.leave.weight, no_shift[:, None]), (head.leave.bias, no_shift)]

    def summary(self, forecast: _Forecast) -> Tensor:
        """[window, channel, feature]; the first three are also the denoiser's context."""
        history = forecast.history
        roughness = (history.diff().abs().mean(-1, keepdim=True) + 0.01).log()
        lately = (history[..., -max(3, self.period // 2) :].diff().abs().mean(-1, keepdim=True) + 0.01).log()
        change = (history[..., self.period :] - history[..., : -self.period]).abs().nanmean(-1, keepdim=True)
        # An item is scaled by whatever history comes with it, so its level says nothing.
        level = torch.tanh(forecast.level / 3) * (0 if self.layout.pooled else 3)
        parts = (roughness, (change.nan_to_num(1.0) + 0.01).log(), forecast.unit.log().clamp_max(1.5), lately, level)
        recent = history[..., -_RECENT:]
        return torch.cat((*parts, forecast.staleness / self.layout.lookback, _order_statistics(recent)), dim=-1)

    def forward(self, forecast: _Forecast, summary: Tensor, windows: Windows, rows: Tensor) -> Tensor:
        layout, future = self.layout, forecast.future.index_select(-1, rows)[..., None]
        same_phase = _order_statistics(_by_cycle(forecast.history, self.period).transpose(-1, -2))
        lead = (rows + forecast.staleness)[..., None]
        clock, known = windows.clock[:, layout.lookback + rows], windows.known[:, layout.lookback + rows]
        timing = torch.cat((phase_features(clock, layout.clock_cycles), known), dim=-1)
        features = (
            same_phase.index_select(2, rows % self.period) - future,
            future,
            forecast.history[..., -1:, None] - future,
            lead.log1p() / 2 - 1,
            lead / layout.horizon,
            torch.exp(-lead / 4),
            timing[:, None].expand(-1, layout.channels, -1, -1),
        )
        shared = (self.summarise(summary) + self.channel)[:, :, None]
        return self.head(torch.cat(features, dim=-1), shared, self.log_width(clock)[..., None])


def _order_statistics(values: Tensor) -> Tensor:
    ranks = [round(place * (values.shape[-1] - 1) / (_ORDER_STATISTICS - 1)) for place in range(_ORDER_STATISTICS)]
    if values.is_cuda:
        ordered = values.sort(-1).values
        return torch.stack([ordered[..., rank] for rank in ranks], dim=-1)
    return torch.from_numpy(np.sort(values.numpy()).take(ranks, -1))  # Several times faster than torch's sort.


class ForecastConditioner(Conditioner):
    location: ForecastLocation
    spread: ForecastSpread
    pinnable: Tensor
    """[channel, 1]: whether a phase that lay on the floor in every past cycle stays there, as sunlight at night."""

    def __init__(self, layout: Layout, settings: Settings) -> None:
        super().__init__(layout)
        self.location = ForecastLocation(layout, settings.location)
        self.spread = ForecastSpread(layout, settings.spread)
        self.register_buffer("pinnable", torch.zeros(layout.channels, 1, dtype=torch.bool))

    def prepare(self, values: Tensor, clock: Tensor, floor: Tensor) -> None:
        period = self.spread.period
        cycles = self.layout.lookback // period
        if period == 1 or values.shape[-1] < (cycles + 1) * period:
            return
        raised, rests = _by_cycle(values > floor, period), _by_cycle(values <= floor, period)
        so_far = pad(raised.cumsum(1, dtype=torch.int32), (0, 0, 1, 0))
        quiet = so_far[:, cycles:-1] == so_far[:, : -cycles - 1]
        broke, held = ((quiet & outcome[:, cycles:]).sum((1, 2)) for outcome in (raised, rests))
        usual = raised.sum((1, 2)) / (raised | rests).sum((1, 2)).clamp_min(1)
        # Sparse counts are quiet by chance, and then rise about as often as ever.
        self.pinnable[:, 0] = (broke + 1) / (broke + held + 1) < 0.06 * usual

    def locate(self, windows: Windows, generator: torch.Generator | None = None) -> _Forecast:
        return self.location(self.without_outliers(windows.values[..., : self.layout.lookback]), windows, generator)

    def quantiles(self, windows: Windows, rows: Tensor | None = None) -> Tensor:
        return self._quantiles(windows, self.location.leads if rows is None else rows)[0]

    def _quantiles(self, windows: Windows, rows: Tensor) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            forecast = self.locate(windows)
        summary = self.spread.summary(forecast)
        offsets = self.spread(forecast, summary, windows, rows)
        unit = forecast.unit * self.typical_error
        return torch.addcmul(forecast.location.index_select(-1, rows)[..., None], unit[..., None], offsets), summary

    def forward(self, windows: Windows) -> tuple[Tensor, Conditioning]:
        quantiles, summary = self._quantiles(windows, self.location.leads)
        knots, pinned = quantiles.permute(0, 3, 1, 2), None
        if self.pinnable.any():
            past = _by_cycle(windows.values[..., : self.layout.lookback] - windows.floor, self.spread.period)
            quiet = (past <= 0).any(-2) & ~(past > 0).any(-2) & self.pinnable
            pinned = quiet.index_select(-1, self.location.leads % self.spread.period)
            knots = torch.where(pinned[:, None], windows.floor[:, None] - PINNED_DEPTH, knots)
        timing = phase_features(windows.clock[:, self.layout.lookback], self.layout.clock_cycles)
        context = torch.cat((summary[..., :3], timing[:, None].expand(-1, self.layout.channels, -1)), dim=-1)
        return knots, Conditioning(context, pinned)
