"""The values that a model found odd: a DataFrame that also remembers what was expected of all the others."""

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
