"""What only the forecaster knows of its table. It reads a history of any length, in that history's own units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ssol.nets.windows import Layout
from ssol.prepare.scaling import Scaling, is_whole
from ssol.prepare.schema import Schema, Units, are_cycles

LEAST_HISTORY = 3
"""The fewest rows that the prior forecasts from."""
_SIGN_ROWS, _AMPLE_ROWS = 48, 12


@dataclass(frozen=True)
class PriorLayout(Layout):
    periods: tuple[float, ...] = ()
    """The two cycles, at most, that the prior is offered. A year is no whole number of days or weeks."""
    drivers: int = 0
    """How many of the known features, from the first, come from the user's columns and not from the calendar."""
    table_lookback: int = 0
    """The rows that the table's own network reads beside the prior; 0 if there is no such network."""
    items: int = 0
    """The items whose correlations with one another are known."""
    attributes: int = 0
    """The numbers that the trees are shown of each item."""

    @property
    def of_table(self) -> Layout:
        """As the table's own network sees it."""
        return replace(self, lookback=self.table_lookback)


@dataclass(frozen=True, eq=False)
class PriorSchema(Schema):
    layout: PriorLayout
    counts: tuple[bool, ...] = ()
    """Which channels held only whole numbers."""

    least_still: ClassVar[int] = 48

    @property
    def periods(self) -> tuple[float, ...]:
        return self.layout.periods

    @property
    def least_history(self) -> int:
        return min(self.layout.lookback, LEAST_HISTORY)

    def ample_history(self, horizon: int) -> int:
        return min(self.layout.lookback, max(_AMPLE_ROWS, horizon))

    def rows_to_read(self, longest_history: int) -> int:
        """The prior has no use for rows that are empty in all."""
        return max(longest_history, self.layout.table_lookback)

    def units(self, history: np.ndarray, bounds: Any = "auto") -> Units:
        return self.units_of_batch((), np.ascontiguousarray(history.T), np.array(len(history)), bounds)

    def units_to_keep(self, history: np.ndarray, bounds: Any = "auto") -> None:
        return None

    def units_of_batch(self, kept: Sequence[Any], histories: np.ndarray, lengths: np.ndarray, bounds: Any) -> Units:
        speaks_for_itself = self.layout.pooled & (lengths[..., None] >= _SIGN_ROWS)
        kept_to = self.bounds.overridden(self.channels, bounds).of(histories, speaks_for_itself, self.layout.horizon)
        whole = is_whole(histories, -1) & self.counts if any(self.counts) else np.zeros(histories.shape[:-1], bool)
        scaling = self.scaling or Scaling.of_each(histories * self.signs[:, None] if self.turned else histories)
        centre = scaling.centre if self.scaling else scaling.centre * self.signs
        return Units(replace(scaling, centre=centre, sign=self.signs), *kept_to, whole)

    def faults(self) -> dict[str, bool]:
        layout = self.layout
        sound = (
            layout.task == "forecast"
            and are_cycles(layout.periods, 2)
            and layout.drivers == self.encoder.width
            and 0 <= layout.table_lookback <= layout.lookback
            and (layout.items, layout.channels) == (len(self.items), len(self.counts))
            and layout.attributes == len(self.attributes.numbers())
        )
        return super().faults() | {"the prior does not go with the layout": not sound}

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"counts": self.counts}
