"""Many windows of many items at once, batch by batch: what backtests and benchmarks score."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice, repeat
from typing import NamedTuple

import numpy as np
import torch

from ssol.errors import SettingError
from ssol.inference.cases import Case, Stacked, batch_size, stack
from ssol.nets.network import ONE_CALL, Network, Sampler
from ssol.nets.quantiles import KNOTS
from ssol.panel.items import Item
from ssol.prepare.schema import Schema
from ssol.training.loop import derive_seed


class Batch(NamedTuple):
    rows: np.ndarray
    """[window]: the item's row at which each window's paths begin."""
    paths: np.ndarray
    """[window, sample, time, target], in the data's units."""
    truth: np.ndarray
    """[window, time, target]; NaN where there is nothing to score."""


def _batches(rows: np.ndarray, network: Network, samples: int) -> Iterator[slice]:
    step = batch_size(network, samples, network.layout.lookback)
    return (slice(first, first + step) for first in range(0, len(rows), step))


def _cases(schema: Schema, item: Item, origins: np.ndarray, seed: int) -> list[Case]:
    """A case sees only earlier rows, and its horizon's known columns."""
    layout = schema.layout
    if origins.min() < schema.least_history or origins.max() + layout.horizon > len(item.values):
        last = len(item.values) - layout.horizon
        raise SettingError(f"An origin lies outside the table; choose rows from {schema.least_history} to {last}.")
    units = schema.units_to_keep(item.values[: origins.min()])
    (clock, known), cases = schema.timeline(item), []
    for origin in origins.tolist():
        first, stop = max(0, origin - layout.lookback), origin + layout.horizon
        seeds = derive_seed(seed, item.id, origin), derive_seed(seed, "shared by the items", int(clock[origin]))
        cases.append(Case(item.id, item.values[first:origin], clock[first:stop], known[first:stop], *seeds, units))
    return cases


def _rolling(
    schema: Schema,
    network: Network,
    items: Iterable[tuple[Item, Sequence[int] | np.ndarray]],
    size: int,
    seed: int,
    answer: Callable[[Stacked], np.ndarray],
) -> Iterator[tuple[Item, Batch]]:
    """`answer` gives `size` paths for each case. Short items share a batch, and a long one is spread over several."""

    def every_case() -> Iterator[tuple[Item, int, Case]]:
        for item, its in items:
            if len(origins := np.asarray(its, dtype=np.int64)):
                yield from zip(repeat(item), origins.tolist(), _cases(schema, item, origins, seed))

    waiting, leads = every_case(), np.arange(schema.layout.horizon)
    while batch := list(islice(waiting, batch_size(network, size, schema.layout.lookback))):
        paths, first = answer(stack(schema, [case for _, _, case in batch])), 0
        for item, its in groupby(batch, lambda one: one[0]):
            origins = np.array([origin for _, origin, _ in its])
            truth = item.values[origins[:, None] + leads][..., schema.chosen]
            yield item, Batch(origins, paths[first : first + len(origins)], truth)
            first += len(origins)


def rolling_items(
    schema: Schema,
    network: Network,
    items: Iterable[tuple[Item, Sequence[int] | np.ndarray]],
    samples: int = 100,
    seed: int = 0,
    sampler: Sampler = ONE_CALL,
) -> Iterator[tuple[Item, Batch]]:
    """Forecasts of each item from its origins, in their order. Items forecast from the same time move together."""
    return _rolling(schema, network, items, samples, seed, lambda batch: batch.draw(network, samples, samples, sampler))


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
    return (batch for _, batch in rolling_items(schema, network, [(item, origins)], samples, seed, sampler))


def rolling_quantiles(
    schema: Schema, network: Network, item: Item, origins: Sequence[int] | np.ndarray
) -> Iterator[Batch]:
    """As `rolling_forecasts`, but each cell's quantiles at `knot_scores()` stand in place of the samples."""
    batches = _rolling(schema, network, [(item, origins)], KNOTS, 0, lambda batch: batch.quantiles(network))
    return (batch for _, batch in batches)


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
        noise = torch.cat([network.noise(1, samples, torch.Generator().manual_seed(one)) for one in seeds])
        paths = schema.restore(network.sample(windows, [noise], samples, sampler), units)
        values = item.values[starts[part, None] + np.arange(length)][..., schema.chosen]
        scored = hidden[part][..., schema.chosen]
        np.copyto(paths, values[:, None], where=(~scored & ~np.isnan(values))[:, None])
        yield Batch(starts[part], paths, np.where(scored, values, np.nan))
