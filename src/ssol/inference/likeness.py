"""How alike items are, and what their attributes say of the level of one that has no history.

Each attribute adds an effect of its own to a level, as in a Gaussian process. How large the effects and the rest are is
itself uncertain, so that few items, or a value that none of them has, give a wide answer.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import cholesky, solve_triangular

from ssol.prepare.attributes import Values, label

_USUAL_EFFECT, _DOUBT = 0.3, 1.2
"""The median of an effect's deviation before any item is seen, and the deviation of its logarithm."""
_REACH, _STEP, _ANY_MEAN = 2.0, 0.5, 100.0
_SWEEPS, _KEPT = 60, slice(16, None, 4)


class Likeness:
    """Of some items' attributes. Those of the `known` first items set the scale of numbers."""

    def __init__(self, items: Sequence[Values], known: int) -> None:
        self.codes, self.numbers = [], []
        for _, column in pd.DataFrame(list(items)).items():
            codes = pd.factorize(column.map(label, na_action="ignore"))[0]
            self.codes.append(np.where(codes < 0, -1 - np.arange(len(codes)), codes))
            if pd.api.types.is_numeric_dtype(column):
                column = np.log(column) if column.min() > 0 else column
                if (deviation := column[:known].std()) > 0:
                    self.numbers.append((column.fillna(column[:known].median()) / (_REACH * deviation)).to_numpy())

    def kernels(self, rows: np.ndarray, columns: np.ndarray) -> Iterator[np.ndarray]:
        """[row, column] from 0 to 1: whether each attribute is the same, and how near each number is."""
        yield from (codes[rows, None] == codes[columns] for codes in self.codes)
        yield from (np.exp(-((numbers[rows, None] - numbers[columns]) ** 2) / 2) for numbers in self.numbers)

    def to(self, item: int | np.integer, others: np.ndarray) -> np.ndarray:
        return np.mean([*self.kernels(np.array([item]), others)], (0, 1))


class Levels(NamedTuple):
    """A mixture of normal laws for the new items together, since those of one new brand do well or badly together."""

    means: np.ndarray
    """[law, item]"""
    roots: np.ndarray
    """[law, item, item]"""

    @classmethod
    def of(cls, likeness: Likeness, known: np.ndarray, levels: np.ndarray, new: np.ndarray) -> "Levels":
        count, centre, every = len(known), levels.mean(), np.r_[known, new]
        kernels, levels = [*likeness.kernels(every, every), np.eye(len(every))], levels - centre

        def factored(logs: np.ndarray, items: int) -> tuple[np.ndarray, np.ndarray]:
            parts = (np.exp(2 * log) * kernel[:items, :items] for log, kernel in zip(logs, kernels, strict=True))
            root = cholesky(sum(parts) + _ANY_MEAN + 1e-6 * np.eye(items), lower=True)
            return root, solve_triangular(root[:count, :count], levels, lower=True)

        def misfit(logs: np.ndarray) -> float:
            root, scores = factored(logs, count)
            return np.log(root.diagonal()).sum() + (scores @ scores + np.square((logs - usual) / _DOUBT).sum()) / 2

        # Metropolis' steps in the logarithms of the deviations. The laws do not depend on the forecast's seed.
        rng, usual, chain = np.random.default_rng(0), np.log(_USUAL_EFFECT), []
        present = misfit(logs := np.full(len(kernels), usual))
        for _ in range(_SWEEPS):
            for step in np.diag(rng.normal(0, _STEP, len(logs))):
                if (tried := misfit(logs + step)) < present + rng.exponential():
                    logs, present = logs + step, tried
            chain.append(logs)
        laws = map(partial(factored, items=len(every)), chain[_KEPT])
        parts = [(centre + root[count:, :count] @ scores, np.float32(root[count:, count:])) for root, scores in laws]
        return cls(*map(np.stack, zip(*parts, strict=True)))

    def variance(self, item: int) -> float:
        return float(self.means[:, item].var() + np.square(self.roots[:, item]).sum(1).mean())

    def draw(self, item: int, samples: int, seed: int) -> np.ndarray:
        """Items that are drawn from one seed are drawn together."""
        noise = np.random.default_rng(seed).standard_normal((item + 1, samples), np.float32)
        laws = np.arange(samples) % len(self.means)
        return self.means[laws, item] + (self.roots[:, item, : item + 1] @ noise)[laws, np.arange(samples)]
