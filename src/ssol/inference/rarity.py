"""From a model's surprise to how rare a value is in this table.

A model is not exact three deviations out, where a tenth of error in the score triples the false alarms. So a line is
fitted through the upper quantiles of the table's own scores, and carried on outwards.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import torch

_RAREST, _LEAST_BEYOND = (0.002, 0.01), 8
"""The line goes through quantiles as far out as leave so many values beyond them, within these shares."""
_GROSS = 6.0
"""Scores beyond this are what is looked for, and say nothing of the usual noise."""
_TRUST_IN_MODEL = 150
"""The number of values at which the table counts as much as the model."""
_SLOPES = (0.5, 3.0)


def score_of_rate(rate: float) -> float:
    """The size that this share of normal scores exceeds."""
    return -NormalDist().inv_cdf(rate / 2)


@dataclass(frozen=True)
class Rarity:
    """For each target, the model's score is `offset + slope * the true one`."""

    offset: np.ndarray
    slope: np.ndarray

    @classmethod
    def fit(cls, scores: np.ndarray) -> "Rarity":
        """`scores` is [row, target], with NaN where there is none."""
        lines = []
        for column in np.abs(scores).T:
            usual = column[column < _GROSS]
            shares = np.geomspace(10, 1, 8) * np.clip(_LEAST_BEYOND / max(1, len(usual)), *_RAREST)
            normal = np.array([score_of_rate(share) for share in shares])
            found = np.quantile(usual, 1 - shares) if len(usual) else np.zeros(len(shares))
            # Where most values are just what was expected, as in dry weather, those say nothing of the tail.
            telling = found > 0
            weight = len(usual) / (len(usual) + _TRUST_IN_MODEL) if telling.sum() >= 4 else 0.0
            blended = normal + weight * (found - normal)
            x, y = (normal[telling], blended[telling]) if weight else (normal, normal)
            slope = np.clip(np.polyfit(x, y, 1)[0], *_SLOPES)
            lines.append((y.mean() - slope * x.mean(), slope))
        return cls(*np.array(lines).T)

    def limit(self, rate: float) -> np.ndarray:
        """[target]: the size of score that this share of sound values exceeds."""
        return np.maximum(self.offset + self.slope * score_of_rate(rate), 1e-6)

    def probability(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """That a sound value is at least as surprising as each of these."""
        true = ((np.abs(scores) - self.offset[targets]) / self.slope[targets]).clip(0)
        return torch.from_numpy(true / 2**0.5).erfc().numpy()
