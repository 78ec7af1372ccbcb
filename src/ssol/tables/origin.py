"""Where a panel's cells came from, so that the table can be given back as it was."""

from dataclasses import dataclass

import numpy as np

from ssol.tables.raw import RawTable
from ssol.tables.time.parsing import Stamps


@dataclass(frozen=True, eq=False)
class Origin:
    """The arrays have one entry for each row that was used, in the table's own order.

    Where time runs across, `channels` are the columns of the times, and `positions` has one for each cell of them.
    """

    table: RawTable
    stamps: Stamps | None
    id_columns: list[str]
    ids: list[str | None]
    channels: dict[str, str]  # the panel's name for a channel -> the table's
    decimals: dict[str, str]
    rows: np.ndarray  # positions in `table.cells`
    codes: np.ndarray  # into `ids`
    positions: np.ndarray  # on the item's grid
    values: np.ndarray  # [row, channel], before repeated times were merged
    set_aside: list[str]  # columns of numbers that are no channels, though an older model may have them as such
    summed: bool = False  # the grid holds sums, which no cell of the table does
