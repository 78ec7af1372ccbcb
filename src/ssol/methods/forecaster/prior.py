"""The pretrained conditioner: the experts' advice on each series, weighed."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from ssol.methods.forecaster.colouring import RESPONSES, Memory
from ssol.methods.forecaster.combiner import Combiner
from ssol.methods.forecaster.experts.advice import Advice
from ssol.methods.forecaster.experts.analysis import Histories
from ssol.methods.forecaster.experts.cycles import place_in_cycle
from ssol.methods.forecaster.schema import PriorLayout
from ssol.nets.layers import phase_features, zero_linear
from ssol.nets.quantiles import applied
from ssol.nets.windows import Conditioning, Windows

_CODE = 8
_SPEED = 8.0
_CACHED_CELLS = 4096
_TAIL = 4
"""Knots, on each side: those beyond 1.5 deviations."""


class Hints(nn.Module):
    """What only one table can teach the combiner: its channels, its calendar and its known columns. Silent at first."""

    def __init__(self, layout: PriorLayout, width: int) -> None:
        super().__init__()
        self.periods = layout.periods if layout.anchored else ()
        self.channel = nn.Parameter(torch.zeros(layout.channels, _CODE))
        self.phases = nn.ParameterList(torch.zeros(int(period), _CODE) for period in self.periods)
        self.codes = nn.Linear(_CODE * (1 + len(self.periods)), width, bias=False)
        self.features = zero_linear(1 + layout.known + 2 * len(self.periods), width)

    def extras(self, windows: Windows, rows: Tensor, channels: Tensor) -> Tensor:
        """[feature, series, lead]: the places to look up, and then the numbers. `channels` is [window, channel]."""
        clock = windows.clock[:, rows]
        places = [place_in_cycle(clock.cpu().numpy(), period) % int(period) for period in self.periods]
        phases = [torch.from_numpy(place).to(clock.device) for place in places]
        waves = [phase_features(phase, (int(period),)) for phase, period in zip(phases, self.periods, strict=True)]
        numbers = torch.cat((torch.ones_like(clock)[..., None], windows.known[:, rows].asinh(), *waves), -1)
        by_row = torch.cat((*(phase[None] for phase in phases), numbers.permute(2, 0, 1)))
        by_row = by_row.repeat_interleave(channels.shape[1], 1)
        return torch.cat((channels.reshape(1, -1, 1).expand(1, -1, len(rows)), by_row))

    def forward(self, extras: Tensor) -> Tensor:
        tables, cells = (self.channel, *self.phases), extras.flatten(1)
        codes = torch.cat([embedding(places.long(), table) for places, table in zip(cells, tables, strict=False)], -1)
        hint = torch.addmm(applied(self.features, cells[len(tables) :]), self.codes.weight, codes.T, alpha=_SPEED)
        return (_SPEED * hint).view(-1, *extras.shape[1:])


def thinned(knots: Tensor, tails: Tensor) -> Tensor:
    """Quantiles [knot, ...] whose lower and upper tail are as they were at `tails` of 1, and Gaussian ones at 0."""

    def tail(outwards: Tensor, kept: Tensor) -> Tensor:
        gaps = outwards.diff(dim=0)
        growth = (gaps[1:].abs() + 1e-9) / (gaps[:1].abs() + 1e-9)
        return outwards[1] + (gaps[:1] * growth.minimum(growth**kept)).cumsum(0)

    lower, upper = tail(knots[: _TAIL + 2].flip(0), tails[0]), tail(knots[-_TAIL - 2 :], tails[1])
    return torch.cat((lower.flip(0), knots[_TAIL:-_TAIL], upper))


class Prior(nn.Module):
    tails: Tensor

    def __init__(self, layout: PriorLayout, width: int) -> None:
        super().__init__()
        self.combiner, self.memory = Combiner(width), Memory(width)
        self.hints = Hints(layout, self.combiner.cell_width)
        self.register_buffer("tails", torch.ones(2))
        self.layout, self.context = layout, RESPONSES + 2 * len(self.hints.periods)

    def read(self, windows: Windows, leads: np.ndarray, channels: Tensor | None = None) -> tuple[Advice, Tensor]:
        """The advice and the extras of every window's every channel. A history may be shorter than the lookback."""
        assert windows.zero is not None and windows.grain is not None
        layout, (count, width, rows), device = self.layout, windows.values.shape, windows.values.device
        origin, known = rows - layout.horizon, None
        parts = (windows.values[..., :origin], windows.zero, windows.grain)
        values, zero, grain = (part.reshape(count * width, -1).cpu().numpy() for part in parts)
        if layout.drivers:
            known = windows.known[..., : layout.drivers].mT.cpu().numpy().repeat(width, 0)
        clock = windows.clock[:, origin].cpu().numpy().repeat(width)
        advice = Advice.of(Histories(values, zero, grain, clock, layout.periods, known), leads).to(device)
        channels = torch.arange(width, device=device).expand(count, -1) if channels is None else channels
        return advice, self.hints.extras(windows, torch.from_numpy(origin + leads).to(device), channels)

    def weigh(self, advice: Advice, extras: Tensor) -> Tensor:
        """Quantiles [knot, series, lead] in the advice's units."""
        return self.combiner(advice, self.hints(extras))

    def forward(self, windows: Windows) -> tuple[Tensor, Conditioning]:
        horizon, shape = self.layout.horizon, windows.values.shape[:2]
        advice, extras = self.read(windows, np.arange(horizon))
        step = len(advice.centre) if extras.is_cuda else max(1, _CACHED_CELLS // horizon)
        parts = (slice(first, first + step) for first in range(0, shape.numel(), step))
        knots = torch.cat([self.weigh(Advice(*(one[..., at, :] for one in advice)), extras[:, at]) for at in parts], 1)
        knots = thinned(knots, self.tails) if self.tails.min() < 1 else knots
        knots = torch.addcmul(advice.centre, advice.unit, knots).unflatten(1, shape).transpose(0, 1)
        cycles = tuple(map(int, self.hints.periods))
        timing = phase_features(windows.clock[:, -horizon, None], cycles).expand(*shape, -1)
        response = self.memory(advice.summary).unflatten(0, shape)
        return knots, Conditioning(torch.cat((response, timing), -1))
