"""The conditioner for forecasting: a location for each future cell, then quantiles about it."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from ssol.config import Layout, Settings
from ssol.nets.conditioners.located import PINNED_DEPTH, LocatedConditioner
from ssol.nets.conditioners.location import ForecastLocation, PointForecast, by_cycle
from ssol.nets.conditioners.spread import ForecastSpread, at_rows
from ssol.nets.conditioning import Conditioning, Windows


class ForecastConditioner(LocatedConditioner):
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
