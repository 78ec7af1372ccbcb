"""The models and the baselines, each as a stream of paths [window, sample, time, target] in the order of the trials."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from ssol.backtesting.origins import BacktestCase, Trials
from ssol.inference.rolling import rolling_forecasts
from ssol.inference.trained import Trained
from ssol.prepare.schema import Schema
from ssol.scoring.baselines import fill_forward, naive_paths
from ssol.training.loop import derive_seed

_BATCH_CELLS = 600_000
_SPARSE_SHARE = 0.3
_SEASON_ROWS = 10_000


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


def mean_change(values: np.ndarray, lag: int) -> np.ndarray:
    """[channel]: the mean absolute change over `lag` rows; zero where there is none to see."""
    change = np.abs(values[lag:] - values[:-lag])
    return np.nansum(change, axis=0) / np.maximum((~np.isnan(change)).sum(0), 1)


def usual_change(values: np.ndarray, first_origin: int, lag: int) -> np.ndarray:
    """The denominator of MASE, from the rows before any origin. A series that had not yet moved takes its range."""
    scale = mean_change(values[:first_origin], lag)
    # An exact repeat leaves rounding errors, which are no unit.
    by_row = mean_change(values[:first_origin], 1)
    scale = np.where(scale > 1e-6 * by_row, scale, by_row)
    return np.where(scale > 0, scale, np.nan_to_num(np.fmax.reduce(values) - np.fmin.reduce(values)))


def choose_season(schema: Schema, earlier: np.ndarray) -> int:
    """The cycle whose repetition would have forecast the `earlier` rows best, so that the baseline is a fair one."""
    values, leads = earlier[-_SEASON_ROWS:], np.linspace(1, schema.layout.horizon, 4)
    periods = [period for period in schema.layout.cycles or schema.grid.calendar_cycles() if period < len(earlier)]
    if len(periods) < 2:
        return periods[0] if periods else 1
    lags = np.ceil(leads / np.array(periods)[:, None]).astype(int) * np.array(periods)[:, None]
    errors = np.array([np.mean([mean_change(values, lag) for lag in row], axis=0) for row in lags])
    relative = (errors / np.maximum(errors.max(0), np.finfo(float).tiny)).sum(1)
    too_long = lags[:, -1] > len(values) // 2
    return periods[int(np.where(too_long, np.inf, relative).argmin())]


def is_sparse(cases: Sequence[BacktestCase]) -> bool:
    """Whether, before any origin, so many values were zero that forecasting nothing is hard to beat."""
    earlier = [case.values[: case.rows[0]] for case in cases]
    zeros, gaps, cells = np.sum([((part == 0).sum(), np.isnan(part).sum(), part.size) for part in earlier], 0)
    return bool(zeros >= _SPARSE_SHARE * (cells - gaps))


def limits_of(schema: Schema, case: BacktestCase) -> np.ndarray:
    """[2, target]: the bounds that the model keeps to."""
    each = [schema.units(item.values[: rows[0]]).limits for item, rows in case.item_origins()]
    return np.sum(each, 0)[:, schema.chosen]


def baseline_paths(
    trials: Trials, limits: Sequence[np.ndarray], period: int, samples: int, seed: int
) -> Iterator[np.ndarray]:
    """[1, sample, time, target] for each trial, by repeating the last `period` rows."""
    for case, (low, high) in zip(trials.cases, limits, strict=True):
        present = ~np.isnan(case.values)
        begin, began = int(np.argmax(present.any(1))), np.argmax(present, axis=0)
        # Channels that began much later have a record of their own: the rows before would count as flawless forecasts.
        late = {row: np.flatnonzero(began == row) for row in set(began.tolist()) if row - begin > case.rows[0] / 20}
        seasonal, latest = fill_forward(case.values, period), fill_forward(case.values)
        for origin in case.rows.tolist():
            rng = np.random.default_rng(derive_seed(seed, case.id, origin, "baseline"))
            drawing = trials.horizon, period, samples, rng
            paths = naive_paths(seasonal[min(begin, origin - 1) : origin], *drawing)
            for row, channels in sorted(late.items()):
                if row < origin:
                    paths[..., channels] = naive_paths(seasonal[row:origin, channels], *drawing)
            # A channel that began within the last season has only its last value to repeat.
            np.copyto(paths, latest[origin - 1], where=np.isnan(paths))
            yield paths.clip(low, high, out=paths)[None]
