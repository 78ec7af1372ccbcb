"""Anomalies and explanations: DataFrames that also keep what their pictures need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ssol.errors import SettingError
from ssol.messages import quoted
from ssol.panel.grid import Grid

DEFAULT_RATE = 0.001
LONGEST_GLITCH = 6
"""Values that stay astray for more rows than this have moved."""
LEVEL, REST = "level and trend", "networks"
Parts = dict[str, np.ndarray]
"""Each is [time, channel]."""


def check_rate(rate: Any) -> float:
    if not isinstance(rate, Real) or not 1e-12 <= float(rate) <= 0.2:
        raise SettingError(f"The rate of false alarms is {quoted(rate)}; give a share from 1e-12 to 0.2.")
    return float(rate)


@dataclass(frozen=True, eq=False)
class Checked:
    """One item. The arrays are [row, channel], and the band is NaN in the rows that were not judged."""

    timestamps: pd.Index
    values: np.ndarray
    expected: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    odd: np.ndarray


class Anomalies(pd.DataFrame):
    """A row for each odd value. `ssol.plot` draws it; whatever is derived from it is a plain DataFrame."""

    _metadata: ClassVar[list[str]] = ["checked", "channels", "grid", "rate", "judged"]

    checked: dict[str | None, Checked]
    channels: tuple[str, ...]
    grid: Grid
    rate: float
    judged: int
    """The number of values that were judged."""

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self)


def aligned(every: Sequence[Parts]) -> list[Parts]:
    """With the same parts in the same order. A special day is a part only of the forecasts that it falls in."""
    names = dict.fromkeys(name for parts in every for name in parts)
    return [{name: parts.get(name, np.zeros(1)) for name in names} for parts in every]


def completed(effects: Mapping[str, np.ndarray], median: np.ndarray) -> Parts:
    """The level and trend are the straight line through what `effects` leave of the median."""
    left = median - sum(effects.values())
    lead = (np.arange(len(left)) - (len(left) - 1) / 2)[:, None]
    line = left.mean(0) + lead * (lead * left).sum(0) / max(np.square(lead).sum(), 1e-9)
    named = {f"{name} (column)" if name in (LEVEL, REST) else name: part + 0 * median for name, part in effects.items()}
    return {LEVEL: line, **named, REST: left - line}


class Explanation(pd.DataFrame):
    """A row for each time, channel and part. `ssol.plot` draws it; whatever is derived from it is a plain DataFrame."""

    _metadata: ClassVar[list[str]] = ["series", "channels", "grid"]

    series: dict[str | None, tuple[pd.Index, Parts]]
    channels: list[str]
    grid: Grid

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self)
