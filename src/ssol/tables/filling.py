"""Giving a table back with its gaps filled."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ssol.files import PathLike
from ssol.tables.panel import Panel
from ssol.tables.writing import write_table


def filled_frame(panel: Panel, filled: Mapping[str | None, np.ndarray]) -> pd.DataFrame:
    items = [replace(i, values=np.where(np.isnan(i.values), filled.get(i.id, np.nan), i.values)) for i in panel.items]
    return replace(panel, items=tuple(items), targets=panel.channels).to_frame()


def write_filled(panel: Panel, filled: Mapping[str | None, np.ndarray], path: PathLike | None) -> None:
    write_table(filled_frame(panel, filled), path)
