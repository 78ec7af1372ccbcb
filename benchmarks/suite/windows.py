"""What a model is shown of a task. The peers' environment imports this too, so it needs only numpy."""

import zlib
from typing import NamedTuple

import numpy as np

_WALKS = 6


class Series(NamedTuple):
    id: str
    stamps: np.ndarray
    """Of the history, and then of the horizon."""
    targets: np.ndarray
    """[row, target]"""
    known: dict[str, np.ndarray]
    """By name, running on through the horizon."""
    past: dict[str, np.ndarray]
    """The columns whose future is not known."""
    static: dict[str, str | float]


class Exam(NamedTuple):
    windows: list[list[Series]]
    targets: list[str]
    horizon: int
    season: int
    levels: list[float]


class Sitting(NamedTuple):
    """One model's answers to an exam, window by window."""

    quantiles: list[np.ndarray]
    """[series, row, target, level]"""
    levels: list[float]
    seconds: dict[str, float]
    paths: list[np.ndarray]
    """[series, sample, row, target]; none of a model that gives only quantiles."""

    def at(self, levels: list[float]) -> list[np.ndarray]:
        return [one[..., [self.levels.index(level) for level in levels]] for one in self.quantiles]


def known_alone(one: Series) -> Series:
    return one._replace(past={}, static={})


def with_walks(one: Series) -> Series:
    """Unrelated random walks join the known columns. A later window has the same ones, run on."""
    seed = [zlib.crc32(one.id.encode()), zlib.crc32(str(one.stamps[0]).encode())]
    walks = np.random.default_rng(seed).normal(size=(len(one.stamps), _WALKS)).cumsum(0)
    return known_alone(one)._replace(known=one.known | {f"walk_{at}": walk for at, walk in enumerate(walks.T, 1)})
