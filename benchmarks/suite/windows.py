"""What a model is shown of a task. The peers' environment imports this too, so it needs only numpy."""

from typing import NamedTuple

import numpy as np


class Series(NamedTuple):
    id: str
    stamps: np.ndarray
    """Of the history, and then of the horizon."""
    targets: np.ndarray
    """[row, target]"""
    known: np.ndarray
    """[row, column], running on through the horizon."""


class Exam(NamedTuple):
    windows: list[list[Series]]
    horizon: int
    season: int
    levels: list[float]
