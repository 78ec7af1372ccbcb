"""Which forecasts a backtest will score. All of it is known before any training, and so is every refusal."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ssol.backtesting import origins
from ssol.backtesting.origins import BacktestCase, Trials, first_unseen, item_case, possible_origins, total_cases
from ssol.backtesting.result import stamp_text
from ssol.backtesting.rival import RivalTable, describe_lacking, from_its_origins, named_like, points_of, read_rival
from ssol.backtesting.schedule import Schedule, time_of_day
from ssol.backtesting.verdict import NAIVE_BASELINES, RIVAL
from ssol.config import check_type, whole_number
from ssol.errors import DataError, ModelError, SettingError
from ssol.files import PathLike, check_output
from ssol.inference.timing import Timing
from ssol.inference.trained import Trained
from ssol.limits import check_path_cells, check_samples
from ssol.messages import counted, listed, log, quoted
from ssol.panel.items import Item, Panel
from ssol.prepare.schema import Schema
from ssol.results.item_paths import ticks
from ssol.results.result import check_quantiles
from ssol.results.totals import IdColumns, describe_totals
from ssol.tables import TABLE_SUFFIXES


def source_name(data: Any) -> str | None:
    """A file's name without its folder, which a colleague has no use for."""
    return Path(data).name if isinstance(data, str | os.PathLike) and data != "-" else None


@dataclass
class BacktestRequest:
    """The arguments of `Model.backtest`."""

    data: Any
    origins: int | None
    samples: int
    seed: int
    quiet: bool
    rival: Any
    forecasts: PathLike | bool | None
    quantiles: Any
    sum_by: Any
    timing: Timing
    issued_at: Any
    rivals: Mapping[str, Trained] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_samples(self.samples)
        self.samples, self.seed = int(self.samples), whole_number("seed", self.seed, 0)
        self.origins = None if self.origins is None else whole_number("origins", self.origins)
        self.quantiles = check_quantiles(self.quantiles)
        self.issued_at = None if self.issued_at is None else time_of_day(self.issued_at)
        check_type("forecasts", self.forecasts, str | os.PathLike | bool | None, "True, or a path to write them to")
        check_type("rivals", self.rivals, Mapping, "a dict of models by name")
        for name, model in self.rivals.items():
            check_type(f"The rival {quoted(name)}", model, Trained, "a model, or give a table as `rival`")
        for name in {"ssol", *NAIVE_BASELINES, *([] if self.rival is None else [RIVAL])}.intersection(self.rivals):
            raise SettingError(f"A rival is named {quoted(name)}, as another forecaster is; choose another name.")
        if isinstance(self.forecasts, str | os.PathLike):
            inputs = [source for source in (self.data, self.rival) if source_name(source)]
            check_output(self.forecasts, inputs=inputs, suffixes=TABLE_SUFFIXES)


@dataclass
class BacktestPlan:
    trials: Trials
    id_columns: IdColumns
    seen_until: str
    rows_left_out: int
    notes: list[str]
    totals: str | None
    rival: dict[str, Any] | None = None
    """As in the JSON."""
    rival_points: np.ndarray | None = field(default=None, repr=False)


def plan_backtest(model: Trained, panel: Panel, request: BacktestRequest, earlier: Panel | None = None) -> BacktestPlan:
    """`earlier` has the rows that the model is fitted on, where the backtest does the fitting."""
    _check_rivals(model, request.rivals)
    check_path_cells(request.samples * model.horizon * len(panel.channels))
    everyone, schema = [model, *request.rivals.values()], model.schema
    schedule = Schedule(schema, panel.grid, request.timing, request.issued_at)
    schedule.ahead(panel.items[0].timestamps[-1])  # which refuses steps beyond the model's
    fitted_on = {item.id: len(item.values) for item in earlier.items} if earlier else None
    seen = [
        first_unseen(item, panel.grid, everyone) if fitted_on is None else fitted_on.get(item.id, 0)
        for item in panel.items
    ]
    seen_until = stamp_text(max((one.record.seen_until for one in everyone), key=lambda at: getattr(at, "value", at)))
    cases = [
        item_case(schema, item, possible_origins(item, first, everyone, schedule))
        for item, first in zip(panel.items, seen, strict=True)
    ]
    unscored, cases = [case.id for case in cases if not len(case.rows)], [case for case in cases if len(case.rows)]
    if not cases:
        unseen = max(len(item.values) - first for item, first in zip(panel.items, seen, strict=True))
        raise DataError(
            f"The model saw the rows up to {seen_until}, and the {counted(unseen, 'row')} after that "
            f"{'leaves' if unseen == 1 else 'leave'} no room for {schedule.gap + schedule.horizon} steps "
            f"{f'after a row at {schedule.issued_at}' if schedule.issued_at else 'with history before them'}; "
            "give newer rows, or backtest with a horizon in place of a model."
        )
    notes = [_on_split(sum(seen), seen_until, earlier is not None)]
    if earlier and (ended := _tested_early(cases, earlier)):
        notes.append(
            f"Items that end early are tested on their own last rows, though the model saw others at those times: "
            f"{listed(ended)}."
        )
    if unscored:
        what = "Not scored" if request.sum_by is None else "Left out of the totals"
        notes.append(f"{what}, for want of unseen rows or of history before them: {listed(unscored)}.")
    id_columns, totals = IdColumns.of(panel), None
    if request.sum_by is not None:
        groups, id_columns = id_columns.groups((case.id for case in cases), request.sum_by)
        totals = describe_totals(len(groups), id_columns)
        cases = _with_origins(total_cases(schema, schedule, cases, groups), notes)
    plan = BacktestPlan(_trials(cases, model, schedule, request), id_columns, seen_until, sum(seen), notes, totals)
    if request.rival is not None:
        theirs = read_rival(request.rival, panel, schema.targets, schema.reading)
        rival = named_like(theirs, cases)
        if totals and theirs.values.index.unique("item").intersection([item.id for item in panel.items]).empty:
            _check_totals_whole([item for item in panel.items if item.id in unscored], plan.trials, schema)
        _meet_rival(plan, rival, cases, model, request)
    return plan


def _check_rivals(model: Trained, rivals: Mapping[str, Trained]) -> None:
    def task(of: Trained) -> tuple[Any, ...]:
        return of.horizon, of.schema.grid.step.length, set(of.schema.channels), set(of.schema.targets)

    for name, rival in rivals.items():
        rival.require_task("forecast")
        if task(rival) != task(model):
            raise ModelError(f"The rival {quoted(name)} has another horizon, step or channels; compare like with like.")


def _on_split(left_out: int, seen_until: str, fitted_here: bool) -> str:
    if fitted_here:
        return f"The model was fitted on the {left_out:,} rows up to {seen_until}, and scored only on later ones."
    if left_out:
        return f"Left out {counted(left_out, 'row')} up to {seen_until}, which training or calibration saw."
    return f"No row was left out: all come after {seen_until}, the last that training or calibration saw."


def _tested_early(cases: Sequence[BacktestCase], earlier: Panel) -> list[str | None]:
    last_seen = max(ticks(item.timestamps)[-1] for item in earlier.items)
    return [case.id for case in cases if ticks(case.timestamps)[case.rows[0]] <= last_seen]


def _with_origins(totals: Sequence[BacktestCase], notes: list[str]) -> list[BacktestCase]:
    cause = "no origin from which all its items can be forecast and then have values"
    apart = [case.id for case in totals if not len(case.rows)]
    if len(apart) == len(totals):
        raise DataError(f"Every total has {cause}; give the items rows at the same times, with no gaps.")
    if apart:
        notes.append(f"Not scored, as each has {cause}: {listed(apart)}.")
    return [case for case in totals if len(case.rows)]


def _check_totals_whole(left_out: Sequence[Item], trials: Trials, schema: Schema) -> None:
    """A rival's totals count every item, and would be judged against totals that lack some."""
    tested = trials.stamps(trials.leads)
    values = {item.id: item.values[item.timestamps.isin(tested)][:, schema.chosen] for item in left_out}
    if active := [name for name, its in values.items() if np.nansum(np.abs(its))]:
        raise DataError(
            f"The totals that are tested lack {listed(active, 5)}, which cannot be forecast, and the rival's do not; "
            "give --rival a forecast for each item."
        )


def _trials(cases: Sequence[BacktestCase], model: Trained, schedule: Schedule, request: BacktestRequest) -> Trials:
    possible, items = [case.rows for case in cases], sum(len(case.parts) for case in cases)
    each = request.origins or (None if schedule.issued_at is None else origins.days_each(items))
    if request.sum_by is None:
        chosen = origins.choose_origins(possible, each, model.horizon * len(model.schema.channels))
    else:
        chosen = origins.origins_for_totals(possible, each, items)
        check_path_cells(max(map(len, chosen)) * request.samples * model.horizon * len(model.channels))
    return Trials([case.at(rows) for case, rows in zip(cases, chosen, strict=True)], schedule)


def _meet_rival(
    plan: BacktestPlan, rival: RivalTable, cases: Sequence[BacktestCase], model: Trained, request: BacktestRequest
) -> None:
    """Narrow the plan to the forecasts that the rival has too."""
    trials, dated = plan.trials, "origin" in rival.values.index.names
    points = points_of(rival, trials)
    if dated and np.isnan(points).all((1, 2)).mean() > 0.5:
        # Planners forecast once a week or a month, and so from few of the origins that a backtest would choose.
        theirs = {case.id: case for case in from_its_origins(rival, cases) if len(case.rows)}
        if theirs:
            chosen = {case.id: case for case in _trials(list(theirs.values()), model, trials.schedule, request).cases}
            trials = Trials([chosen.get(case.id, case) for case in trials.cases], trials.schedule)
            points = points_of(rival, trials)
            plan.notes.append("The origins are the rival's own.")
    scored = ~np.isnan(trials.truth())
    lacking = scored & np.isnan(points)
    if lacking.sum() == scored.sum():
        stamps, whence = trials.stamps(trials.leads), ", from an origin that is the last time seen" * dated
        raise DataError(
            f"The rival has no forecast of {listed(model.channels, 3)} for any time that is tested; "
            f"give some between {stamp_text(stamps.min())} and {stamp_text(stamps.max())}{whence}."
        )
    plan.rival = {
        "source": source_name(request.rival),
        "columns": rival.columns,
        "has_origins": dated,
        "cells": int(scored.sum() - lacking.sum()),
        "missing_cells": int(lacking.sum()),
        "missing": describe_lacking(lacking, trials, model.channels),
    }
    if lacking.any():
        message = "The rival lacks %s of the %s cells tested, so nobody is scored on those."
        log.warning(message, f"{lacking.sum():,}", f"{scored.sum():,}")
    met = (scored & ~lacking).any((1, 2))
    kept = zip(trials.cases, np.split(met, trials.counts.cumsum()[:-1]), strict=True)
    plan.trials = Trials([case.at(case.rows[its]) for case, its in kept if its.any()], trials.schedule)
    plan.rival_points = points[met, : plan.trials.horizon]
