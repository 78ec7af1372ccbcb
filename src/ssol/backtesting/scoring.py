"""Scoring a plan's forecasts, by the model and by everyone that it is compared with."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress

import numpy as np
from tqdm.auto import tqdm

from ssol.backtesting.baselines import baseline_paths, choose_season, is_sparse, limits_of, usual_change
from ssol.backtesting.cases import Case
from ssol.backtesting.exhibits import Exhibits
from ssol.backtesting.forecasters import in_batches, model_paths
from ssol.backtesting.planning import Plan, plan_backtest
from ssol.backtesting.request import Request, source_name
from ssol.backtesting.result import Backtest, Scores, stamp_text
from ssol.backtesting.verdict import LEAST_SKILL, MOST_PERIODS, NAIVE_BASELINES, RIVAL, ZERO, Blocks, compare, judge
from ssol.errors import DataError
from ssol.inference.forecasts import forecast_within
from ssol.inference.trained import Trained
from ssol.messages import counted, listed, silence
from ssol.panel.items import Panel
from ssol.results.explanation import Explanation
from ssol.results.totals import TOO_NARROW
from ssol.scoring.breakdown import POINT_METRICS, Breakdown, Means
from ssol.tables import write_table


def backtest_panel(model: Trained, panel: Panel, request: Request, plan: Plan | None = None) -> Backtest:
    plan = plan or plan_backtest(model, panel, request)
    trials, schema = plan.trials, model.schema
    notes = [*plan.notes]
    if plan.totals and not model.network.items_move_together and any(case.parts[1:] for case in trials.cases):
        logging.getLogger("ssol").warning(TOO_NARROW)
        notes.append(TOO_NARROW)
    longest = max(trials.cases, key=lambda case: case.rows[0])
    season = choose_season(schema, longest.values[: longest.rows[0]])
    baselines = [*NAIVE_BASELINES, *([ZERO] if is_sparse(trials.cases) and ZERO not in request.rivals else [])]
    stamps = trials.stamps(1)
    blocks = Blocks(schema.grid.clock(stamps), trials.case, trials.horizon)
    exhibits = Exhibits(plan, model.channels, season, request.quantiles if request.forecasts else None)
    found = _score(model, plan, request, baselines, season, blocks, exhibits)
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
        fans=exhibits.fans,
        baselines=baselines,
        pooled=blocks.pooled,
        totals=plan.totals,
        rival=plan.rival,
        forecasts=exhibits.table(),
        explanation=None if plan.totals else _explain_last(model, trials.cases, exhibits, request),
    )
    if isinstance(request.forecasts, str | os.PathLike):
        write_table(result.forecasts, request.forecasts)
    return result


def _score(
    model: Trained, plan: Plan, request: Request, baselines: list[str], season: int, blocks: Blocks, exhibits: Exhibits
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
                    exhibits.take(windows, paths)
                bar.update(len(paths))
    return found


def _explain_last(model: Trained, cases: Sequence[Case], exhibits: Exhibits, request: Request) -> Explanation:
    """Of each item that the report charts."""
    charted = {fan.item_id for fan in exhibits.fans}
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
