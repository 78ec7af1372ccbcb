"""The energy score, which judges a path as a whole where CRPS judges one cell at a time."""

from collections.abc import Sequence

import numpy as np


def energy_scores(errors: np.ndarray, counted: np.ndarray, over: Sequence[tuple[int, ...]]) -> list[np.ndarray]:
    """E‖X − y‖ − ½ E‖X − X′‖ for the errors X − y, [sample, ...], once for each set of axes that spans a vector.

    The axes in `over` are those of `counted`, which says which cells take part. The norm is the root of the mean
    square, so the score of one cell is its CRPS, and gaps do not lower it. A vector with no cell scores zero.
    """
    errors = errors if counted.all() else np.where(counted, errors, 0)
    # Each path is paired with one other, which is unbiased at a cost linear in the paths. Its neighbour would not do:
    # that may be its antithetic twin.
    apart = errors - np.roll(errors, 2 if len(errors) > 3 else 1, axis=0)
    to_truth, to_other = np.square(errors), np.square(apart, out=apart)

    def mean_norm(squares: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
        kept = [axis for axis in range(squares.ndim) if axis - 1 not in axes]
        totals = np.einsum(squares, range(squares.ndim), kept)
        return np.sqrt(totals / np.maximum(counted.sum(axes), 1)).mean(0)

    return [mean_norm(to_truth, axes) - mean_norm(to_other, axes) / 2 for axes in over]
