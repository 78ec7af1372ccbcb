"""The prior on what the structure leaves of each series, as it is or as its logarithm, corrected by trees."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ssol.messages import counted, listed
from ssol.methods.forecaster.experts.advice import Advice
from ssol.methods.forecaster.features import features_of, recent_rows
from ssol.methods.forecaster.leaders import Leaders
from ssol.methods.forecaster.prior import Prior
from ssol.methods.forecaster.schema import PriorLayout
from ssol.methods.forecaster.trees import Trees
from ssol.nets.layers import by_phase
from ssol.nets.quantiles import KNOTS, thinned
from ssol.nets.windows import Conditioning, Windows, rest_of, with_structure
from ssol.training.rows import Rows

_LOG_OFFSET = 0.1
"""The share of a history's mean that is added before the logarithm is taken."""
_LOG_DEPTH = 3.0
"""How far below the logarithms the prior is told that zero lies, so that it does not scale their cycles."""
_LARGEST_GROWTH = 3.0
"""Beyond a history's largest value the way back from logarithms is a straight line, so that no tail explodes. The
median may first grow this much."""
_NO_CHANCE = -12.0
"""The log of a chance that is put down to a cause."""


def _always_zero(zeros: Tensor, seen: Tensor) -> Tensor:
    """From counts [..., place in a cycle]: where every value was zero, too often to be chance."""
    return (zeros == seen) & (seen * (zeros.sum(-1, keepdim=True) / seen.sum(-1, keepdim=True)).log() < _NO_CHANCE)


class View(NamedTuple):
    """Windows as the prior sees them, and what it makes of them."""

    windows: Windows
    advice: Advice
    knots: Tensor
    """[knot, series, lead] in the advice's units."""
    logged: Tensor
    """[window, channel, 1]"""
    origin: Tensor
    """Where the logarithm of a history would be that of zero."""


class CorrectedPrior(Prior):
    logs: Tensor
    """[channel]: which are forecast by their logarithm, where their history allows it."""
    drivers: Tensor
    """[known feature]: those on which the experts regress within each history."""
    acting: Tensor
    """[known feature]: those that the trees are shown."""
    resting: Tensor
    """[place in the short cycle, channel]: where the whole table was always at zero."""
    tails: Tensor
    """What is kept of the lower and the upper one, as `thinned` takes it."""

    def __init__(self, layout: PriorLayout, width: int) -> None:
        super().__init__(layout, width)
        self.trees, self.leaders = Trees(), Leaders(layout.channels)
        for name, size in (("logs", layout.channels), ("drivers", layout.known), ("acting", layout.known)):
            self.register_buffer(name, torch.zeros(size, dtype=torch.bool))
        self.period = next((int(one) for one in layout.periods[:1] if one == int(one)), 1)
        self.register_buffer("resting", torch.zeros(self.period, layout.channels, dtype=torch.bool))
        self.register_buffer("tails", torch.ones(2))

    def forget(self) -> None:
        """All that was chosen on a table."""
        self.trees = Trees().to(self.logs.device)
        for choice in (self.logs, self.drivers, self.acting, self.resting, self.leaders.lags):
            choice.zero_()
        self.tails.fill_(1)

    def find_rests(self, rows: Rows) -> None:
        assert rows.zero is not None
        cells = rows.values == rows.zero[rows.item].T, ~rows.values.isnan()
        self.resting.copy_(_always_zero(*(by_phase(part, rows.clock, self.period).T for part in cells)).T)

    def findings(self, channels: Sequence[str]) -> list[str]:
        leaders = zip(channels, self.leaders.channels.tolist(), self.leaders.lags.tolist(), strict=True)
        found = [f"{channels[leader]} leads {name} by {counted(lag, 'step')}" for name, leader, lag in leaders if lag]
        logged = [name for name, is_logged in zip(channels, self.logs.tolist(), strict=True) if is_logged]
        return found + [f"logarithms suit {listed(logged)}"] * bool(logged)

    def view(self, windows: Windows, leads: np.ndarray, channels: Tensor) -> View:
        """`channels` [window or 1, channel] says which the windows hold."""
        assert windows.zero is not None and windows.grain is not None
        seen, logged, origin = replace(windows, values=rest_of(windows)), self.logs[channels, None], windows.zero
        if self.logs.any():
            height = seen.values - windows.zero
            mean = height.nanmean(-1, keepdim=True)
            logged, origin = logged & (mean > 0) & ~(height < 0).any(-1, keepdim=True), origin - _LOG_OFFSET * mean
            values = torch.where(logged, (seen.values - origin).log(), seen.values)
            zero = torch.where(logged, (windows.zero - origin).log() - _LOG_DEPTH, windows.zero)
            seen = replace(seen, values=values, zero=zero, grain=windows.grain * ~logged)
        advice = self.advice(seen, leads, self.drivers.nonzero()[:, 0].tolist())
        return View(seen, advice, self.quantiles(advice), logged, origin)

    def restored(self, view: View, knots: Tensor, windows: Windows, rows: Tensor | slice) -> Tensor:
        """[window, knot, channel, row] in the windows' units."""
        knots = thinned(knots, self.tails) if self.tails.min() < 1 else knots
        knots = torch.addcmul(view.advice.centre, view.advice.unit, knots)
        knots = knots.unflatten(1, windows.values.shape[:2]).transpose(0, 1)
        if self.logs.any():
            most = view.windows.values.nan_to_num(-torch.inf).amax(-1, keepdim=True)[:, None]
            most = knots[:, KNOTS // 2, None].clamp(most, most + math.log(_LARGEST_GROWTH))
            plain = knots.minimum(most).exp() * (1 + (knots - most).relu()) + view.origin[:, None]
            knots = torch.where(view.logged[:, None], plain, knots)
        return with_structure(knots, windows, rows)

    def seen_truth(self, view: View, truth: Tensor, windows: Windows, rows: Tensor) -> Tensor:
        """[series, lead] in the advice's units."""
        effect: Any = {
            name: part if part is None else part[..., rows]
            for name, part in (("gain", windows.gain), ("shift", windows.shift))
        }
        rest = rest_of(replace(windows, values=truth, **effect))
        return view.advice.in_units(
            torch.where(view.logged, (rest - view.origin).clamp_min(1e-9).log(), rest).flatten(0, 1)
        )

    def forward(self, windows: Windows) -> tuple[Tensor, Conditioning]:
        leads, channels = (
            np.arange(self.layout.horizon),
            torch.arange(self.layout.channels, device=self.logs.device)[None],
        )
        view = self.view(windows, leads, channels)
        knots = view.knots
        if len(self.trees.leaves):
            recent = windows.values[..., : -len(leads)][..., -recent_rows(self.layout) :]
            knots = self.trees.corrected(knots, self.features(view, leads, channels, recent))
        knots, rows = self.restored(view, knots, windows, slice(-len(leads), None)), slice(-len(leads), None)
        if self.leaders.lags.any():
            led = self.leaders.applied(windows, windows.values, channels)
            its = self.view(led, leads, channels)
            is_led = self.leaders.foreseen(windows.values)[:, None, :, rows]
            knots = torch.where(is_led, self.restored(its, its.knots, led, rows), knots)
        return knots, self.told(view.advice, windows)

    def rested(self, knots: Tensor, windows: Windows) -> Tensor:
        """With no quantile above zero where the cycle has always been at zero, as the sun is at night.

        The prior leaves room for a surprise there, which costs its score too little for the trees to learn better.
        """
        assert windows.zero is not None
        horizon, period = self.layout.horizon, self.period
        if period == 1:
            return knots
        history, places = windows.values[..., :-horizon], torch.arange(horizon, device=knots.device) % period
        cycles = pad(history, (-history.shape[-1] % period, 0), value=torch.nan).unflatten(-1, (-1, period))
        zeros, seen = (cycles == windows.zero[..., None]).sum(-2), (~cycles.isnan()).sum(-2)
        as_in_the_table = self.resting[windows.clock[:, -horizon:] % period].mT & (zeros == seen)[..., places]
        rests = _always_zero(zeros, seen)[..., places] | as_in_the_table
        rests &= (windows.floor == windows.zero) & (knots[:, KNOTS // 2] <= windows.zero)
        return knots - ((knots[:, -1] - windows.zero).relu() * rests)[:, None]

    def features(self, view: View, leads: np.ndarray, channels: Tensor, neighbours: Tensor) -> np.ndarray:
        """[feature, series, lead] for the trees. `neighbours` are every channel's recent rows."""
        windows = view.windows
        if windows.shift is not None:  # in the advice's units, which are the history's own
            unit = view.advice.unit.view_as(view.origin)
            unit = torch.where(view.logged, unit * view.advice.centre.view_as(unit).exp(), unit)
            windows = replace(windows, shift=windows.shift / unit)
        return features_of(self.layout, windows, view.advice, view.knots, leads, channels, neighbours, self.acting)
