"""A table's values in long form, each with its item and its time, before there is a grid."""

from dataclasses import dataclass

import numpy as np

from ssol.tables.columns.channels import Columns
from ssol.tables.columns.ids import Ids
from ssol.tables.time.parsing import Stamps


@dataclass(frozen=True, eq=False)
class Readings:
    """One for each of `rows`; or where time runs across, for each of their cells in the columns `across`."""

    rows: np.ndarray  # positions in the table's cells
    ids: Ids
    stamps: Stamps | None  # of each reading, or only of those in one row if all rows share them
    columns: Columns
    targets: list[str]
    across: tuple[str, ...] = ()
    impossible: np.ndarray | None = None  # the cells for a time that does not exist, such as 30 February
