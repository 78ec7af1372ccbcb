"""Laws whose best forecast is known, and which the prior would only blur: a random walk, a flag and white noise."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ssol.devices import as_array
from ssol.methods.forecaster.experts.advice import Advice
from ssol.methods.forecaster.experts.traits import without_memory
from ssol.nets.quantiles import KNOTS, knot_scores
from ssol.nets.windows import Windows, rest_of, with_structure

_LEAST_HORIZONS, _LEAST_STEPS, _MOST_ERRORS = 50, 400, 2.5
_MEMORY, _LEAST_REPEATS = 200, 4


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


def with_plain_medians(
    knots: Tensor, advice: Advice, histories: Tensor, zero: Tensor, periods: Sequence[float]
) -> tuple[Tensor, Tensor]:
    """Quantiles [knot, series, lead] of `histories` [series, row], and which [series, 1] are white noise.

    White noise keeps the median of its history, and that of any series without memory stays within its range.
    """
    values = as_array(histories)
    is_white, forgets = without_memory(values, np.array(periods, float))
    white = torch.from_numpy(is_white[:, None]).to(knots.device)
    if not (is_white.any() or forgets.any()):
        return knots, white
    ends = np.full((2, len(values)), [[-np.inf], [np.inf]], np.float32)
    ends[:, forgets] = np.fmin.reduce(values[forgets], 1), np.fmax.reduce(values[forgets], 1)
    (low, high), median = advice.in_units(torch.from_numpy(ends[..., None]).to(knots.device)), knots[KNOTS // 2]
    # Quantiles below a floor stand for the chance of resting on it.
    is_free = (advice.effect != 0) | (low == advice.in_units(zero)) & (median < low)
    return knots + (torch.where(white, advice.median, median.where(is_free, median.clamp(low, high))) - median), white
