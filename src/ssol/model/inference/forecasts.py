"""Drawing the future of each item of a panel."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ssol.errors import DataError
from ssol.messages import listed, quoted
from ssol.model.prepare.planning import enough_history
from ssol.model.prepare.schema import Schema, item_rows
from ssol.model.prepare.windows import least_history
from ssol.model.results.ids import IdColumns
from ssol.model.results.item_paths import ItemPaths
from ssol.model.results.result import Result
from ssol.nets.conditioning import CACHED_CELLS, Windows
from ssol.nets.network import Network
from ssol.panel.items import Item, Panel
from ssol.tables import future_known
from ssol.training.loop import derive_seed

_BLOCK_CELLS = 32_000_000


class Forecast(Result):
    """The paths of a forecast."""


def still_values(schema: Schema, constant: np.ndarray, history: np.ndarray) -> np.ndarray:
    """[target]: the value of a channel that has never moved, in training or since, and NaN for the others."""
    low, high = np.fmin.reduce(history), np.fmax.reduce(history)
    return np.where(constant & (low == high), low, np.nan)[schema.chosen]


def _repeat_cycles(history: Tensor, present: int, cycles: tuple[int, ...]) -> None:
    """Fill all but the last `present` rows with copies of those. Left as a gap, they would flatten the mean cycle."""
    period, absent = max((period for period in cycles if period <= present), default=1), history.shape[1] - present
    later = torch.arange(-absent, 0, device=history.device) % (present // period * period)
    history[:, :absent] = history[:, absent + later]


class _FuturePaths(ItemPaths):
    def __init__(
        self,
        schema: Schema,
        network: Network,
        item: Item,
        future: pd.DataFrame | None,
        samples: int,
        seed: int,
        bounds: Any,
    ) -> None:
        layout = schema.layout
        recent = item_rows(item, slice(-layout.lookback, None)) if len(item.values) > layout.lookback else item
        stamps = schema.grid.after(recent.timestamps[-1], layout.horizon)
        super().__init__(stamps, samples, len(schema.targets), (recent.timestamps, recent.values[:, schema.chosen]))
        self.schema, self.network, self.seed = schema, network, derive_seed(seed, item.id)
        self.block_rows = max(1, _BLOCK_CELLS // (samples * len(schema.targets)))
        self.units = schema.units(item.values, bounds)
        self.limits = self.units.limits[:, schema.chosen]
        constant = self.units.scaling.constant
        self.still = still_values(schema, constant, recent.values) if constant.any() else None
        rows = schema.rows(recent, self.units, layout.lookback - len(recent.values), stamps, future).to(network.device)
        if len(recent.values) < least_history(schema):
            _repeat_cycles(rows.values[:, : layout.lookback], len(recent.values), layout.cycles)
        self.windows = Windows(
            rows.values[None], rows.clock[None], rows.known[None], rows.floor[..., None], rows.ceiling[..., None]
        )

    def draw(self, rows: slice) -> np.ndarray:
        network, samples, generator = self.network, self.shape[0], torch.Generator().manual_seed(self.seed)
        # An even number, so that no antithetic pair is split.
        cells = CACHED_CELLS * (64 if network.device.type == "cuda" else 1)
        step = 2 * max(4, cells // (2 * network.layout.channels * network.length))
        noise = (network.noise(1, min(step, samples - first), generator) for first in range(0, samples, step))
        paths = self.schema.restore(network.sample(self.windows, noise, samples, rows=rows)[0], self.units)
        return paths if self.still is None else np.where(np.isnan(self.still), paths, self.still)


def _obstacle(schema: Schema, item: Item) -> str | None:
    least = least_history(schema)
    if schema.layout.cycles and len(item.values) < least:
        least = min(least, enough_history(schema.layout))
    if len(item.values) < least:
        return f"has {len(item.values)} rows, and the model needs at least {least}"
    if np.isnan(item.values[-schema.layout.lookback :]).all():
        return f"has no value in its last {min(len(item.values), schema.layout.lookback)} rows"
    return None


def forecast_panel(
    schema: Schema,
    network: Network,
    panel: Panel,
    future: Any,
    samples: int,
    seed: int,
    quantiles: tuple[float, ...],
    bounds: Any,
    quiet: bool = False,
) -> Forecast:
    obstacles = {item.id: reason for item in panel.items if (reason := _obstacle(schema, item))}
    usable = tuple(item for item in panel.items if item.id not in obstacles)
    if not usable:
        item_id, reason = next(iter(obstacles.items()))
        whose = "The history" if item_id is None else f"No item can be forecast: {quoted(item_id)}, for one,"
        raise DataError(f"{whose} {reason}; give a longer history.")
    skipped = {str(item_id): f"it {reason}" for item_id, reason in obstacles.items()}
    for item_id, reason in list(skipped.items())[:10]:
        logging.getLogger("ssol").warning("Item %s is not forecast: %s.", quoted(item_id), reason)
    if len(skipped) > 10:
        logging.getLogger("ssol").warning("Nor are %s.", listed(list(skipped)[10:]))
    if (rows := min(len(item.values) for item in usable)) < least_history(schema):
        message = (
            "A history has %d rows and the model reads %d, so its cycles were repeated; give more for better bands."
        )
        logging.getLogger("ssol").warning(message, rows, schema.layout.lookback)
    futures = {}
    if future is not None or panel.known:
        futures = future_known(replace(panel, items=usable), future, schema.reading, schema.layout.horizon)
    items = {
        item.id: _FuturePaths(schema, network, item, futures.get(item.id), samples, seed, bounds) for item in usable
    }
    about = panel.skipped | skipped, IdColumns.of(panel), network.items_move_together, quiet
    return Forecast(items, schema.targets, panel.grid, quantiles, *about).keep_if_small()
