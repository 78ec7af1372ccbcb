"""A forecast's median as a sum of parts: a DataFrame that also keeps them as arrays, for the picture."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import pandas as pd

from ssol.panel.grid import Grid

LEVEL, REST = "level and trend", "networks"
Parts = dict[str, np.ndarray]
"""Each is [time, channel]."""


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
