"""The prior on what the structure leaves of each series, or on its logarithm, corrected by trees and leaders."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ssol.devices import as_array
from ssol.messages import counted, listed
from ssol.methods.forecaster.correlations import RESPONSES
from ssol.methods.forecaster.experts.advice import Advice
from ssol.methods.forecaster.experts.traits import upright
from ssol.methods.forecaster.plain_laws import with_flags, with_plain_medians
from ssol.methods.forecaster.prior import Prior, load_prior
from ssol.methods.forecaster.schema import PriorLayout
from ssol.methods.forecaster.trees import Trees, features_of, recent_rows
from ssol.methods.marginals import PINNED_DEPTH
from ssol.nets.layers import by_phase
from ssol.nets.quantiles import KNOTS, thinned
from ssol.nets.windows import Conditioning, Windows, rest_of, with_structure
from ssol.prepare.structure.regression import Filter
from ssol.training.rows import Rows

MOST_CHANNELS = 32
_LONGEST_LAG, _MOST_ROWS = 64, 10_000
_LEAST_CORRELATION = 0.3
_CHANCE_CORRELATION = 4.5
"""In standard errors. The best of many channels and lags comes near that by chance."""
_LOG_OFFSET = 0.1
"""The share of a history's mean that is added before the logarithm is taken."""
_LOG_DEPTH = 3.0
"""How far below the logarithms the prior is told that zero lies, so that it does not scale their cycles."""
_LARGEST_GROWTH = 3.0
"""Beyond a history's largest value the way back from logarithms is a straight line, so that no tail explodes. The
median may first grow this much."""
_NO_CHANCE = -12.0
"""The log of a chance that is put down to a cause."""


def _usual_steps(values: Tensor) -> Tensor:
    """The mean change from one row to the next, outliers aside, along the last axis."""
    changes = values.diff().abs()
    return changes.minimum(10 * changes.nanmean(-1, keepdim=True)).nanmean(-1)


class Leaders(nn.Module):
    """Channels that move first. As far ahead as one leads, it serves as a known column."""

    channels: Tensor
    """[channel]: each one's leader."""
    lags: Tensor
    """0 where it has none."""
    slopes: Tensor
    """Of a channel on its leader, each in its own usual step. Their scales vary with the rows that a history holds."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        for name, kind in (("channels", torch.long), ("lags", torch.long), ("slopes", torch.float32)):
            self.register_buffer(name, torch.zeros(channels, dtype=kind))

    def applied(self, windows: Windows, every: Tensor, channels: Tensor) -> Windows:
        """With the leaders' effect among the structure's. `every` has all channels, the windows these `channels`."""
        count, _, rows = every.shape
        earlier = (torch.arange(rows, device=every.device) - self.lags[channels, None]).clamp_min(0)
        leading = every[torch.arange(count, device=every.device)[:, None], self.channels[channels]]
        leading = (leading - leading.nanmean(-1, keepdim=True)).nan_to_num()
        steps = _usual_steps(every)
        ratios = (steps / steps[:, self.channels]).nan_to_num(0, 0) * self.slopes * (self.lags > 0)
        shift = leading.gather(-1, earlier.expand_as(leading)) * ratios.gather(1, channels.expand(count, -1))[..., None]
        gain = torch.ones_like(shift) if windows.gain is None else windows.gain
        return replace(windows, gain=gain, shift=shift * (gain > 0) + (0 if windows.shift is None else windows.shift))

    def foreseen(self, every: Tensor) -> Tensor:
        """[window, channel, row]: the cells whose leader's value is there, neither in a gap nor still to come."""
        earlier = (torch.arange(every.shape[-1], device=every.device) - self.lags[:, None]).clamp_min(0)
        return ~every[:, self.channels[:, None], earlier].isnan() & (self.lags[:, None] > 0)

    def propose(self, values: np.ndarray, targets: np.ndarray, sieve: Filter) -> None:
        """For each target, the channel and the lag at which its swings are best foreseen, in rows [channel, row]."""
        values = values[:, -(min(_MOST_ROWS, values.shape[1]) // sieve.period * sieve.period) :]
        seen = (~np.isnan(values)).astype(np.float32)
        swings = sieve(np.nan_to_num(values).clip(-6, 6), seen) * seen
        sizes = np.sqrt(np.square(swings).sum(1)) + 1e-9
        unit, rows = swings / sizes[:, None], swings.shape[1]
        sizes /= _usual_steps(torch.from_numpy(values)).nan_to_num().numpy() + 1e-9
        lags = range(min(_LONGEST_LAG, rows // 4) + 1)
        correlations = np.stack([unit[targets, lag:] @ unit[:, : rows - lag].T for lag in lags], -1)
        for target, its in zip(targets.tolist(), correlations, strict=True):
            # One that is as like the target at no lag only moves with it.
            its *= (np.abs(its).argmax(1) > 0)[:, None]
            leader, lag = np.unravel_index(np.abs(its).argmax(), its.shape)
            if abs(its[leader, lag]) > max(_LEAST_CORRELATION, _CHANCE_CORRELATION / (seen[target].sum() + 1) ** 0.5):
                self.channels[target], self.lags[target] = int(leader), int(lag)
                self.slopes[target] = float(its[leader, lag] * sizes[target] / sizes[leader])


def _always_resting(rests: Tensor, seen: Tensor) -> Tensor:
    """From counts [..., place in a cycle]: where every value was on the floor, too often to be chance."""
    return (rests == seen) & (seen * (rests.sum(-1, keepdim=True) / seen.sum(-1, keepdim=True)).log() < _NO_CHANCE)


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
    walks: Tensor
    """[series, 1]"""
    white: Tensor
    """[series, 1]: those that are white noise, whose level the prior would follow a little."""
    sign: Tensor
    """[series, 1]: −1 where the prior saw the series upside down."""


class CorrectedPrior(Prior):
    logs: Tensor
    """[channel]: which are forecast by their logarithm, where their history allows it."""
    walks: Tensor
    """[channel]: random walks, whose median is their last value."""
    drivers: Tensor
    """[known feature]: those on which the experts regress within each history."""
    acting: Tensor
    """[known feature]: those that the trees are shown."""
    resting: Tensor
    """[place in the short cycle, channel]: where the whole table was always on its floor."""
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
        self.register_buffer("walks", torch.zeros_like(self.logs))

    def forget(self) -> None:
        """All that was learnt or chosen on a table."""
        load_prior(self)
        self.trees = Trees().to(self.logs.device)
        for choice in (self.logs, self.walks, self.drivers, self.acting, self.resting, self.leaders.lags):
            choice.zero_()
        self.tails.fill_(1)

    def find_rests(self, rows: Rows) -> None:
        cells = rows.values == rows.floor[rows.item].T, ~rows.values.isnan()
        self.resting.copy_(_always_resting(*(by_phase(part, rows.clock, self.period).T for part in cells)).T)

    def findings(self, channels: Sequence[str]) -> list[str]:
        leaders = zip(channels, self.leaders.channels.tolist(), self.leaders.lags.tolist(), strict=True)
        found = [f"{channels[leader]} leads {name} by {counted(lag, 'step')}" for name, leader, lag in leaders if lag]
        logged = [name for name, is_logged in zip(channels, self.logs.tolist(), strict=True) if is_logged]
        for name, steps in zip(channels, self.resting.sum(0).tolist(), strict=True):
            found += [f"{name} always rests for {steps} of the cycle's {self.period} steps"] * bool(steps)
        found += [f"{name} is a random walk" for name in compress(channels, self.walks.tolist())]
        return found + [f"logarithms suit {listed(logged)}"] * bool(logged)

    def view(self, windows: Windows, leads: np.ndarray, channels: Tensor) -> View:
        """`channels` [window or 1, channel] says which the windows hold."""
        assert windows.zero is not None and windows.grain is not None
        seen, logged, origin = replace(windows, values=rest_of(windows)), self.logs[channels, None], windows.zero
        marks = as_array(torch.cat((windows.floor, windows.ceiling, windows.zero), -1)).reshape(-1, 3)
        turned = upright(as_array(seen.values).reshape(len(marks), -1), marks)
        sign, zero = torch.from_numpy(turned).to(origin.device).view(2, *origin.shape)
        if self.logs.any():
            height = seen.values - windows.zero
            mean = height.nanmean(-1, keepdim=True)
            logged, origin = logged & (mean > 0) & ~(height < 0).any(-1, keepdim=True), origin - _LOG_OFFSET * mean
            # Among small counts the step from 0 to 1 would be the largest, and would swell the upper tail.
            logged &= _LOG_OFFSET * mean >= windows.grain
            values = torch.where(logged, (seen.values - origin).log(), seen.values)
            zero = torch.where(logged, (windows.zero - origin).log() - _LOG_DEPTH, zero)
            seen, sign = replace(seen, values=values, grain=windows.grain * ~logged), sign.masked_fill(logged, 1)
        is_any_turned = bool((sign < 0).any())
        rising = replace(seen, values=sign * seen.values if is_any_turned else seen.values, zero=sign * zero)
        advice = self.advice(rising, leads, self.drivers.nonzero()[:, 0].tolist())
        histories, zero = rising.values[..., : -self.layout.horizon].flatten(0, 1), (sign * zero).reshape(-1, 1)
        knots, white = with_plain_medians(self.quantiles(advice), advice, histories, zero, self.layout.periods)
        walks, sign = self.walks[channels].expand(windows.values.shape[:2]).reshape(-1, 1), sign.reshape(-1, 1)
        if is_any_turned:
            advice, knots = advice.times(sign), torch.where(sign < 0, -knots.flip(0), knots)
        return View(seen, advice, knots, logged, origin, walks, white, sign)

    def restored(self, view: View, knots: Tensor, windows: Windows, rows: Tensor | slice) -> Tensor:
        """[window, knot, channel, row] in the windows' units."""
        knots = thinned(knots, self.tails) if self.tails.min() < 1 else knots
        if self.walks.any():
            knots = knots + view.walks * (view.advice.last_value - knots[KNOTS // 2])
        knots = torch.addcmul(view.advice.centre, view.advice.unit, knots)
        knots = knots.unflatten(1, windows.values.shape[:2]).transpose(0, 1)
        if self.logs.any():
            most = view.windows.values.nan_to_num(-torch.inf).amax(-1, keepdim=True)[:, None]
            most = knots[:, KNOTS // 2, None].clamp(most, most + math.log(_LARGEST_GROWTH))
            plain = knots.minimum(most).exp() * (1 + (knots - most).relu()) + view.origin[:, None]
            knots = torch.where(view.logged[:, None], plain, knots)
        return with_flags(with_structure(knots, windows, rows), windows, rows, self.layout.periods, self.layout.horizon)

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
        told, white = self.told(view.advice, windows), view.white.view(*windows.values.shape[:2], 1)
        # The first response is the shock itself, and white noise has no other.
        told.context[..., :RESPONSES].masked_fill_(white, 0)
        told.context[..., :1].masked_fill_(white, 1)
        return knots, told

    def rested(self, knots: Tensor, windows: Windows) -> Tensor:
        """On the floor where the cycle has always been there, as the sun is at night.

        The prior leaves room for a surprise there, which costs its score too little for the trees to learn better.
        """
        horizon, period = self.layout.horizon, self.period
        history = windows.values[..., :-horizon]
        if period == 1 or not (on_floor := history == windows.floor).any():
            return knots
        places = torch.arange(horizon, device=knots.device) % period

        def by_place(cells: Tensor) -> Tensor:
            return pad(cells.float(), (-cells.shape[-1] % period, 0)).unflatten(-1, (-1, period)).sum(-2)

        rests, seen = by_place(on_floor), by_place(~history.isnan())
        as_in_the_table = self.resting[windows.clock[:, -horizon:] % period].mT & (rests == seen)[..., places]
        if windows.gain is not None:  # What a known column has kept shut, it may also open.
            shut = by_place((windows.gain[..., :-horizon] == 0) & ~history.isnan())
            as_in_the_table &= (shut < seen.clamp_min(1))[..., places] | (windows.gain[..., -horizon:] == 0)
        lately = _always_resting(rests, seen)[..., places] & (knots[:, KNOTS // 2] <= windows.floor)
        pinned = (as_in_the_table | lately) & (rests > 0).any(-1, keepdim=True)
        return torch.where(pinned[:, None], windows.floor[:, None] - PINNED_DEPTH, knots)

    def features(self, view: View, leads: np.ndarray, channels: Tensor, neighbours: Tensor) -> np.ndarray:
        """[feature, series, lead] for the trees. `neighbours` are every channel's recent rows."""
        windows = view.windows
        if windows.shift is not None:  # in the advice's units, which are the history's own
            unit = view.advice.unit.view_as(view.origin)
            unit = torch.where(view.logged, unit * view.advice.centre.view_as(unit).exp(), unit)
            windows = replace(windows, shift=windows.shift / unit)
        return features_of(self.layout, windows, view.advice, view.knots, leads, channels, neighbours, self.acting)
