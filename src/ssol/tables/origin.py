"""Where a panel's cells came from, so that the table can be given back as it was."""

from dataclasses import dataclass

import numpy as np

from ssol.tables.raw import RawTable
from ssol.tables.time.parsing import Stamps


@dataclass(frozen=True, eq=False)
class Origin:
    """The arrays have one entry for each row that was used, in the table's own order."""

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
