"""What known columns do to a series, by ridge regression within its own history."""

from typing import NamedTuple

import numpy as np

from ssol.methods.forecaster.experts.arrays import ratio, window_sums

_RIDGE = 0.01
_SHRINKAGE = 2.0
_USUAL_SPAN = 7


class Effects(NamedTuple):
    past: np.ndarray
    """[series, row or 1]"""
    future: np.ndarray
    """[4, series, lead]: the effect, its change from the last rows, what slow and quick swings differ by, its doubt."""
    explained: np.ndarray
    """[series, 2]: the share of the quick and of the slow swings."""


def _without_cycle(columns: np.ndarray, seen: np.ndarray, period: int, least: int) -> np.ndarray:
    pad = ((0, 0), (0, 0), (-columns.shape[2] % period, 0))
    cells, counted = (np.pad(part, pad).reshape(*part.shape[:2], -1, period) for part in (columns, seen))
    count = counted.sum(2, keepdims=True)
    cells -= ratio(cells.sum(2, keepdims=True), count) * (count >= least) * counted
    return cells.reshape(*columns.shape[:2], -1)[..., pad[2][0] :]


def _regression(swings: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of the first column on the others: coefficients, each shrunk by its doubt; that doubt; the share explained."""
    weights = seen / (1 + np.arange(seen.shape[2], 0, -1, dtype=np.float32) / 400)
    for robust in (True, False):
        products = ((swings * weights) @ swings.swapaxes(1, 2)).astype(np.float64)
        gram = products[:, 1:, 1:]
        inverse = np.linalg.inv(gram + np.eye(gram.shape[1]) * (_RIDGE * gram + 1e-3))
        # The second step takes back what the ridge took from columns that are not collinear.
        slopes = inverse @ products[:, 1:, :1]
        slopes = (slopes + inverse @ (products[:, 1:, :1] - gram @ slopes)).astype(np.float32).swapaxes(1, 2)
        errors = swings[:, :1] - slopes @ swings[:, 1:]
        if robust:  # One step of Huber's weights.
            limit = 2.5 * ratio((np.abs(errors) * weights).sum(2, keepdims=True), weights.sum(2, keepdims=True))
            weights = weights * ratio(limit + 1e-9, np.maximum(np.abs(errors), limit + 1e-9))
    squares, rows = (errors**2 * weights).sum(2), seen.sum(2)
    memory = ratio((errors[..., 1:] * errors[..., :-1]).sum(2), (errors**2).sum(2)).clip(0, 0.9)
    variance = ratio(squares, weights.sum(2)) * rows / np.maximum(0.8 * rows - gram.shape[1] - 1, 0.1)
    doubt = (variance * (1 + memory) / (1 - memory) * inverse.diagonal(0, 1, 2)).astype(np.float32)
    slopes = slopes[:, 0] * (1 - _SHRINKAGE * ratio(doubt, slopes[:, 0] ** 2)).clip(0)
    return slopes, doubt, (1 - ratio(squares + 1e-9, products[:, 0, :1] + 1e-9)).astype(np.float32)


def effects(
    values: np.ndarray, seen: np.ndarray, known: np.ndarray | None, periods: tuple[float, ...], leads: np.ndarray
) -> Effects:
    """`known` is [series, column, row], and runs on into the future.

    Level and cycles are taken out of the columns and the series alike, or a rising price would explain a trend.
    """
    if known is None:
        shapes = (len(values), 1), (4, len(values), len(leads)), (len(values), 2)
        return Effects(*(np.zeros(shape, np.float32) for shape in shapes))
    rows, seen = values.shape[1], seen[:, None]
    known = known - ratio((known[..., :rows] * seen).sum(2, keepdims=True), seen.sum(2, keepdims=True))
    columns = np.concatenate((values[:, None], known[..., :rows] * seen), 1)
    cycles = [int(period) for period in periods if period == int(period) and period < rows]
    span = max(_USUAL_SPAN, int(periods[0])) if periods else _USUAL_SPAN
    found = []
    for width in (span, 5 * span):
        pad = ((0, 0), (0, 0), (width // 2, (width - 1) // 2))
        sums, counts = (window_sums(np.pad(part, pad), width) for part in (columns, seen))
        swings = (columns - ratio(sums, counts)) * seen
        for period, least in zip(cycles, (2, 3), strict=False):
            swings = _without_cycle(swings, seen, period, least)
        found.append(_regression(swings, seen))
    (quick, quick_doubt, quick_share), (slow, slow_doubt, slow_share) = found
    # Halfway between trusting both alike and trusting each by its precision.
    share = ratio(np.sqrt(quick_doubt), np.sqrt(quick_doubt) + np.sqrt(slow_doubt))
    slopes = (quick + share * (slow - quick))[:, None]
    ahead = known[..., rows + leads]
    change = ahead - ratio(columns[:, 1:, -span:].sum(2, keepdims=True), seen[..., -span:].sum(2, keepdims=True))
    doubt = np.sqrt(np.minimum(np.minimum(quick_doubt, slow_doubt), 1)[:, None] @ change**2)
    future = (slopes @ ahead, slopes @ change, (slow - quick)[:, None] @ change, doubt)
    past, explained = (slopes @ columns[:, 1:])[:, 0], np.hstack((quick_share, slow_share))
    return Effects(past, np.stack(future)[:, :, 0], explained)
