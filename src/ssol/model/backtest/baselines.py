"""The naive and seasonal naive forecasts from a backtest's origins, and the unit of its scaled metrics."""

from collections.abc import Iterator

import numpy as np

from ssol.model.inference.rolling import Batch
from ssol.model.prepare.schema import Schema
from ssol.panel.items import Item
from ssol.scoring.baselines import fill_forward, naive_paths
from ssol.training.loop import derive_seed

_BATCH_CELLS = 600_000
_SEASON_ROWS = 10_000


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


def baseline_forecasts(
    schema: Schema, item: Item, origins: np.ndarray, period: int, samples: int, seed: int
) -> Iterator[Batch]:
    """As `rolling_forecasts`, by repeating the last `period` rows. The paths keep to the model's bounds."""
    values, horizon = item.values[:, schema.chosen], schema.layout.horizon
    low, high = schema.units(item.values[: origins.min()]).limits[:, schema.chosen]
    begin = int(np.argmax(~np.isnan(values).all(1)))
    # Channels that began much later have a record of their own: the rows before it would count as flawless forecasts.
    began = np.argmax(~np.isnan(values), axis=0)
    late = {int(row): np.flatnonzero(began == row) for row in np.unique(began) if row - begin > origins.min() / 20}
    seasonal, latest = fill_forward(values, period), fill_forward(values)
    step = max(1, _BATCH_CELLS // (samples * horizon * values.shape[1]))
    for first in range(0, len(origins), step):
        rows = origins[first : first + step]
        paths = np.empty((len(rows), samples, horizon, values.shape[1]))
        for window, origin in zip(paths, rows, strict=True):
            rng = np.random.default_rng(derive_seed(seed, item.id, int(origin), "baseline"))
            window[:] = naive_paths(seasonal[begin:origin], horizon, period, samples, rng)
            for row, channels in late.items():
                if row < origin:
                    window[..., channels] = naive_paths(seasonal[row:origin, channels], horizon, period, samples, rng)
            # A channel that began within the last season has only its last value to repeat.
            np.copyto(window, latest[origin - 1], where=np.isnan(window))
        yield Batch(rows, paths.clip(low, high, out=paths), values[rows[:, None] + np.arange(horizon)])
