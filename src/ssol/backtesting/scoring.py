"""Scoring a plan's forecasts, by the model and by everyone that it is compared with."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from ssol.backtesting.forecasters import (
    baseline_paths,
    choose_season,
    in_batches,
    is_sparse,
    limits_of,
    model_paths,
    usual_change,
)
from ssol.backtesting.origins import BacktestCase
from ssol.backtesting.planning import BacktestPlan, BacktestRequest, plan_backtest, source_name
from ssol.backtesting.result import Backtest, Scores, stamp_text
from ssol.backtesting.verdict import LEAST_SKILL, MOST_PERIODS, NAIVE_BASELINES, RIVAL, ZERO, Blocks, compare, judge
from ssol.errors import DataError
from ssol.inference.forecasts import forecast_within
from ssol.inference.trained import Trained
from ssol.messages import counted, listed, log, silence
from ssol.panel.items import Panel
from ssol.results.explanation import Explanation
from ssol.results.fans import Fan, context_rows, curves_of, make_room
from ssol.results.item_paths import column_names, mean_and_quantiles
from ssol.results.totals import TOO_NARROW
from ssol.scoring.breakdown import POINT_METRICS, Breakdown, Means
from ssol.tables import write_table

_FANS_EACH = 6


class KeptForecasts:
    """What is kept of ssol's forecasts as they pass: a few fans, and on request the table of them all."""

    def __init__(self, plan: BacktestPlan, channels: list[str], season: int, levels: tuple[float, ...] | None) -> None:
        """With no `levels` there is no table."""
        self._plan, self._channels, self._levels, trials = plan, channels, levels, plan.trials
        self._context = context_rows(trials.horizon, season)
        self._room = room = make_room(len(trials.cases), len(channels), self._context, trials.horizon, _FANS_EACH)
        # The last origin and others evenly spaced: chosen without a look at how they fared.
        ends, counts = trials.counts.cumsum()[: room.items], trials.counts[: room.items]
        self._shown = np.unique(ends - counts + np.linspace(counts - 1, 0, room.fans).round().astype(int))
        self.fans: list[Fan] = []
        self._summaries: list[np.ndarray] = []

    def take(self, windows: slice, paths: np.ndarray) -> None:
        trials, shown = self._plan.trials, slice(self._room.channels)
        for window in self._shown[slice(*self._shown.searchsorted((windows.start, windows.stop)))].tolist():
            case, origin = trials.cases[trials.case[window]], trials.row[window]
            span = slice(max(0, origin - self._context), origin + trials.horizon)
            curves = curves_of(paths[window - windows.start, ..., shown])
            self.fans.append(Fan(case.id, case.timestamps[span], case.values[span, shown], curves))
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
        return self._plan.id_columns.labelled(trials.ids, trials.counts * trials.horizon * width, columns)


def backtest_panel(
    model: Trained, panel: Panel, request: BacktestRequest, plan: BacktestPlan | None = None
) -> Backtest:
    plan = plan or plan_backtest(model, panel, request)
    trials, schema = plan.trials, model.schema
    notes = [*plan.notes]
    if plan.totals and not model.network.items_move_together and any(case.parts[1:] for case in trials.cases):
        log.warning(TOO_NARROW)
        notes.append(TOO_NARROW)
    longest = max(trials.cases, key=lambda case: case.rows[0])
    season = choose_season(schema, longest.values[: longest.rows[0]])
    baselines = [*NAIVE_BASELINES, *([ZERO] if is_sparse(trials.cases) and ZERO not in request.rivals else [])]
    stamps = trials.stamps(1)
    blocks = Blocks(schema.grid.clock(stamps), trials.case, trials.horizon)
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
    result = Backtest(
        verdict=judge(
            {name: comparisons[name] for name in baselines},
            scores,
            stamps.nunique(),
            model.horizon,
            _weak_channels(found, baselines, schema.targets),
            len(ids) if blocks.pooled else 0,
        ),
        models=scores,
        comparisons=comparisons,
        source=source_name(request.data),
        step=panel.grid.describe(),
        horizon=model.horizon,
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
        by_lead={name: _plain(one.by_lead, name in pointwise) for name, one in found.items()},
        reliability={name: _listed(one.reliability(), name in pointwise) for name, one in found.items()},
        fans=kept.fans,
        baselines=baselines,
        pooled=blocks.pooled,
        totals=plan.totals,
        rival=plan.rival,
        forecasts=kept.table(),
        explanation=None if plan.totals else _explain_last(model, trials.cases, kept, request),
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


def _explain_last(
    model: Trained, cases: Sequence[BacktestCase], kept: KeptForecasts, request: BacktestRequest
) -> Explanation:
    """Of each item that the report charts."""
    charted = {fan.item_id for fan in kept.fans}
    last = {item: origins[-1] for case in cases if case.id in charted for item, origins in case.item_origins()}
    with silence():
        return forecast_within(model.schema, model.network, last, request.samples, request.seed).explain()


def _listed(values: np.ndarray, undefined: bool) -> list[float]:
    """As numbers or lists that JSON can hold."""
    return np.ma.masked_array(values, undefined | ~np.isfinite(values)).tolist()


def _plain(means: Means, pointwise: bool) -> Scores:
    return {name: _listed(values, pointwise and name not in POINT_METRICS) for name, values in means.scores().items()}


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
