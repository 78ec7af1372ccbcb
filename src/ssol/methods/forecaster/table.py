"""The table's own network: where it puts each future cell, with the known columns' effect, and quantiles about it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from ssol.config import LocationSettings, Settings, SpreadSettings
from ssol.methods.marginals import PINNED_DEPTH, Located, LocatedConditioner
from ssol.nets.layers import ChannelMixing, CycleTables, bridge, dropout, gelu, phase_features, zero_linear
from ssol.nets.quantiles import QuantileHead
from ssol.nets.windows import Conditioning, Layout, Windows
from ssol.training.rows import Examples

_LAGS = 3
_USUAL_SPAN = 8
_WIDTH = 32
_EFFECT_SPEED = 5.0
_SWING = 3.0
RECENT = 96
_LONGEST_RECENT = 192
_LEAST_SCALE = 0.003
_SPEED = 10.0
_ORDER_STATISTICS = 5
_SHIFT_FACTORS = (1.0, 0.5, 0.0)
_STALE_SHARE = 0.04


class KnownEffect(nn.Module):
    """An additive effect on each channel: linear in this row and the two before, plus a small network.

    A column's swing about its local mean has a weight of its own: a warm afternoon does not act like a warm week.
    The network also sees the row's place in the cycles, since a holiday matters more at noon than at night.
    """

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.cycles = layout.clock_cycles
        self.span = next((period for period in layout.cycles if period <= layout.lookback), _USUAL_SPAN)
        self.linear = zero_linear(layout.known * (_LAGS + 1), layout.channels)
        self.enter = nn.Linear(layout.known + 2 * len(self.cycles), _WIDTH)
        self.leave = zero_linear(_WIDTH, layout.channels)

    def forward(self, known: Tensor, clock: Tensor) -> Tensor:
        """[window, row, feature] -> [window, channel, row]"""
        lagged = pad(known, (0, 0, _LAGS - 1, 0), mode="replicate").unfold(1, _LAGS, 1).flatten(2)
        lagged = torch.cat((lagged, _SWING * (known - _local_means(known, self.span // 2))), dim=-1)
        hidden = silu(_EFFECT_SPEED * self.enter(torch.cat((known, phase_features(clock, self.cycles)), dim=-1) / 2))
        return (_EFFECT_SPEED * self.linear(lagged) + self.leave(hidden)).transpose(1, 2)


def _local_means(known: Tensor, reach: int) -> Tensor:
    """Of the rows within `reach` of each. Running sums cost the same at any reach, which pooling does not."""
    sums = pad(known.cumsum(1, dtype=torch.float64), (0, 0, 1, 0))
    rows = torch.arange(known.shape[1], device=known.device)
    first, stop = (rows - reach).clamp_min(0), (rows + reach + 1).clamp_max(len(rows))
    return (sums.index_select(1, stop) - sums.index_select(1, first)).float() / (stop - first)[:, None]


@dataclass(frozen=True)
class PointForecast(Located):
    level: Tensor
    history: Tensor
    """In the window's own units, gaps filled."""
    future: Tensor
    staleness: Tensor
    """Rows since the last value."""
    timing: Tensor
    """[window, 1, feature]: the first future row's place in each cycle."""


def by_cycle(history: Tensor, period: int) -> Tensor:
    """[..., past cycle, phase], where phase 0 is that of the first future row."""
    return history[..., history.shape[-1] % period :].unflatten(-1, (-1, period))


def seen_cycles(layout: Layout) -> list[int]:
    return [period for period in layout.cycles if period <= layout.lookback]


class ForecastLocation(nn.Module):
    """A blend of classical forecasts, corrected by a linear map and an MLP, on the normalised history.

    The blend has few weights and learns fast, so a short table gets a sound forecast before the rest can overfit.
    For the same reason only the blend reads a long history; the rest sees some 96 rows, in whole cycles.
    """

    phases: Tensor
    lead_basis: Tensor
    lead_share: Tensor
    level_weights: Tensor
    landmarks: Tensor

    def __init__(self, layout: Layout, settings: LocationSettings) -> None:
        super().__init__()
        self.lookback, self.periods, self.rate = layout.lookback, seen_cycles(layout), settings.dropout
        period = next((period for period in self.periods if period <= _LONGEST_RECENT), 1)
        self.recent = min(layout.lookback, -(-RECENT // period) * period)
        inputs, horizon, width = self.recent, layout.horizon, settings.width
        for name, constant in self._constants(horizon).items():
            self.register_buffer(name, constant, persistent=False)
        self.effect = KnownEffect(layout) if layout.known else None
        self.tables = CycleTables(layout.channels, layout.clock_cycles, _SPEED)
        self.blend = nn.Parameter(torch.zeros(3 + 2 * len(self.periods), len(self.lead_basis)))
        self.channel_blend = nn.Parameter(torch.zeros(layout.channels, *self.blend.shape))
        self.linear = zero_linear(inputs, horizon)
        self.enter = nn.Linear(inputs, width)
        self.channel = nn.Parameter(torch.zeros(layout.channels, width))
        self.timing = nn.Parameter(torch.zeros(2 * len(layout.clock_cycles), width))
        self.mixing = ChannelMixing(layout.channels, 8)
        self.mixing_gain = nn.Parameter(torch.zeros(self.mixing.rank, width))
        self.middle = nn.Linear(width, width)
        self.leave = zero_linear(width, horizon)

    def _constants(self, horizon: int) -> dict[str, Tensor]:
        leads, ages = torch.arange(horizon), torch.arange(self.lookback, 0, -1)
        # Older rows set the level only when the recent ones are all missing.
        nearness = torch.where(ages <= self.recent, 1.0, 1e-4)
        span = self.periods[0] if self.periods else max(1, self.lookback // 8)
        newest, oldest = (ages <= span) / span, (ages > self.lookback - span) / span
        return {
            "phases": leads % torch.tensor(self.periods, dtype=torch.int64)[:, None],
            "lead_basis": torch.exp(-leads / torch.tensor([[torch.inf], [100.0], [20.0], [4.0]])),
            "lead_share": leads / self.lookback,
            "level_weights": (nearness / nearness.sum())[:, None],
            "landmarks": torch.stack(((ages == 1).float(), newest, newest - oldest), dim=-1),
        }

    def forward(self, values: Tensor, windows: Windows, generator: torch.Generator | None) -> PointForecast:
        lookback = self.lookback
        effect = None if self.effect is None else self.effect(windows.known, windows.clock)
        if effect is not None:
            values = values - effect[..., :lookback]
        past_cycle, future_cycle = self.tables(windows.clock).split((lookback, len(self.lead_share)), -1)
        if not values.is_cpu or values.isnan().any():  # Asking a GPU would cost more than the work.
            level, scale = self._level_and_scale_with_gaps(values)
            # The gradient through a NaN would be NaN, even where it is not used.
            missing = values.isnan()
            bridged = bridge(((values.nan_to_num(0.0) - level) / scale - past_cycle).masked_fill(missing, torch.nan))
            residual, staleness = bridged.line, bridged.since[..., -1:].clamp_max(lookback)
            history = residual + past_cycle
        else:
            level = values @ self.level_weights
            centred = values - level
            scale = ((centred * centred).mean(-1, keepdim=True) + _LEAST_SCALE**2).sqrt()
            history = centred / scale
            residual, staleness = history - past_cycle, torch.zeros_like(level)
        timing = phase_features(windows.clock[:, lookback : lookback + 1], self.tables.cycles)
        inputs = residual[..., -self.recent :].contiguous()
        hidden = gelu(self.enter(inputs) + self.channel + timing @ self.timing)
        hidden = dropout(hidden + self.mixing(hidden, self.mixing_gain), self.rate, generator)
        hidden = dropout(gelu(self.middle(hidden)), self.rate, generator)
        future = self._with_classical(self.linear(inputs) + self.leave(hidden) + future_cycle, residual)
        location = torch.addcmul(level, scale, future)
        if effect is not None:
            location = location + effect[..., lookback:]
        return PointForecast(location, scale, level, history, future, staleness, timing)

    def _level_and_scale_with_gaps(self, values: Tensor) -> tuple[Tensor, Tensor]:
        values, seen = values.nan_to_num(0.0), (~values.isnan()).float()
        count = seen.sum(-1, keepdim=True)
        level = values @ self.level_weights / (seen @ self.level_weights).clamp_min(1e-9)
        # A window with few values leans on the table's own scale, which is one.
        prior = 3 * (1 - count / self.lookback) ** 4
        squares = ((values - level) * seen).square().sum(-1, keepdim=True)
        return level, ((squares + prior) / (count + prior) + _LEAST_SCALE**2).sqrt()

    def _with_classical(self, future: Tensor, history: Tensor) -> Tensor:
        """Add the last value, recent mean, drift, and each cycle's latest and mean shape; weighted by lead."""
        weights = (torch.add(self.channel_blend, self.blend, alpha=_SPEED) @ self.lead_basis).unbind(1)
        last, recent, drift = (history @ self.landmarks).split(1, -1)
        forecasts = [last, recent, drift * self.lead_share]
        for period, phase in zip(self.periods, self.phases, strict=True):
            cycles = by_cycle(history, period)
            forecasts += [shape.index_select(-1, phase) for shape in (cycles.select(-2, -1), cycles.mean(-2))]
        for weight, forecast in zip(weights, forecasts, strict=True):
            future.addcmul_(weight, forecast)
        return future


class ForecastSpread(nn.Module):
    """Quantiles from the lead time, the window's level and roughness, and past cycles' values at the same phase."""

    leads: Tensor
    phases: Tensor

    def __init__(self, layout: Layout, settings: SpreadSettings) -> None:
        super().__init__()
        self.layout = layout
        self.period = next(iter(seen_cycles(layout)), 1)
        self.register_buffer("leads", torch.arange(float(layout.horizon)), persistent=False)
        self.register_buffer("phases", torch.arange(layout.horizon) % self.period, persistent=False)
        self.head = QuantileHead(_ORDER_STATISTICS + 5 + 2 * len(layout.clock_cycles) + layout.known, settings.width)
        self.summarise = nn.Linear(_ORDER_STATISTICS + 6, settings.width)
        self.channel = nn.Parameter(torch.zeros(layout.channels, settings.width))
        self.log_width = CycleTables(layout.channels, layout.clock_cycles[:1], 1.0)

    def summary(self, forecast: PointForecast) -> Tensor:
        """[window, channel, feature]; the first three are also the denoiser's context."""
        history, period, lookback = forecast.history, self.period, self.layout.lookback
        steps = history.diff().abs_()
        by_period = (
            (history[..., period:] - history[..., :-period]).abs_() if period < lookback else torch.ones_like(steps)
        )
        changes = [part.mean(-1) for part in (steps, by_period, steps[..., 1 - max(3, period // 2) :])]
        roughness, change, lately = torch.stack(changes, -1).add_(0.01).log_().split(1, -1)
        # An item is scaled by whatever history comes with it, so its level says nothing.
        level = torch.tanh(forecast.level / 3) * (0 if self.layout.pooled else 3)
        parts = (roughness, change, forecast.unit.log().clamp_max_(1.5), lately, level, forecast.staleness / lookback)
        return torch.cat((*parts, _order_statistics(history[..., -RECENT:])), dim=-1)

    def forward(self, forecast: PointForecast, summary: Tensor, windows: Windows, rows: Tensor | None) -> Tensor:
        """Offsets [knot, window, channel, row], for the chosen rows or all."""
        layout, future = self.layout, at_rows(forecast.future, rows)
        same_phase = _order_statistics(by_cycle(forecast.history, self.period).mT).permute(3, 0, 1, 2)
        leads, phases = at_rows(self.leads, rows), at_rows(self.phases, rows)
        lead, clock = leads + forecast.staleness, at_rows(windows.clock[:, layout.lookback :], rows)
        timing = phase_features(clock, layout.clock_cycles).permute(2, 0, 1)
        if layout.known:
            timing = torch.cat((timing, at_rows(windows.known[:, layout.lookback :].permute(2, 0, 1), rows)))
        by_lead = lead.log1p() / 2 - 1, lead / layout.horizon, (lead / -4).exp()
        by_cell = torch.stack((future, forecast.history[..., -1:] - future, *by_lead))
        by_row = timing.unsqueeze(2).expand(-1, -1, layout.channels, -1)
        features = same_phase.index_select(-1, phases) - future, by_cell, by_row
        shared = (self.summarise(summary) + self.channel).permute(2, 0, 1).unsqueeze(-1)
        return self.head(torch.cat(features), shared, self.log_width(clock))


def at_rows(cells: Tensor, rows: Tensor | None) -> Tensor:
    return cells if rows is None else cells.index_select(-1, rows)


def _order_statistics(values: Tensor) -> Tensor:
    ranks = [round(place * (values.shape[-1] - 1) / (_ORDER_STATISTICS - 1)) for place in range(_ORDER_STATISTICS)]
    if not values.is_cpu:
        ordered = values.sort(-1).values
        return torch.stack([ordered[..., rank] for rank in ranks], dim=-1)
    return torch.from_numpy(np.sort(values.numpy()).take(ranks, -1))  # Several times faster than torch's sort.


class ForecastConditioner(LocatedConditioner):
    rows_a_step = 16
    location: ForecastLocation
    spread: ForecastSpread
    pinnable: Tensor
    """[channel, 1]: whether a phase that lay on the floor in every past cycle stays there, as sunlight at night."""

    def __init__(self, layout: Layout, settings: Settings) -> None:
        super().__init__(layout)
        self.context = 3 + 2 * len(layout.clock_cycles)
        self.location = ForecastLocation(layout, settings.location)
        self.spread = ForecastSpread(layout, settings.spread)
        self.register_buffer("pinnable", torch.zeros(layout.channels, 1, dtype=torch.bool))

    def prepare(self, values: Tensor, clock: Tensor, floor: Tensor) -> None:
        period = self.spread.period
        cycles = self.layout.lookback // period
        if period == 1 or values.shape[-1] < (cycles + 1) * period:
            return
        raised, rests = by_cycle(values > floor, period), by_cycle(values <= floor, period)
        so_far = pad(raised.cumsum(1, dtype=torch.int32), (0, 0, 1, 0))
        quiet = so_far[:, cycles:-1] == so_far[:, : -cycles - 1]
        broke, held = ((quiet & outcome[:, cycles:]).sum((1, 2)) for outcome in (raised, rests))
        usual = raised.sum((1, 2)) / (raised | rests).sum((1, 2)).clamp_min(1)
        # Sparse counts are quiet by chance, and then rise about as often as ever.
        self.pinnable[:, 0] = (broke + 1) / (broke + held + 1) < 0.06 * usual

    def locate(self, windows: Windows, generator: torch.Generator | None = None) -> PointForecast:
        return self.location(self.without_outliers(windows.values[..., : self.layout.lookback]), windows, generator)

    def location_loss(self, error: Tensor, counted: Tensor, squared_weight: float) -> Tensor:
        flat = error.flatten()
        return (flat.abs().sum() + squared_weight * flat.dot(flat)) / counted.sum().clamp_min(1)

    def spread_examples(self, examples: Examples, generator: torch.Generator) -> Examples:
        """Cut a few histories short, so that bands widen after a trailing gap even if the training rows had none."""
        values, lookback = examples.windows.values, self.layout.lookback
        chance, length = torch.rand(2, *values.shape[:2], 1, generator=generator, device=values.device)
        late = torch.arange(values.shape[-1], device=values.device) >= lookback * (1 - 1.5 * length**2)
        stale = late & (chance < _STALE_SHARE)
        return Examples(replace(examples.windows, values=values.masked_fill(stale, torch.nan)), examples.truth)

    @torch.no_grad()
    def settle_spread(self, validate: Callable[[], Tensor]) -> None:
        """The head moves the median by what the location missed in training, which later rows may not bear out."""
        head = self.spread.head
        trained, losses = copy.deepcopy(head.state_dict()), {}
        for factor in _SHIFT_FACTORS:
            head.scale_shift(factor)
            losses[factor] = float(validate())
            head.load_state_dict(trained)
        head.scale_shift(min(losses, key=losses.__getitem__))

    def quantiles(self, windows: Windows, rows: Tensor | None = None) -> Tensor:
        return self._quantiles(windows, rows)[0].permute(1, 2, 3, 0)

    def _quantiles(self, windows: Windows, rows: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """[knot, window, channel, row], with the window's summary and timing."""
        with torch.no_grad():
            forecast = self.locate(windows)
        summary = self.spread.summary(forecast)
        offsets, unit = self.spread(forecast, summary, windows, rows), forecast.unit * self.typical_error
        return torch.addcmul(at_rows(forecast.location, rows), unit, offsets), summary, forecast.timing

    def forward(self, windows: Windows) -> tuple[Tensor, Conditioning]:
        quantiles, summary, timing = self._quantiles(windows, None)
        knots, pinned = quantiles.transpose(0, 1), None
        if self.pinnable.any():
            past = by_cycle(windows.values[..., : self.layout.lookback] - windows.floor, self.spread.period)
            quiet = (past <= 0).any(-2) & ~(past > 0).any(-2) & self.pinnable
            pinned = quiet.index_select(-1, self.spread.phases)
            knots = torch.where(pinned[:, None], windows.floor[:, None] - PINNED_DEPTH, knots)
        context = torch.cat((summary[..., :3], timing.expand(-1, self.layout.channels, -1)), dim=-1)
        return knots, Conditioning(context, pinned)
