"""What all the experts do with series, which are [series, row] in float32. They end together, and may begin apart."""

from typing import Any

import numpy as np

from ssol.compiled import inner

TINY = np.float32(1e-12)
# In a kernel a plain number would turn a float32 into a float64, and halve the speed of a loop.
ZERO, ONE = np.float32(0), np.float32(1)


def squash(values: np.ndarray) -> np.ndarray:
    """Linear near zero and logarithmic far from it."""
    sizes = np.abs(values)
    sizes += 1
    return np.copysign(np.log(sizes, out=sizes), values, out=sizes)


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
def clipped(value: Any, limit: Any) -> Any:
    low = value if value > -limit else -limit
    return low if low < limit else limit


@inner
def dot(left: np.ndarray, right: np.ndarray) -> Any:
    total = ZERO
    for row in range(len(left)):
        total += left[row] * right[row]
    return total
