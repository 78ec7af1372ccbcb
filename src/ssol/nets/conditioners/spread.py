"""The quantiles of each future cell about its location."""

import numpy as np
import torch
from torch import Tensor, nn

from ssol.config import Layout, SpreadSettings
from ssol.nets.conditioners.location import RECENT, PointForecast, by_cycle, seen_cycles
from ssol.nets.conditioners.quantiles import QuantileHead
from ssol.nets.conditioning import Windows
from ssol.nets.layers import CycleTables, phase_features

_ORDER_STATISTICS = 5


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

    def plain_weights(self) -> list[tuple[Tensor, Tensor]]:
        """Weights, each with ones where it sets the width by lead time or roughness, and zeros elsewhere."""
        head = self.head
        by_lead, by_roughness = torch.zeros_like(head.enter.weight), torch.zeros_like(self.summarise.weight)
        by_lead[:, _ORDER_STATISTICS + 2 : _ORDER_STATISTICS + 5], by_roughness[:, [0, 3]] = 1, 1
        no_shift = torch.ones_like(head.leave.bias)
        no_shift[0] = 0
        inputs = [(head.enter.weight, by_lead), (self.summarise.weight, by_roughness)]
        return [*inputs, (head.leave.weight, no_shift[:, None]), (head.leave.bias, no_shift)]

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
