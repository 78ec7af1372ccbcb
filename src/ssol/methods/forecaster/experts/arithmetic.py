"""Arithmetic along the rows of series [series, row], which end together and may begin at different rows."""

import numpy as np

TINY = np.float32(1e-12)


def squash(values: np.ndarray) -> np.ndarray:
    """Linear near zero and logarithmic far from it."""
    return np.copysign(np.log1p(np.abs(values)), values)


def picked(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Each series' values at its own `places` [series or 1, any], which must lie within it."""
    if len(places) == 1:
        return values.take(places[0], 1)
    return values.take(places + np.arange(0, values.size, values.shape[1])[:, None])


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Zero over zero is zero."""
    return top / (bottom + TINY)


def middle_of_three(values: np.ndarray) -> np.ndarray:
    """The median of each inner row and its two neighbours, which no lone spike moves."""
    before, here, after = values[:, :-2], values[:, 1:-1], values[:, 2:]
    return np.maximum(np.minimum(before, here), np.minimum(np.maximum(before, here), after))


def window_sums(values: np.ndarray, width: int) -> np.ndarray:
    """[..., row − width + 1]"""
    total = values.cumsum(-1)
    sums = total[..., width - 1 :].copy()
    sums[..., 1:] -= total[..., :-width]
    return sums


class MovingMean:
    """The centred mean of `width` rows, carried on in a straight line to both ends of each series."""

    def __init__(self, seen: np.ndarray, first: np.ndarray, width: int) -> None:
        self.width, rows = width, seen.shape[1]
        self.share = np.float32(1 / width) if seen.all() else 1 / np.maximum(window_sums(seen, width), 1)
        # Places among the whole windows, of which the first is centred on row `width // 2`.
        last = rows - width
        self.first = np.minimum(first, last)
        self.inner = np.concatenate((np.minimum(self.first + width, last), np.maximum(last - width, self.first)), 1)
        self.apart = np.maximum(self.inner[:, :1] - self.first, width / 2).astype(np.float32)
        early = np.arange(int(self.first.max()) + width // 2, dtype=np.float32) - width // 2
        self.early: np.ndarray = early - self.first.astype(np.float32)
        self.late = np.arange(1, width - width // 2, dtype=np.float32)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """`values` are zero where they are not seen."""
        means = window_sums(values, self.width) * self.share
        start, inner, end = picked(means, self.first), picked(means, self.inner), means[:, -1:]
        after = end + (end - inner[:, 1:]) / self.apart * self.late
        trend: np.ndarray = np.concatenate((values[:, : self.width // 2], means, after), 1)
        before = start + (inner[:, :1] - start) / self.apart * self.early
        np.copyto(trend[:, : self.early.shape[1]], before, where=self.early < 0)
        return trend
