"""An imputation that needs no model because it fills nothing."""

from typing import Any

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.inference.fills import Imputation
from ssol.panel.items import Panel
from ssol.results.ids import IdColumns
from ssol.results.item_paths import ItemPaths
from ssol.results.result import check_quantiles

_BLOCK_CELLS = 4_000_000


class _RepeatedPaths(ItemPaths):
    observed: np.ndarray

    def __init__(self, timestamps: pd.Index, observed: np.ndarray, samples: int) -> None:
        super().__init__(timestamps, samples, observed.shape[1], (timestamps, observed))
        self.observed, self.block_rows = observed, max(1, _BLOCK_CELLS // (samples * observed.shape[1]))

    def draw(self, rows: slice) -> np.ndarray:
        return np.broadcast_to(self.observed[rows], (self.shape[0], *self.observed[rows].shape))


def unfilled(panel: Panel, samples: int, quantiles: Any) -> Imputation:
    """Every path repeats the table as it is. For a table with no gaps that is the whole answer."""
    chosen = pd.Index(panel.channels).get_indexer(panel.targets)
    items = {item.id: _RepeatedPaths(item.timestamps, item.values[:, chosen], samples) for item in panel.items}
    if all(np.isnan(paths.observed).all() for paths in items.values()):
        raise DataError("The table holds no value in the channels to fill; give one with some observed values.")
    result = Imputation(
        items, panel.targets, panel.grid, check_quantiles(quantiles), panel.skipped, IdColumns.of(panel)
    )
    result._panel = panel
    return result
