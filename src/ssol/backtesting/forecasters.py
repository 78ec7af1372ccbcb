"""Each forecaster of a backtest as a stream of paths [window, sample, time, target], in the order of the trials."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from ssol.backtesting.cases import Trials
from ssol.inference.rolling import rolling_forecasts
from ssol.inference.trained import Trained
from ssol.prepare.schema import Schema

_BATCH_CELLS = 600_000


def model_paths(
    model: Trained, like: Schema, trials: Trials, samples: int, seed: int, bar: tqdm
) -> Iterator[np.ndarray]:
    """The trials and the paths have their channels in the order of `like`."""
    stream = _item_paths(model, like, trials, samples, seed, bar)
    return _totals(stream, trials) if any(len(case.parts) > 1 for case in trials.cases) else stream


def _item_paths(
    model: Trained, like: Schema, trials: Trials, samples: int, seed: int, bar: tqdm
) -> Iterator[np.ndarray]:
    schema, places = replace(model.schema, targets=like.targets), None
    if schema.channels != like.channels:
        places = pd.Index(like.channels).get_indexer(schema.channels)
    for item, rows in chain.from_iterable(case.item_origins() for case in trials.cases):
        item = item if places is None else replace(item, values=item.values[:, places])
        for batch in rolling_forecasts(schema, model.network, item, rows, samples, seed):
            bar.update(len(batch.paths))
            yield batch.paths


def _totals(stream: Iterable[np.ndarray], trials: Trials) -> Iterator[np.ndarray]:
    windows = chain.from_iterable(stream)
    for case in trials.cases:
        total = np.stack(list(islice(windows, len(case.rows))))
        for _ in case.parts[1:]:
            for its, paths in zip(total, windows, strict=False):
                its += paths
        yield total


def in_batches(stream: Iterable[np.ndarray]) -> Iterator[tuple[slice, np.ndarray]]:
    """The stream in batches of one size, each with its windows, however the items and origins came."""
    windows, first = chain.from_iterable(stream), 0
    for paths in windows:
        batch = np.stack([paths, *islice(windows, max(0, _BATCH_CELLS // paths.size - 1))])
        yield slice(first, first + len(batch)), batch
        first += len(batch)
