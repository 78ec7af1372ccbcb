"""A series that only ever repeats a few kinds of day, such as on and off, is drawn as its own past days.

Smooth quantiles blur such modes, and no order of the draws can part them again. A day is one short cycle.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ssol.compiled import compiled, inner
from ssol.devices import as_array
from ssol.nets.quantiles import KNOTS
from ssol.nets.windows import Windows, rest_of, with_structure, without_structure

_SHORTEST_CYCLE, _LEAST_DAYS, _MOST_DAYS = 5, 14, 112
_TWIN = 0.05
"""How far a day lies from its nearest other, at most, as a share of the variance of the days and of the forecast."""
_FARTHEST = 2
"""A drawn day that lies this many of the days' variances from them all is something new, and stays."""


class PastDays(NamedTuple):
    window: int
    channel: int
    days: Tensor
    """[day, place], without the structure's effect, as is `today`."""
    today: Tensor
    """The rows of the day that has begun."""


def past_days(windows: Windows, knots: Tensor, period: float) -> list[PastDays]:
    """Of each series whose days all have a twin that is much nearer than its quantiles could come."""
    horizon, length = knots.shape[-1], int(period)
    rows = windows.values.shape[-1] - horizon
    count = min(_MOST_DAYS, rows // max(1, length) - 1)
    if length != period or length < _SHORTEST_CYCLE or count < _LEAST_DAYS:
        return []
    history, found = rest_of(windows)[..., :rows], []
    band = knots[:, [4, KNOTS - 5], :, :length].maximum(windows.floor[:, None]).diff(dim=1)[:, 0]
    firsts = rows - as_array(windows.clock[:, rows]) % length - count * length
    repeats = _have_twins(as_array(history), firsts, count, length, as_array((band / 3).square().mean(-1)))
    for at, channel in np.argwhere(repeats).tolist():
        days, today = history[at, channel, firsts[at] :].tensor_split([count * length])
        found.append(PastDays(at, channel, days.view(count, -1)[~days.view(count, -1).isnan().any(1)], today))
    return found


@compiled
def _have_twins(history: np.ndarray, firsts: np.ndarray, count: int, length: int, foreseen: np.ndarray) -> np.ndarray:
    """[window, channel], from the days that begin at each window's `firsts`, and the forecasts' variances."""
    found, days = np.zeros(foreseen.shape, np.bool_), np.zeros((length, count), np.float32)
    for at in range(len(history)):
        for channel in range(history.shape[1]):
            values, whole, squares = history[at, channel, firsts[at] :], 0, 0.0
            for day in range(count):
                has_gap = False
                for place in range(length):
                    days[place, whole] = values[day * length + place]
                    has_gap |= np.isnan(days[place, whole])
                whole += not has_gap
            for place in range(length):
                mean = np.nanmean(values[place : count * length : length])
                for day in range(whole):
                    squares += (days[place, day] - mean) ** 2
            allowed = _TWIN * min(squares, foreseen[at, channel] * whole * length)
            for day in range(whole):
                if allowed > 0:  # Most series use it up within a few days.
                    allowed -= _to_nearest(days, whole, day)
            found[at, channel] = allowed > 0 and whole >= _LEAST_DAYS
    return found


@inner
def _to_nearest(days: np.ndarray, count: int, day: int) -> float:
    """The square distance from one of the first `count` days [place, day] to another."""
    apart, nearest = np.zeros(count, np.float32), np.inf
    for place in range(len(days)):
        own = days[place, day]
        for other in range(count):
            apart[other] += (days[place, other] - own) * (days[place, other] - own)
    for other in range(count):
        if apart[other] < nearest and other != day:
            nearest = apart[other]
    return nearest


def recalled(paths: Tensor, windows: Windows, found: list[PastDays]) -> Tensor:
    """Each day of these series' paths [window, sample, channel, row] becomes the past day nearest to it."""
    horizon, rest = paths.shape[-1], paths
    if windows.gain is not None and windows.shift is not None and windows.zero is not None:
        parts = (part[:, None, :, -horizon:] for part in (windows.gain, windows.shift, windows.zero))
        rest = without_structure(paths, *parts)
    nearest = torch.full_like(paths, torch.nan)
    for at, channel, days, today in found:
        length, ahead = days.shape[1], slice(len(today), len(today) + horizon)
        drawn = torch.cat((today.expand(paths.shape[1], -1), rest[at, :, channel]), 1)
        drawn, centre = pad(drawn, (0, -drawn.shape[1] % length), value=torch.nan), days.mean(0)
        weights = (~drawn.isnan()).float()
        weights[:, : len(today)] *= length  # What has happened outweighs all that is drawn.
        drawn, weights = (
            (drawn.view(len(drawn), -1, length) - centre).nan_to_num(),
            weights.view(len(drawn), -1, length),
        )
        closest = (weights @ (days - centre).square().T - 2 * (weights * drawn) @ (days - centre).T).argmin(-1)
        misses = (weights * (drawn + centre - days[closest]).square()).sum(-1) / weights.sum(-1)
        is_new = misses > _FARTHEST * days.var(0).mean()
        nearest[at, :, channel] = days[closest].masked_fill(is_new[..., None], torch.nan).flatten(1)[:, ahead]
    nearest = with_structure(nearest, windows, slice(-horizon, None))
    return torch.where(nearest.isnan() | rest.isnan(), paths, nearest)
