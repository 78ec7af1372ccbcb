"""Laws whose best forecast is known, and which the prior would only blur: a random walk, a flag and white noise."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from ssol.nets.quantiles import knot_scores
from ssol.nets.windows import Windows, rest_of, with_structure

_LEAST_HORIZONS, _LEAST_STEPS, _MOST_ERRORS = 50, 400, 2.5
_MEMORY, _LEAST_REPEATS = 200, 4
_NO_MEMORY = 1.2
"""A mean change over the mean distance from the mean. Independent values have 1.4."""
_WHITE_ROWS, _CHANCE, _PEAK, _MOST_TIES = 384, 3.0, 4.5, 0.1
"""The rows that are tested; the deviations that a test, and one value, may reach; and the share of repeats."""


def are_walks(values: Tensor, horizon: int) -> Tensor:
    """For rows [channel, row]: whether changes grow with the lag as a random walk's do, on enough rows to tell."""
    steps = values.diff().square()
    count, variance = (~steps.isnan()).sum(1), steps.nanmean(1)
    walks = (count >= max(_LEAST_STEPS, _LEAST_HORIZONS * horizon)) & (variance > 0)
    for lag in (2, 4, max(8, horizon)):
        ratio = (values[walks, lag:] - values[walks, :-lag]).square().nanmean(1) / (lag * variance[walks])
        error = (2 * (2 * lag - 1) * (lag - 1) / (3 * lag * count[walks])).sqrt()
        walks[walks.clone()] = (ratio - 1).abs() < _MOST_ERRORS * error
    return walks


def _means(values: Tensor, periods: Sequence[float], origin: int) -> Tensor:
    """Of rows [..., row] from `origin` on, as in a Markov chain: the last state fades into the usual share."""
    places = torch.arange(values.shape[-1], device=values.device)
    weights = ((places - origin) / _MEMORY).clamp(-30, 0).exp() * ~values.isnan()
    usual = ((values * weights).nansum(-1, keepdim=True) / weights.sum(-1, keepdim=True)).expand_as(values)
    for period in (int(one) for one in periods if one == int(one)):
        cycles = pad(values - usual, (0, -len(places) % period), value=torch.nan).unflatten(-1, (-1, period))
        shape, counts = cycles.nanmean(-2, keepdim=True), (~cycles.isnan()).sum(-2)
        shape, noise = shape[..., 0, :], (cycles - shape).square().nanmean((-2, -1))[..., None] / (counts - 1)
        belief = (1 - noise / shape.square().nanmean(-1, keepdim=True)).clamp(0, 1) * (counts >= _LEAST_REPEATS)
        usual = usual + (belief * shape).nan_to_num()[..., places % period]
    rest = values - usual
    staying = (rest[..., 1:] * rest[..., :-1]).nanmean(-1, keepdim=True) / rest.square().nanmean(-1, keepdim=True)
    return usual + (rest[..., origin - 1, None] * staying.clamp(0, 1) ** (places - origin + 1).relu()).nan_to_num()


def with_flags(knots: Tensor, windows: Windows, rows: Tensor | slice, periods: Sequence[float], horizon: int) -> Tensor:
    """Quantiles [window, knot, channel, row]. Those of a flag are replaced by ones whose draws round to its chances."""
    assert windows.grain is not None
    floor, grain = windows.floor[:, None], windows.grain[:, None]
    if not (flags := windows.ceiling[:, None] - floor < 1.5 * grain).any():
        return knots
    values = rest_of(windows)
    means = with_structure(_means(values, periods, values.shape[-1] - horizon)[:, None, :, rows], windows, rows)
    least = 0.5 / (1 + (~values.isnan()).sum(-1)[:, None, :, None])
    scores = torch.special.ndtri(((means - floor) / grain).nan_to_num(0.5).clamp(least, 1 - least))
    return torch.where(flags, floor + grain * (0.5 + scores + knot_scores(knots.device)[:, None, None]), knots)


def is_white_noise(histories: Tensor, periods: Sequence[float]) -> Tensor:
    """[series, 1] for `histories` [series, row]: whether the last rows show no drift, cycle, peak or new level."""
    if histories.shape[1] < _WHITE_ROWS:
        return torch.zeros(len(histories), 1, dtype=torch.bool, device=histories.device)
    rows = histories[:, -_WHITE_ROWS:]
    scores = (rows - rows.mean(1, keepdim=True)) / rows.std(1, keepdim=True)
    groups = [scores.unflatten(1, (-1, span)) for span in (2, 8, 32)]
    cycles = (int(period) for period in periods if period == int(period) and 2 * period <= _WHITE_ROWS)
    groups += [scores[:, _WHITE_ROWS % period :].unflatten(1, (-1, period)).mT for period in cycles]
    # The means of blocks, and of each place in a cycle, vary as chance has it.
    excesses = [(one.mean(2).var(1) * one.shape[2] - 1).abs() * ((one.shape[1] - 1) / 2) ** 0.5 for one in groups]
    excesses += [scores[:, -span:].sum(1).abs() / span**0.5 for span in (1, 4, 16)]
    is_smooth = (scores.diff() == 0).float().mean(1) < _MOST_TIES
    return ((torch.stack(excesses).amax(0) < _CHANCE) & (scores.abs().amax(1) < _PEAK) & is_smooth)[:, None]


def range_without_memory(histories: Tensor, periods: Sequence[float]) -> tuple[Tensor, Tensor]:
    """[series, 1] each: the ends of a history in which no value tells of the next, nor of a cycle later; else ±inf."""
    scatter = (histories - histories.nanmean(1, keepdim=True)).abs().nanmean(1)
    lags = [int(lag) for lag in (1, *periods) if lag < histories.shape[1]]
    changes = torch.stack([(histories[:, lag:] - histories[:, :-lag]).abs().nanmean(1) for lag in lags])
    has_memory = (changes <= _NO_MEMORY * scatter).any(0) | changes[0].isnan()
    low, high = (
        side * (side * histories).nan_to_num(-torch.inf).amax(1).masked_fill(has_memory, torch.inf) for side in (-1, 1)
    )
    return low[:, None], high[:, None]
