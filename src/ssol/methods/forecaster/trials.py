"""Choices that the table's own earlier origins make. The prior reads only the past, so it is honest there."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ssol.config import Settings
from ssol.methods.forecaster.corrected import MOST_CHANNELS, CorrectedPrior, View
from ssol.methods.forecaster.plain_laws import are_walks
from ssol.methods.forecaster.prior import spread_counts
from ssol.nets.quantiles import knot_scores
from ssol.nets.windows import Windows
from ssol.prepare.schema import Schema
from ssol.prepare.structure.regression import filter_for
from ssol.prepare.structure.terms import COLUMN
from ssol.training.rows import ForecastWindows

LEADS = 16
_TOGETHER = 64
_TRIED, _LEAST_ORIGINS, _OWN_ORIGINS = 192, 12, 48
_LEAST_GAIN, _LEADER_GAIN = 0.01, 0.15
_HALVINGS = 3

Sources = Callable[[Schema], ForecastWindows]


class Trial(NamedTuple):
    """One channel of some windows, at the same few leads."""

    starts: Tensor
    windows: Windows
    channels: Tensor
    """[window, 1]"""
    leads: np.ndarray
    rows: Tensor
    truth: Tensor
    """[window, 1, lead]"""


def trials(
    source: ForecastWindows, targets: np.ndarray, count: int, seed: int, reach: int | None = None
) -> Iterator[Trial]:
    """From `count` origins; the later in their item, the likelier."""
    layout, device, rng = source.layout, source.starts.device, np.random.default_rng(seed)
    count = min(count, len(source) * len(targets) * math.ceil(layout.horizon / LEADS))
    chances = np.exp(-2 * source.ages(source.starts).cpu().numpy().astype(float)).cumsum()
    places = np.searchsorted(chances, (rng.permutation(count) + 0.5) * (chances[-1] / count))
    for first in range(0, count, _TOGETHER):
        starts = source.starts[torch.from_numpy(places[first : first + _TOGETHER])]
        channels = torch.from_numpy(rng.choice(targets, len(starts))).to(device)
        leads = np.sort(rng.permutation(min(layout.horizon, reach or layout.horizon))[:LEADS])
        windows, truth = source.at(starts, None, channels)
        rows = torch.from_numpy(leads).to(device)
        truth = truth[..., rows].masked_fill(windows.values.isnan().all(-1, keepdim=True), torch.nan)
        yield Trial(starts, windows, channels[:, None], leads, rows + layout.lookback, truth)


def seen_truths(prior: CorrectedPrior, view: View, one: Trial, generator: torch.Generator) -> list[Tensor]:
    """The truth, with its counts spread, and the floor: each [series, lead] in the advice's units."""
    least = one.windows.floor.expand_as(one.truth)
    smooth = spread_counts(one.truth, one.windows.grain, generator).maximum(least)
    truths = torch.where(one.truth <= least, least, smooth), least
    return [prior.seen_truth(view, part, one.windows, one.rows) for part in truths]


def pinball(knots: Tensor, truth: Tensor) -> Tensor:
    """For each cell, of quantiles [window, knot, ...], weighted as the CRPS weighs them; 0 where there is no truth."""
    scores = knot_scores(knots.device).view(-1, *[1] * (truth.ndim - 1))
    errors = (truth[:, None] - knots).nan_to_num()
    return (errors * (torch.special.ndtr(scores) - (errors < 0).float()) * torch.exp(-(scores**2) / 2)).sum(1)


@torch.no_grad()
def _losses(prior: CorrectedPrior, tried: Sequence[Trial]) -> np.ndarray:
    """[origin]"""
    losses = []
    for one in tried:
        view = prior.view(one.windows, one.leads, one.channels)
        knots = prior.restored(view, view.knots, one.windows, one.rows).maximum(one.windows.floor[:, None])
        losses.append(pinball(knots, one.truth).mean((1, 2)))
    return torch.cat(losses).cpu().numpy()


def mean_of_series(values: np.ndarray, series: np.ndarray) -> np.ndarray:
    """For each value, the mean of those of its series."""
    codes = np.unique(series, return_inverse=True)[1]
    return (np.bincount(codes, values) / np.bincount(codes))[codes]


def _gains(before: np.ndarray, after: np.ndarray, series: np.ndarray) -> np.ndarray:
    """For each origin, as a share of what is lost there and, as much, of what its series loses on average."""
    own = (before + after) / 2
    return (before - after) / ((own + mean_of_series(own, series)) / 2 + 1e-9)


class _Option(NamedTuple):
    schema: Schema
    regresses: bool
    """Whether the experts also regress on the known columns, within each history."""
    tried: list[Trial]
    losses: np.ndarray


def choose_view(
    prior: CorrectedPrior, schemas: Sequence[Schema], sources: Sources, settings: Settings, seed: int
) -> Schema:
    """Settle how the prior sees this table, and which of the `schemas` serves, with what share of its known columns."""
    schema, source = schemas[0], sources(schemas[0])
    layout, targets, known = schema.layout, np.sort(schema.drawn), source.rows.known[:, : schema.encoder.column_width]
    acting = sorted({term.code for one in schemas for term in one.structure.terms if term.source == COLUMN})
    prior.acting[acting], prior.acting[schema.encoder.width :] = True, True
    prior.find_rests(source.rows)
    # Of a column that has not moved yet, only a later history can tell.
    prior.drivers[: known.shape[1]] = (known.amin(0) == known.amax(0)) | (not settings.structure)
    if len(source) < _LEAST_ORIGINS:
        prior.drivers[: known.shape[1]] = True
        return replace(schema, structure=schema.structure.with_columns(0))

    def option(schema: Schema, regresses: bool, tried: list[Trial] | None = None) -> _Option:
        prior.drivers[acting], tried = regresses, tried or list(trials(sources(schema), targets, _TRIED, seed))
        return _Option(schema, regresses, tried, _losses(prior, tried))

    def better(first: _Option, second: _Option) -> _Option:
        return second if _gains(first.losses, second.losses, series).mean() > _LEAST_GAIN else first

    tried = list(trials(source, targets, _TRIED, seed))
    channels = torch.cat([one.channels[:, 0] for one in tried]).cpu().numpy()
    series = channels + layout.channels * torch.cat([source.rows.item[one.starts] for one in tried]).cpu().numpy()
    horizons = len(source) * len(targets) / layout.horizon
    can_log = np.intersect1d(targets, np.flatnonzero(schema.one_signed[schema.order] & settings.logarithms))
    best = option(schema, False, tried) if acting or len(can_log) else None
    if best and acting:
        best = reduce(better, (option(other, False) for other in schemas[1:]), best)
        for _ in range(_HALVINGS):
            less = option(replace(best.schema, structure=best.schema.structure.with_columns(0.5)), False)
            if (best := better(best, less)) is not less:
                break
        best = better(best, option(best.schema, True, best.tried))
        schema, prior.drivers[acting] = best.schema, best.regresses
    if best and len(can_log):
        prior.logs[can_log] = True
        gains = _gains(best.losses, _losses(prior, best.tried), series)
        prior.logs[can_log[~_helped(gains, channels, can_log, horizons)]] = False
    if len(walks := targets[are_walks(source.rows.rest[targets], layout.horizon).cpu().numpy()]):
        freely = _losses(prior, tried := best.tried if best else tried)
        prior.walks[walks] = True
        # A cycle or a slow swing can hide among the steps, and then the prior is clearly better.
        prior.walks[walks[_helped(_gains(_losses(prior, tried), freely, series), channels, walks, horizons)]] = False
    if settings.leaders and 1 < layout.channels <= MOST_CHANNELS:
        prior.leaders.propose(source.rows.values.cpu().numpy(), targets, filter_for(schema.periods, len(source)))
        _check_leaders(prior, source, seed)
    return schema


def _helped(gains: np.ndarray, channels: np.ndarray, changed: np.ndarray, horizons: float) -> np.ndarray:
    """For each `changed` channel, whether its gains, drawn towards those of all, are beyond doubt.

    Origins overlap, and count for no more than the `horizons` that they span.
    """
    tried = np.isin(channels, changed)
    sums, counts = (np.bincount(channels, part, changed.max() + 1)[changed] for part in (gains, None))
    common, doubt = gains[tried].sum() / max(1, tried.sum()), gains.std() / np.sqrt(min(len(gains), horizons))
    return (sums + _OWN_ORIGINS * common) / (counts + _OWN_ORIGINS) > _LEAST_GAIN + doubt


@torch.no_grad()
def _check_leaders(prior: CorrectedPrior, source: ForecastWindows, seed: int) -> None:
    """Keep those that clearly help, since the trees, which see the other channels too, give way to them."""
    for target in prior.leaders.lags.nonzero()[:, 0].tolist():
        one = next(trials(source, np.array([target]), _TOGETHER, seed, int(prior.leaders.lags[target])))
        led = prior.leaders.applied(one.windows, source.at(one.starts, None).windows.values, one.channels)
        alone, helped = (_losses(prior, [its]).sum() for its in (one, one._replace(windows=led)))
        prior.leaders.lags[target] *= bool(helped < (1 - _LEADER_GAIN) * alone)
