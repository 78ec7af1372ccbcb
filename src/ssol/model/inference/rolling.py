"""Many windows of one item at once, batch by batch: what backtests and benchmarks score."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from ssol.errors import SettingError
from ssol.model.inference.forecasts import still_values
from ssol.model.prepare.schema import Schema, Units
from ssol.model.prepare.windows import least_history
from ssol.nets.conditioning import KNOTS, Windows, knot_scores
from ssol.nets.network import ONE_CALL, Network, Sampler
from ssol.panel.items import Item
from ssol.training.loop import derive_seed
from ssol.training.rows import ForecastWindows

_BATCH_CELLS = 600_000


class Batch(NamedTuple):
    rows: np.ndarray
    """[window]: the item's row at which each window's paths begin."""
    paths: np.ndarray
    """[window, sample, time, target], in the data's units."""
    truth: np.ndarray
    """[window, time, target]; NaN where there is nothing to score."""


def _draw(
    schema: Schema, network: Network, windows: Windows, units: Units, seeds: list[int], samples: int, sampler: Sampler
) -> np.ndarray:
    """Each window has its own noise, so its paths do not depend on the others in its batch."""
    noise = torch.cat([network.noise(1, samples, torch.Generator().manual_seed(seed)) for seed in seeds])
    return schema.restore(network.sample(windows, [noise], samples, sampler), units)


def _batches(rows: np.ndarray, network: Network, samples: int) -> Iterator[slice]:
    budget = _BATCH_CELLS * (32 if network.device.type == "cuda" else 1)
    step = max(1, budget // (samples * network.layout.channels * network.length))
    return (slice(first, first + step) for first in range(0, len(rows), step))


def _rolling(
    schema: Schema,
    network: Network,
    item: Item,
    origins: Sequence[int] | np.ndarray,
    size: int,
    answer: Callable[[Windows, Units, np.ndarray], np.ndarray],
) -> Iterator[Batch]:
    """`answer` gives `size` paths for each window. A window sees only earlier rows, and its horizon's known columns."""
    layout, origins = schema.layout, np.asarray(origins, dtype=np.int64)
    if not len(origins):
        return
    if origins.min() < least_history(schema) or origins.max() + layout.horizon > len(item.values):
        last = len(item.values) - layout.horizon
        raise SettingError(f"An origin lies outside the table; choose rows from {least_history(schema)} to {last}.")
    units = schema.units(item.values[: origins.min()])
    rows = schema.rows(item, units, layout.lookback).to(network.device)
    source, unused = ForecastWindows(rows, torch.tensor(origins), layout), torch.Generator()
    for part in _batches(origins, network, size):
        paths = answer(source.at(source.starts[part], unused).windows, units, origins[part])
        if units.scaling.constant.any():
            for window, origin in zip(paths, origins[part], strict=True):
                still = still_values(schema, units.scaling.constant, item.values[:origin][-layout.lookback :])
                np.copyto(window, still, where=~np.isnan(still))
        yield Batch(
            origins[part], paths, item.values[origins[part, None] + np.arange(layout.horizon)][..., schema.chosen]
        )


def rolling_forecasts(
    schema: Schema,
    network: Network,
    item: Item,
    origins: Sequence[int] | np.ndarray,
    samples: int = 100,
    seed: int = 0,
    sampler: Sampler = ONE_CALL,
) -> Iterator[Batch]:
    """Forecasts whose first rows are `origins`."""

    def draw(windows: Windows, units: Units, origins: np.ndarray) -> np.ndarray:
        seeds = [derive_seed(seed, item.id, int(origin)) for origin in origins]
        return _draw(schema, network, windows, units, seeds, samples, sampler)

    return _rolling(schema, network, item, origins, samples, draw)


def rolling_quantiles(
    schema: Schema, network: Network, item: Item, origins: Sequence[int] | np.ndarray
) -> Iterator[Batch]:
    """As `rolling_forecasts`, but each cell's quantiles at `knot_scores()` stand in place of the samples."""
    if network.conditioner is None:  # the paper's recipe has only paths
        levels = torch.special.ndtr(knot_scores()).numpy()
        drawn = rolling_forecasts(schema, network, item, origins)
        return (batch._replace(paths=np.quantile(batch.paths, levels, axis=1).swapaxes(0, 1)) for batch in drawn)

    @torch.inference_mode()
    def condition(windows: Windows, units: Units, _: np.ndarray) -> np.ndarray:
        knots = network.condition(windows)[0]
        assert knots is not None
        return schema.restore(knots, units)

    return _rolling(schema, network, item, origins, KNOTS, condition)


def isolated_fills(
    schema: Schema,
    network: Network,
    item: Item,
    starts: Sequence[int] | np.ndarray,
    hidden: np.ndarray,
    samples: int = 100,
    seed: int = 0,
    sampler: Sampler = ONE_CALL,
) -> Iterator[Batch]:
    """Fill the `hidden` cells [window, time, channel] of windows that each stand alone, as published scores do."""
    length, starts = schema.layout.window, np.asarray(starts, dtype=np.int64)
    units = schema.units(item.values)
    rows = schema.rows(item, units).to(network.device)
    for part in _batches(starts, network, samples):
        windows = rows.cut(torch.tensor(starts[part], device=network.device), length)
        mask = torch.tensor(hidden[part][..., schema.order], device=network.device).transpose(1, 2)
        windows = replace(windows, values=windows.values.masked_fill(mask, torch.nan))
        seeds = [derive_seed(seed, item.id, int(start)) for start in starts[part]]
        paths = _draw(schema, network, windows, units, seeds, samples, sampler)
        values = item.values[starts[part, None] + np.arange(length)][..., schema.chosen]
        scored = hidden[part][..., schema.chosen]
        np.copyto(paths, values[:, None], where=(~scored & ~np.isnan(values))[:, None])
        yield Batch(starts[part], paths, np.where(scored, values, np.nan))
