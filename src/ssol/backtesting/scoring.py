"""Scoring a plan's forecasts, by the model and by everyone that it is compared with.

Each forecaster is a stream of paths [window, sample, time, target] in the order of the trials.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, compress, islice, product

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from ssol.backtesting.origins import BacktestCase, Trials
from ssol.backtesting.planning import BacktestPlan, BacktestRequest, plan_backtest, source_name
from ssol.backtesting.result import Backtest, Scores, stamp_text
from ssol.backtesting.verdict import LEAST_SKILL, MOST_PERIODS, NAIVE_BASELINES, RIVAL, ZERO, Blocks, compare, judge
from ssol.errors import DataError
from ssol.inference.cases import rolling_forecasts
from ssol.inference.forecasts import Forecast, paths_within
from ssol.inference.trained import Trained
from ssol.messages import counted, listed, log, silence
from ssol.panel.items import Panel
from ssol.prepare.column_bounds import column_limits, narrowed
from ssol.prepare.schema import Schema, item_channels
from ssol.results.fans import Fan, context_rows, curves_of, make_room
from ssol.results.frames import Explanation
from ssol.results.item_paths import column_names, mean_and_quantiles
from ssol.results.totals import TOO_NARROW
from ssol.scoring import POINT_METRICS, Breakdown, Means, fill_forward, naive_paths
from ssol.tables import write_table
from ssol.training.loop import derive_seed

_BATCH_CELLS = 600_000
_SPARSE_SHARE = 0.3
_SEASON_ROWS = 10_000
_FANS_EACH = 6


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
        item = item if places is None else item_channels(item, places)
        if trials.schedule.plain:
            batches = (batch.paths for batch in rolling_forecasts(schema, model.network, item, rows, samples, seed))
        else:
            each = paths_within(schema, model.network, product([item], rows), trials.schedule.ahead, samples, seed)
            batches = (one.unkept().take(np.arange(trials.horizon), 1, mode="clip")[None] for one in each)
        for paths in batches:
            bar.update(len(paths))
            yield paths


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
    """[2, time, target]: the bounds that the model keeps to, from the first origin on. One row stands for all."""
    total, later = np.zeros((2, 1, len(schema.targets))), len(case.values) - case.rows[0]
    for item, (first, *_) in case.item_origins():
        by_row = column_limits(
            schema, item, None if item.known is None else item.known.iloc[first : first + later], later
        )
        total = total + narrowed(schema.units(item.values[:first]).limits[:, schema.chosen], by_row)
    return total


def baseline_paths(
    trials: Trials, limits: Sequence[np.ndarray], period: int, samples: int, seed: int
) -> Iterator[np.ndarray]:
    """[1, sample, time, target] for each trial, by repeating the last `period` rows."""
    gaps = iter(trials.gaps.tolist())
    for case, by_row in zip(trials.cases, limits, strict=True):
        present = ~np.isnan(case.values)
        begin, began = int(np.argmax(present.any(1))), np.argmax(present, axis=0)
        # Channels that began much later have a record of their own: the rows before would count as flawless forecasts.
        late = {row: np.flatnonzero(began == row) for row in set(began.tolist()) if row - begin > case.rows[0] / 20}
        seasonal, latest = fill_forward(case.values, period), fill_forward(case.values)
        for origin, gap in zip(case.rows.tolist(), gaps, strict=False):
            rng = np.random.default_rng(derive_seed(seed, case.id, origin, "baseline"))
            drawing = gap + trials.horizon, period, samples, rng
            paths = naive_paths(seasonal[min(begin, origin - 1) : origin], *drawing)
            for row, channels in sorted(late.items()):
                if row < origin:
                    paths[..., channels] = naive_paths(seasonal[row:origin, channels], *drawing)
            # A channel that began within the last season has only its last value to repeat.
            np.copyto(paths, latest[origin - 1], where=np.isnan(paths))
            low, high = by_row.take(origin - case.rows[0] + np.arange(paths.shape[1]), 1, mode="clip")
            yield paths.clip(low, high, out=paths)[None, :, gap:]


class KeptForecasts:
    """What is kept of ssol's forecasts as they pass: a few fans, and on request the table of them all."""

    def __init__(self, plan: BacktestPlan, channels: list[str], season: int, levels: tuple[float, ...] | None) -> None:
        """With no `levels` there is no table."""
        self._plan, self._channels, self._levels, trials = plan, channels, levels, plan.trials
        self._context = context_rows(trials.horizon, season)
        before = self._context + trials.schedule.gap
        self._room = room = make_room(len(trials.cases), len(channels), before, trials.horizon, _FANS_EACH)
        # The last origin and others evenly spaced: chosen without a look at how they fared.
        ends, counts = trials.counts.cumsum()[: room.items], trials.counts[: room.items]
        self._shown = np.unique(ends - counts + np.linspace(counts - 1, 0, room.fans).round().astype(int))
        self.fans: list[Fan] = []
        self._summaries: list[np.ndarray] = []

    def take(self, windows: slice, paths: np.ndarray) -> None:
        trials, shown = self._plan.trials, slice(self._room.channels)
        for window in self._shown[slice(*self._shown.searchsorted((windows.start, windows.stop)))].tolist():
            case, origin = trials.cases[trials.case[window]], trials.row[window]
            gap = int(trials.gaps[window])
            span = slice(max(0, origin - self._context), origin + gap + trials.steps[window])
            curves = curves_of(paths[window - windows.start, :, : trials.steps[window], shown])
            self.fans.append(Fan(case.id, case.timestamps[span], case.values[span, shown], curves, gap=gap))
        if self._levels is not None:
            self._summaries.append(mean_and_quantiles(paths.swapaxes(0, 1), self._levels))

    def table(self) -> pd.DataFrame | None:
        if self._levels is None:
            return None
        trials, width, points = self._plan.trials, len(self._channels), self._plan.rival_points
        labels = {
            "origin": trials.stamps(0).repeat(trials.horizon * width),
            "timestamp": trials.stamps(trials.leads).repeat(width),
            "channel": pd.array(self._channels, dtype="str").take(np.tile(range(width), len(trials) * trials.horizon)),
        }
        values = dict(zip(column_names(self._levels), np.concatenate(self._summaries, 1), strict=True))
        values |= {"actual": trials.actual()} | ({} if points is None else {RIVAL: points})
        columns = labels | {name: column.ravel() for name, column in values.items()}
        table = self._plan.id_columns.labelled(trials.ids, trials.counts * trials.horizon * width, columns)
        return table if trials.asked().all() else table[trials.asked().repeat(width)].reset_index(drop=True)


def backtest_panel(
    model: Trained, panel: Panel, request: BacktestRequest, plan: BacktestPlan | None = None
) -> Backtest:
    plan = plan or plan_backtest(model, panel, request)
    trials, schema = plan.trials, model.schema
    schedule, horizon = trials.schedule, int(np.median(trials.steps))
    notes = [*plan.notes, *schedule.notes(trials.steps, bool(panel.known))]
    if plan.totals and not model.network.items_move_together and any(case.parts[1:] for case in trials.cases):
        log.warning(TOO_NARROW)
        notes.append(TOO_NARROW)
    longest = max(trials.cases, key=lambda case: case.rows[0])
    season = choose_season(schema, longest.values[: longest.rows[0]])
    baselines = [*NAIVE_BASELINES, *([ZERO] if is_sparse(trials.cases) and ZERO not in request.rivals else [])]
    stamps = trials.stamps(1)
    blocks = Blocks(schema.grid.clock(stamps), trials.case, trials.horizon, schedule.gap)
    kept = KeptForecasts(plan, model.channels, season, request.quantiles if request.forecasts else None)
    found = _score(model, plan, request, baselines, season, blocks, kept)
    ours, pointwise = found["ssol"], [RIVAL] if plan.rival else []
    scores = {name: _plain(one.overall, name in pointwise) for name, one in found.items()}
    if not scores["ssol"]["cells"]:
        raise DataError(
            f"No channel has values both before and after an origin past {plan.seen_until}; give more rows."
        )
    comparisons = {}
    for name in list(found)[1:]:
        # A single figure has no spread, and CRPS would hold that against it.
        metric = "mase" if name in pointwise else "scaled_crps"
        comparisons[name] = compare(ours.losses[metric], found[name].losses[metric], ours.losses["cells"])
    ids = [name for name in trials.ids if name is not None]
    against, weak = {name: comparisons[name] for name in baselines}, _weak_channels(found, baselines, schema.targets)
    result = Backtest(
        verdict=judge(
            against, scores, stamps.nunique(), schedule.gap + horizon, weak, len(ids) if blocks.pooled else 0
        ),
        models=scores,
        comparisons=comparisons,
        source=source_name(request.data),
        step=panel.grid.describe(),
        horizon=horizon,
        gap=schedule.gap,
        issued_at=str(schedule.issued_at).removesuffix(":00") if schedule.issued_at else None,
        season=season,
        samples=request.samples,
        seed=request.seed,
        origins=len(stamps),
        first_origin=stamp_text(stamps.min()),
        last_origin=stamp_text(stamps.max()),
        seen_until=plan.seen_until,
        rows_left_out=plan.rows_left_out,
        notes=[*notes, *_on_forecasters(model, baselines, season)],
        repairs=[_extent(panel), *panel.notes],
        by_channel={name: _by_name(one.by_channel, name in pointwise, schema.targets) for name, one in found.items()},
        by_item={name: _by_name(one.by_item, name in pointwise, ids) for name, one in found.items()},
        by_lead={name: _by_lead(one.by_lead, name in pointwise, horizon) for name, one in found.items()},
        reliability={name: _listed(one.reliability(), name in pointwise) for name, one in found.items()},
        fans=kept.fans,
        baselines=baselines,
        pooled=blocks.pooled,
        totals=plan.totals,
        rival=plan.rival,
        forecasts=kept.table(),
        explanation=None if plan.totals else _explain_last(model, trials, kept, request),
    )
    if isinstance(request.forecasts, str | os.PathLike):
        write_table(result.forecasts, request.forecasts)
    return result


def _score(
    model: Trained,
    plan: BacktestPlan,
    request: BacktestRequest,
    baselines: list[str],
    season: int,
    blocks: Blocks,
    kept: KeptForecasts,
) -> dict[str, Breakdown]:
    trials, schema, points, drawing = plan.trials, model.schema, plan.rival_points, (request.samples, request.seed)
    models, found = {"ssol": model, **request.rivals}, {}
    scales = np.array([usual_change(case.values, case.rows[0], season if model.cycles else 1) for case in trials.cases])
    limits = [limits_of(schema, case) for case in trials.cases]
    drawn = len(models) * sum(len(case.rows) * len(case.parts) for case in trials.cases)
    total, hidden = drawn + len(trials) * (len(models) + len(baselines) + (points is not None)), request.quiet or None
    with tqdm(desc="Backtesting", total=total, disable=hidden, leave=False) as bar:
        streams = {name: model_paths(one, schema, trials, *drawing, bar) for name, one in models.items()}
        if points is not None:
            streams[RIVAL] = iter([points[:, None]])
        for name, period in zip(NAIVE_BASELINES, (1, season), strict=True):
            streams[name] = baseline_paths(trials, limits, period, *drawing)
        if ZERO in baselines:
            streams[ZERO] = iter([np.broadcast_to(0.0, (len(trials), 1, trials.horizon, len(schema.targets)))])
        for name, stream in streams.items():
            found[name] = Breakdown(len(trials.cases), blocks.ways, MOST_PERIODS)
            for windows, paths in in_batches(stream):
                truth, cases = trials.truth(windows), trials.case[windows]
                if points is not None:
                    truth[np.isnan(points[windows])] = np.nan
                found[name].update(paths, truth, scales[cases], cases, blocks.of(windows))
                if name == "ssol":
                    kept.take(windows, paths)
                bar.update(len(paths))
    return found


def _explain_last(model: Trained, trials: Trials, kept: KeptForecasts, request: BacktestRequest) -> Explanation:
    """Of each item that the report charts."""
    charted = {fan.item_id for fan in kept.fans}
    last = {item: rows[-1] for case in trials.cases if case.id in charted for item, rows in case.item_origins()}
    with silence():
        paths = paths_within(
            model.schema, model.network, last.items(), trials.schedule.ahead, request.samples, request.seed
        )
        items = dict(zip((item.id for item in last), paths, strict=True))
        return Forecast(items, model.channels, model.schema.grid, quiet=True).explain()


def _listed(values: np.ndarray, undefined: bool) -> list[float]:
    """As numbers or lists that JSON can hold."""
    return np.ma.masked_array(values, undefined | ~np.isfinite(values)).tolist()


def _plain(means: Means, pointwise: bool) -> Scores:
    return {name: _listed(values, pointwise and name not in POINT_METRICS) for name, values in means.scores().items()}


def _by_lead(means: Means, pointwise: bool, horizon: int) -> Scores:
    """The 25th hour of one day would be a score of one forecast."""
    return {metric: values[:horizon] for metric, values in _plain(means, pointwise).items()}


def _by_name(means: Means, pointwise: bool, names: Sequence[str]) -> dict[str, Scores]:
    columns = _plain(means, pointwise)
    return {name: {metric: values[place] for metric, values in columns.items()} for place, name in enumerate(names)}


def _weak_channels(found: Mapping[str, Breakdown], baselines: Sequence[str], channels: Sequence[str]) -> list[str]:
    ours, *theirs = (found[name].by_channel.scores()["scaled_crps"] for name in ("ssol", *baselines))
    return list(compress(channels, ours > (1 + LEAST_SKILL) * np.min(theirs, 0)))


def _extent(panel: Panel) -> str:
    rows, gaps = (sum(count(item.values) for item in panel.items) for count in (len, lambda v: np.isnan(v).sum()))
    missing = f"{counted(int(gaps), 'missing value')}; none is filled in or scored" if gaps else "no missing value"
    return f"The table has {counted(rows, 'row')} of {counted(len(panel.channels), 'channel')}, with {missing}."


def _on_forecasters(model: Trained, baselines: Sequence[str], season: int) -> Iterator[str]:
    repeats = f"the last {counted(season, 'step')}" if season > 1 else "it too, as the data has no cycle"
    yield f"Naive repeats the last value; seasonal naive repeats {repeats}."
    if ZERO in baselines:
        yield "Many values are zero, so forecasting zero is a baseline too."
    if known := model.schema.encoder.columns:
        yield f"The forecasts were given the true future of {listed(known)}; a guess at it would do worse."
