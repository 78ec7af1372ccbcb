"""A band that holds a whole path.

The band is the median ± k spreads, with a spread for each time and side. Each path needs some least k to fit, and the
band takes the quantile of those. A path is measured against spreads made without it and its antithetic partner, as a
fresh path would be: against its own it would look tamer than it is, and the band would hold too few.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ssol.errors import SettingError
from ssol.scoring.quantiles import band_quantiles, sorted_last


class _Shape(NamedTuple):
    floor: float
    """The share of the channel's usual spread that is added to each, against spreads that rest on a few paths."""
    tight: bool
    """Whether the band has no width on a side to which no path goes, as for sunlight at night."""
    handicap: float
    """A later shape must be clearly narrower to be taken, so that the choice does not chase noise."""


_SHAPES = (_Shape(0.1, True, 1.0), _Shape(0.1, False, 1.2), _Shape(2.0, False, 1.4))
_SIDES = np.array([-1.0, 1.0])[:, None, None]


def check_band(level: float, samples: int) -> None:
    if isinstance(level, bool) or not isinstance(level, int | float) or not 0 < level < 1:
        raise SettingError(f"The band's level is {level!r}; give a number between 0 and 1, such as 0.9.")
    if samples < (least := max(10, math.ceil(round(2 / (1 - level), 6)))):
        raise SettingError(f"A band of level {level} needs at least {least} paths, not {samples}; draw more samples.")


def _beyond(paths: np.ndarray, median: np.ndarray) -> np.ndarray:
    """[sample, side, time, channel]: how far each path lies below and above the median."""
    return np.maximum((paths - median)[:, None] * _SIDES, 0)


def _without_pair(values: np.ndarray) -> np.ndarray:
    """For each sample, the sum over all but it and its partner."""
    pairs = values[0::2].copy()
    pairs[: len(values) // 2] += values[1::2]
    return (pairs.sum(0) - pairs).repeat(2, 0)[: len(values)]


def envelope(
    pieces: Callable[[], Iterable[np.ndarray]], fixed: np.ndarray, level: float, jointly: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lower edge, the median and the upper edge, each [time, channel].

    `pieces` gives the paths as consecutive runs of rows, and is called twice. `fixed` marks the cells that are certain.
    """
    medians, spreads = [], []
    for paths in pieces():
        medians.append(band_quantiles(sorted_last(paths, 0), [0.5])[..., 0])
        spreads.append(_beyond(paths, medians[-1]).mean(0))
    median, spread, samples = np.concatenate(medians), np.nan_to_num(np.concatenate(spreads, 1)), len(paths)
    usual = spread.sum((0, 1)) / np.maximum((spread > 0).sum((0, 1)), 1)

    needed = np.zeros((len(_SHAPES), samples, len(usual)))
    for paths, centre in zip(pieces(), medians, strict=True):
        beyond = _beyond(paths, centre)
        moved = beyond > 0
        others, alone = _without_pair(beyond) / (samples - 2), moved & (_without_pair(moved.astype(np.int32)) == 0)
        for shape, need in zip(_SHAPES, needed, strict=True):
            ratio = np.divide(beyond, others + shape.floor * usual, out=np.zeros_like(beyond), where=moved)
            if shape.tight:
                ratio[alone] = np.inf
            np.maximum(need, ratio.max((1, 2)), out=need)

    with np.errstate(invalid="ignore"):  # a tight shape may need an infinite k, which rules it out
        factors = band_quantiles(sorted_last(needed.max(2, keepdims=True) if jointly else needed, 1), [level])[..., 0]
        reaches = np.stack(
            [
                factor * (spread + shape.floor * usual) * (spread > 0 if shape.tight else ~fixed)
                for shape, factor in zip(_SHAPES, factors, strict=True)
            ]
        )
    widths = reaches.mean((1, 2)) / np.where(usual > 0, usual, 1) * [[shape.handicap] for shape in _SHAPES]
    widths = np.where(np.isnan(widths), np.inf, widths)
    best = (widths.sum(1, keepdims=True) if jointly else widths).argmin(0)
    below, above = np.take_along_axis(reaches, best[None, None, None], 0)[0]
    return median - below, median, median + above
