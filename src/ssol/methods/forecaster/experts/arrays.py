"""What all the experts do with series, which are [series, row] in float32. They end together, and may begin apart."""

from itertools import accumulate
from typing import Any

import numpy as np

from ssol.compiled import inner

Number = Any
"""One value in a kernel, where Numba decides its width."""
TINY, _ROUNDING = np.float32(1e-12), np.float32(4e-6)
# In a kernel a plain number would turn a float32 into a float64, and halve the speed of a loop.
ZERO, ONE = np.float32(0), np.float32(1)
_ROOT_HALF = np.float32(0.5**0.5).view(np.int32)


@inner
def log(value: Number) -> Number:
    """Of a positive float32, by its exponent and a series. Unlike the C library's, it runs on vector instructions."""
    shifted = np.float32(value).view(np.int32) - _ROOT_HALF
    rest = np.int32((shifted & 0x7FFFFF) + _ROOT_HALF).view(np.float32)
    odd = (rest - ONE) / (rest + ONE)
    even = odd * odd
    terms = np.float32(2) + even * (np.float32(2 / 3) + even * (np.float32(2 / 5) + even * np.float32(2 / 7)))
    return np.float32(np.int32(shifted) >> 23) * np.float32(0.6931471805599453) + odd * terms


@inner
def squash(value: Number) -> Number:
    """Linear near zero and logarithmic far from it."""
    size = log(ONE + abs(np.float32(value)))
    return size if value >= 0 else -size


def picked(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Each series' values at its own `places` [series or 1, any], which must lie within it."""
    if len(places) == 1:
        return values.take(places[0], 1)
    return values.take(places + np.arange(0, values.size, values.shape[1])[:, None])


@inner
def ratio(top: Any, bottom: Any) -> Any:
    """Zero over zero is zero."""
    return top / (bottom + TINY)


def window_sums(values: np.ndarray, width: int) -> np.ndarray:
    """[..., row − width + 1]"""
    total = values.cumsum(-1)
    sums = total[..., width - 1 :].copy()
    sums[..., 1:] -= total[..., :-width]
    return sums


@inner
def beyond_rounding(value: Number) -> Number:
    """A difference within a scaled history, or 0 if rounding may have made it. Its sign or its ratio to another such
    would be a large feature, and chance."""
    return value if abs(value) > _ROUNDING else ZERO


@inner
def clipped(value: Number, limit: Number) -> Number:
    low = value if value > -limit else -limit
    return low if low < limit else limit


@inner
def middle(first: Number, second: Number, third: Number) -> Number:
    return max(min(first, second), min(max(first, second), third))


@inner
def dot(left: np.ndarray, right: np.ndarray) -> Number:
    total = ZERO
    for row in range(len(left)):
        total += left[row] * right[row]
    return total


@inner
def put(row: np.ndarray, at: int, *values: Number) -> int:
    """Write `values`, which are of one type, from `at` on, and give the next place."""
    for value in values:
        row[at], at = value, at + 1
    return at


def named(block: np.ndarray, widths: dict[str, int]) -> dict[str, np.ndarray]:
    """The groups of columns in a block [series, feature]."""
    return {
        name: block[:, stop - widths[name] : stop]
        for name, stop in zip(widths, accumulate(widths.values()), strict=True)
    }
