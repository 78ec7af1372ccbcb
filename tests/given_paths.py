"""Results whose paths a test chooses, so that answers and pictures can be checked without a model."""

import numpy as np

from ssol.inference.forecasts import Forecast
from ssol.panel.grid import Grid
from ssol.results.item_paths import ItemPaths


class GivenPaths(ItemPaths):
    """A step of `freq` apart from `start`, or numbered if that is a number, after ten rows of history."""

    def __init__(self, paths, start="2024-01-01", zone=None, block_rows=None, freq="h"):
        samples, rows, channels = paths.shape
        self.grid = Grid() if isinstance(start, int) else Grid(freq, zone)
        stamps = self.grid.shifted(start, np.arange(-10, rows))
        super().__init__(stamps[10:], samples, channels, (stamps[:10], np.zeros((10, channels))))
        self.given, self.block_rows = paths, block_rows or rows

    def draw(self, rows):
        return self.given[:, rows].copy()


def result_of(paths, channels=None, **keywords):
    """From an array [sample, time, channel], a GivenPaths, or those by item."""
    items = paths if isinstance(paths, dict) else {None: paths}
    items = {key: GivenPaths(item) if isinstance(item, np.ndarray) else item for key, item in items.items()}
    first = next(iter(items.values()))
    return Forecast(items, channels or [f"c{n}" for n in range(first.shape[2])], first.grid, **keywords)
