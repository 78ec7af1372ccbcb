"""Measuring how a table's channels and items move together, on the errors of a simple forecast of their past."""

import numpy as np
import torch
from torch import Tensor

from ssol.methods.forecaster.experts.cycles import Cycle
from ssol.methods.forecaster.experts.rows import ratio, window_sums
from ssol.nets.network import Network
from ssol.panel.items import Panel
from ssol.prepare.schema import Schema

_MOST_CELLS, _LEAST_ROWS, _BATCH_CELLS = 6_000_000, 200, 200_000
_MEAN_SPANS = (1, 4, 16)
_ERROR_LIMIT = 3.0
_PRIOR_ROWS = 8
# The share of every item's variance that is put down to a future which differs from the past for all of them.
_SHARED_SURPRISE = 0.02


def tie(network: Network, schema: Schema, panel: Panel, ends: list[int]) -> None:
    """From the rows before `ends`."""
    if network.channel_ties is None or (len(panel.items) == 1 == len(panel.channels) and network.item_ties is None):
        return
    values, clock = _aligned(schema, panel, ends)
    series, step = values.reshape(-1, values.shape[-1]), max(1, _BATCH_CELLS // values.shape[-1])
    parts = [_errors(series[first : first + step], schema, clock) for first in range(0, len(series), step)]
    errors = torch.from_numpy(np.concatenate(parts)).view(*values.shape[:2], -1)
    if len(panel.channels) > 1:
        by_channel = errors.transpose(0, 1).flatten(1)
        vectors, variances = _components(by_channel, len(network.channel_ties.factors))
        network.channel_ties.follow(vectors, 1 + (variances - 1) * _belief(by_channel).mean())
    if network.item_ties is not None:
        by_item, loadings = errors.flatten(1), network.item_ties.loadings
        vectors, variances = _components(by_item, loadings.shape[1] - 1)
        own, belief = vectors * variances.sqrt(), _belief(by_item)
        usual = (own * belief).sum(0) / belief.sum().clamp_min(1e-6) * belief.max()
        own = torch.cat((usual.lerp(own, belief), usual[None]))
        loadings.copy_(
            torch.nn.functional.pad(own * (1 - _SHARED_SURPRISE) ** 0.5, (0, 1), value=_SHARED_SURPRISE**0.5)
        )


def _aligned(schema: Schema, panel: Panel, ends: list[int]) -> tuple[np.ndarray, int]:
    """The newest rows [item, channel, row] on one time line, and the clock of the row after them."""
    lasts = [item.timestamps[end - 1] for item, end in zip(panel.items, ends, strict=True)]
    clocks: dict[object, int] = {}
    for item, end, last in zip(panel.items, ends, lasts, strict=True):
        if last not in clocks:
            clocks[last] = int(schema.grid.clock(item.timestamps[end - 1 : end])[0]) + 1
    latest, series = max(clocks.values()), len(panel.items) * len(panel.channels)
    rows = min(max(ends), 2 * schema.layout.lookback, max(_LEAST_ROWS, _MOST_CELLS // series))
    values = np.full((len(panel.items), len(panel.channels), rows), np.nan)
    for place, (item, end, last) in enumerate(zip(panel.items, ends, lasts, strict=True)):
        stop = max(0, rows - latest + clocks[last])
        values[place, :, max(0, stop - end) : stop] = item.values[max(0, end - stop) : end].T
    return values[:, schema.order], latest


def _errors(values: np.ndarray, schema: Schema, clock: int) -> np.ndarray:
    """Of the best of a few recent means, a third of the horizon later, cycles aside. Zero where there is none."""
    present = ~np.isnan(values)
    first, seen, rows = present.argmax(1)[:, None], present.astype(np.float32), values.shape[1]
    values = np.where(present, values - np.take_along_axis(values, first, 1), 0)
    rest = (values / np.maximum(np.abs(values).max(1, keepdims=True), 1e-300)).astype(np.float32)
    for period in schema.layout.periods:
        if 2 * period <= rows:
            zero = np.full((len(rest), 1), -np.inf, np.float32)
            rest = rest - Cycle(period, rest, seen, first, zero, np.full(len(rest), clock)).steady * seen
    lead = max(1, min(schema.layout.horizon // 3, rows // 8))
    best, least = np.zeros_like(rest[:, lead:]), np.full((len(rest), 1), np.inf)
    for span in _MEAN_SPANS:
        sums, counts = (window_sums(np.pad(part, ((0, 0), (span - 1, 0))), span)[:, :-lead] for part in (rest, seen))
        counted = seen[:, lead:] * (counts > 0.5)
        errors, count = (rest[:, lead:] - ratio(sums, counts)) * counted, counted.sum(1, keepdims=True)
        errors -= ratio(errors.sum(1, keepdims=True), count) * counted
        size = np.sqrt(ratio(np.square(errors).sum(1, keepdims=True), count))
        np.copyto(best, (errors / (size + 1e-6)).clip(-_ERROR_LIMIT, _ERROR_LIMIT) * (size > 1e-5), where=size < least)
        least = np.minimum(least, size)
    return best


def _belief(errors: Tensor) -> Tensor:
    count = (errors != 0).sum(1, keepdim=True)
    return count / (count + _PRIOR_ROWS)


def _components(errors: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The leading eigenvectors [series, count] and eigenvalues of the correlations; zeros where there are fewer."""
    unit = torch.nn.functional.normalize(errors, dim=1)
    tall = len(unit) > unit.shape[1]
    values, vectors = torch.linalg.eigh((unit.T @ unit if tall else unit @ unit.T).double())
    values, vectors = values[-count:].float().clamp_min(0), vectors[:, -count:].float()
    vectors = torch.nn.functional.normalize(unit @ vectors, dim=0) * (values > 1e-4) if tall else vectors
    missing = count - len(values)
    return torch.nn.functional.pad(vectors, (missing, 0)), torch.nn.functional.pad(values, (missing, 0))
