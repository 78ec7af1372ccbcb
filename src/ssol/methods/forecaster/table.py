"""The table's own network: the quantiles of each future cell about its location."""

import copy
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ssol.config import Settings, SpreadSettings
from ssol.methods.forecaster.location import RECENT, ForecastLocation, PointForecast, by_cycle, seen_cycles
from ssol.methods.marginals import PINNED_DEPTH, LocatedConditioner
from ssol.nets.layers import CycleTables, phase_features
from ssol.nets.quantiles import QuantileHead
from ssol.nets.windows import Conditioning, Layout, Windows
from ssol.training.rows import Examples

_ORDER_STATISTICS = 5
_SHIFT_FACTORS = (1.0, 0.5, 0.0)
_STALE_SHARE = 0.04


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
        by_cell = (
            future,
            forecast.history[..., -1:] - future,
            lead.log1p() / 2 - 1,
            lead / layout.horizon,
            (lead / -4).exp(),
        )
        features = (
            same_phase.index_select(-1, phases) - future,
            torch.stack(by_cell),
            timing.unsqueeze(2).expand(-1, -1, layout.channels, -1),
        )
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
        stale = (torch.arange(values.shape[-1], device=values.device) >= lookback * (1 - 1.5 * length**2)) & (
            chance < _STALE_SHARE
        )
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
