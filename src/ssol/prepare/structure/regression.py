"""Choosing terms and sizing them, on what is left of each series once its local level and cycle are taken out.

The same filter acts on the terms, so a rising price does not get the credit for a trend. Evidence is counted in
stretches of time: items that move together are one observation, and a lone spike is none.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

CYCLES_AROUND = 3
_STRETCHES = 48
_HUBER, _ABSURD = 2.5, 6.0
_MOST_TERMS, _LEAST_REACH = 64, 6
_SHOWN, _PASSES = 2.5, 30


def _moving_sums(values: np.ndarray, reach: int, axis: int) -> np.ndarray:
    total, rows = values.cumsum(axis), values.shape[axis]
    sums = total.take(np.minimum(np.arange(rows) + reach, rows - 1), axis)
    np.moveaxis(sums, axis, 0)[reach + 1 :] -= np.moveaxis(total, axis, 0)[: max(0, rows - reach - 1)]
    return sums


class Filter(NamedTuple):
    period: int
    reach: int
    """Rows on each side that make the local level."""

    def __call__(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Of [..., series, row], whose rows are whole cycles."""
        values = values - _moving_sums(values * weights, self.reach, -1) / (
            _moving_sums(weights, self.reach, -1) + 1e-9
        )
        if self.period > 1:
            cycles, counted = (
                part.reshape(*part.shape[:-1], weights.shape[-1] // self.period, self.period)
                for part in (values, weights)
            )
            cycles -= _moving_sums(cycles * counted, CYCLES_AROUND, -2) / (
                _moving_sums(counted, CYCLES_AROUND, -2) + 1e-9
            )
        return values


def filter_for(periods: Sequence[float], rows: int) -> Filter:
    """It takes out the shorter cycle, or the longer if that is a few of the shorter, as a week is of days."""
    short, *longer = [int(one) for one in sorted(periods) if one == int(one) and 3 * one <= rows] or [1]
    period = next((one for one in longer if one % short == 0 and one <= 7 * short), short)
    return Filter(period, max(_LEAST_REACH, 2 * period if period < 12 else period // 2))


def deviations(errors: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """[series, 1]: from the mean size, with the largest errors pulled in."""
    sizes, count = np.abs(errors) * seen, seen.sum(1, keepdims=True).clip(1)
    usual = sizes.sum(1, keepdims=True) / count
    for _ in range(3):
        usual = np.minimum(sizes, 10 * usual).sum(1, keepdims=True) / count
    return 1.25 * usual + np.float32(1e-4)


def robust_weights(errors: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Huber's, and beyond a few deviations so small that no value counts for more than those."""
    sizes = np.abs(errors) / deviations(errors, seen) + np.float32(1e-9)
    return seen * np.minimum(1, _HUBER / sizes) * np.minimum(1, _ABSURD / sizes)


def forward_selection(
    columns: np.ndarray, target: np.ndarray, times: np.ndarray, clusters: np.ndarray, bars: np.ndarray, rare: np.ndarray
) -> tuple[list[int], np.ndarray]:
    """The places among the weighted `columns` [term, cell] that are chosen, and their coefficients.

    Cells are in the order of their `times`, and those of one of the `clusters` may share their error. A term is taken
    while its squared t statistic passes its bar. One that may be `rare` can pass on a single stretch of time.
    """
    table = np.concatenate((columns, target[None]))
    edges = np.unique(
        np.r_[np.searchsorted(times, times[np.arange(_STRETCHES) * len(times) // _STRETCHES]), len(times)]
    )
    grams = np.stack([part @ part.T for part in np.split(table, edges[1:-1], 1)]).astype(np.float64)
    whole = grams.sum(0)
    tame = target.clip(*(_ABSURD * np.abs(target).mean() * np.array([-1.25, 1.25])))
    sharing = max(1.0, np.square(np.bincount(clusters, tame)).sum() / (np.square(tame).sum() + 1e-12))
    chosen: list[int] = []
    while len(chosen) < min(_MOST_TERMS, len(target) // 8):
        scores, sizes = grams[:, :-1, -1], np.einsum("bkk->bk", grams)[:, :-1].clip(0)
        score, size = scores.sum(0), sizes.sum(0) + 1e-12
        left_out = np.where(rare, 1, (1 - sizes / size).clip(1e-3))
        by_stretch = np.square((scores - score / size * sizes) / left_out).sum(0)
        noise = sharing * min(grams[:, -1, -1].sum(), np.square(tame).sum()) / max(1, 0.8 * len(target) - len(chosen))
        is_new = (size > 1e-3 * whole.diagonal()[:-1] + 1e-6) & (rare | (sizes.max(0) < 0.8 * size))
        passes = is_new & (score**2 > bars * np.maximum(by_stretch, noise * size))
        # What is not rare must also show without the stretch that speaks most for it.
        best_stretch = (scores * np.sign(score)).argmax(0), np.arange(len(score))
        others = (score - scores[best_stretch]) * np.sign(score)
        passes &= rare | (others.clip(0) ** 2 > 0.6 * bars * noise * (size - sizes[best_stretch]))
        if not passes.any():
            break
        chosen.append(best := int(np.argmax(np.where(passes, score**2 / size - bars * noise, -np.inf))))
        along = grams[:, best].sum(0) / size[best]
        grams -= along[:, None] * grams[:, best, None]
        grams -= grams[:, :, best, None] * along
    return chosen, np.linalg.solve(whole[np.ix_(chosen, chosen)], whole[chosen, -1])


class Normal(NamedTuple):
    """Each series' normal equations, for how far its coefficients lie from the common ones."""

    grams: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, columns: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> "Normal":
        """`columns` are [term, series, row]. Errors that last count for fewer rows."""
        memory = (errors[:, 1:] * errors[:, :-1] * weights[:, 1:]).sum(1) / ((errors**2 * weights).sum(1) + 1e-9)
        memory, columns = memory.clip(0, 0.9)[:, None], columns.swapaxes(0, 1)
        weighted = columns * (weights * (1 - memory) / (1 + memory) / deviations(errors, weights > 0) ** 2)[:, None]
        return cls((weighted @ columns.mT).astype(np.float64), (weighted @ errors[..., None])[..., 0])

    def scatter(self, common: np.ndarray) -> np.ndarray:
        """The variance of each coefficient among the series, beyond what their noise gives, by moments."""
        precisions = np.einsum("skk->sk", self.grams)
        found = (self.scores**2 / (precisions + 1e-9) - (precisions > 0)).sum(0) / (precisions.sum(0) + 1e-9)
        return found.clip(0) + (0.1 * common) ** 2 + 1e-12

    def sizes(self, common: np.ndarray, scatter: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """[series, term]: the likeliest at which none of the `slopes` is below 0, unless the data shows that it is."""
        doubts = np.linalg.inv(self.grams + np.diag(1 / scatter))
        sizes, ways = common + (doubts @ self.scores[..., None])[..., 0], slopes @ doubts
        variances = (ways * slopes).sum(2) + 1e-300
        unproven = sizes @ slopes.T > -_SHOWN * np.sqrt(variances)
        for at in [*range(len(slopes))] * _PASSES:
            sizes -= ways[:, at] * ((sizes @ slopes[at]).clip(max=0) * unproven[:, at] / variances[:, at])[:, None]
        return sizes
