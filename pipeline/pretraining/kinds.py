"""The kinds of table that the simulator imitates: their cycles, lengths, horizons and habits."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Kind:
    share: float
    """Of the simulated batches."""
    periods: tuple[float, ...]
    rows: tuple[int, int]
    """The least and most that the longest history of a batch has."""
    horizon: int
    year: float
    """Rows in which a business grows by some percent."""
    business: float
    """The share of series that trend as sales do. The others hover, as sensors do."""
    cyclic: tuple[float, ...] = ()
    """The chance that each cycle is really there."""


_KINDS = (
    Kind(0.10, (), (8, 70), 12, 1, 0.88),
    Kind(0.11, (4,), (14, 150), 12, 4, 0.88, (0.7,)),
    Kind(0.22, (12,), (22, 420), 24, 12, 0.72, (0.75,)),
    Kind(0.11, (52.1775,), (26, 520), 32, 52, 0.45, (0.55,)),
    Kind(0.14, (7, 365.25), (28, 2200), 64, 365, 0.35, (0.62, 0.6)),
    Kind(0.02, (5, 260.8875), (28, 1600), 64, 261, 0.5, (0.35, 0.35)),
    Kind(0.13, (24, 168), (60, 1350), 168, 1500, 0.12, (0.92, 0.6)),
    Kind(0.04, (), (30, 600), 160, 200, 0.3),
)
_WITHIN_DAYS, _ODD = 0.09, 0.04


def draw_kind(rng: np.random.Generator) -> Kind:
    choice = rng.choice(len(_KINDS) + 2, p=[*(kind.share for kind in _KINDS), _WITHIN_DAYS, _ODD])
    if choice < len(_KINDS):
        return _KINDS[choice]
    if choice == len(_KINDS):
        day = int(rng.choice([48, 96, 96, 144, 144, 288]))
        return Kind(_WITHIN_DAYS, (day, 7 * day), (max(90, day), 2700), 3 * day, 80 * day, 0.03, (0.9, 0.35))
    short = int(np.exp(rng.uniform(np.log(2), np.log(200))))
    periods = (short, short * int(rng.choice([4, 5, 7, 12, 24, 60]))) if rng.random() < 0.5 else (short,)
    return Kind(_ODD, periods, (3 * short + 10, 1500), max(24, 3 * short), 30 * short, 0.2, (0.85, 0.5))
