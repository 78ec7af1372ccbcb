"""Forecasting from many origins on rows that a model never saw, beside the baselines."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from ssol.errors import DataError, ModelError, SettingError
from ssol.limits import check_path_cells
from ssol.messages import counted, listed, quoted
from ssol.model.backtest.baselines import baseline_forecasts, choose_season, usual_change
from ssol.model.backtest.origins import choose_origins, unseen_rows
from ssol.model.backtest.result import Backtest, Scores
from ssol.model.backtest.verdict import BASELINES, LEAST_SKILL, MOST_PERIODS, assign_periods, compare, judge
from ssol.model.inference.rolling import Batch, rolling_forecasts
from ssol.model.results.fans import Fan, context_rows, curves_of, make_room
from ssol.model.trained import Trained
from ssol.panel.items import Item, Panel
from ssol.scoring.breakdown import Breakdown, Means

_FANS_EACH = 6


def source_name(data: Any) -> str | None:
    """A file's name without its folder, which a colleague has no use for."""
    return Path(data).name if isinstance(data, str | os.PathLike) and data != "-" else None


def stamp_text(stamp: Any) -> str:
    if not isinstance(stamp, pd.Timestamp):
        return f"row {stamp}"
    return str(stamp.tz_localize(None)).removesuffix(":00").removesuffix(" 00:00")


def _check_rivals(model: Trained, rivals: Mapping[str, Trained]) -> None:
    def task(of: Trained) -> tuple[Any, ...]:
        return of.horizon, of.schema.grid.step, set(of.schema.channels), set(of.schema.targets)

    for name, rival in rivals.items():
        if name in ("ssol", *BASELINES):
            raise SettingError(f"A rival is named {quoted(name)}, as another forecaster is; choose another name.")
        rival.require_task("forecast")
        if task(rival) != task(model):
            raise ModelError(f"The rival {quoted(name)} has another horizon, step or channels; compare like with like.")


def _forecasts(model: Trained, like: Trained, item: Item, rows: np.ndarray, samples: int, seed: int) -> Iterator[Batch]:
    """`item` and the batches have their channels in the order of `like`."""
    ours, theirs = model.schema, like.schema
    if (ours.channels, ours.targets) != (theirs.channels, theirs.targets):
        item = replace(item, values=item.values[:, pd.Index(theirs.channels).get_indexer(ours.channels)])
        ours = replace(ours, targets=theirs.targets)
    return rolling_forecasts(ours, model.network, item, rows, samples, seed)


def _score(
    models: Mapping[str, Trained],
    cases: Sequence[tuple[Item, np.ndarray]],
    season: int,
    samples: int,
    seed: int,
    quiet: bool,
) -> dict[str, Breakdown]:
    model = models["ssol"]
    schema, seasons = model.schema, {"naive": 1, "seasonal_naive": season}
    times = [schema.grid.clock(item.timestamps[rows]) for item, rows in cases]
    periods = np.split(assign_periods(np.concatenate(times), model.horizon), np.cumsum([len(part) for part in times]))
    found = {name: Breakdown(MOST_PERIODS) for name in (*models, *seasons)}
    total = sum(map(len, times)) * len(found)
    with tqdm(desc="Backtesting", total=total, disable=True if quiet else None, leave=False) as bar:
        for (item, rows), period in zip(cases, periods, strict=False):
            values = item.values[:, schema.chosen]
            scale = usual_change(values, rows[0], season if model.cycles else 1)
            # Until a channel has had a value no baseline can forecast it, so nobody is scored on it.
            begun = np.argmax(~np.isnan(values), axis=0)
            streams = {name: _forecasts(one, model, item, rows, samples, seed) for name, one in models.items()}
            streams |= {name: baseline_forecasts(schema, item, rows, by, samples, seed) for name, by in seasons.items()}
            for name, stream in streams.items():
                for batch in stream:
                    truth = np.where(batch.rows[:, None, None] > begun, batch.truth, np.nan)
                    found[name].update(batch.paths, truth, scale, item.id, period[rows.searchsorted(batch.rows)])
                    bar.update(len(batch.rows))
    return found


def _draw_fans(
    model: Trained, cases: Sequence[tuple[Item, np.ndarray]], season: int, samples: int, seed: int
) -> list[Fan]:
    """The last origin and others evenly spaced: chosen without a look at how they fared."""
    schema, horizon, context = model.schema, model.horizon, context_rows(model.horizon, season)
    room, fans = make_room(len(cases), len(schema.targets), context, horizon, _FANS_EACH), []
    for item, rows in cases[: room.items]:
        shown = np.unique(rows[np.linspace(len(rows) - 1, 0, room.fans).round().astype(int)])
        for batch in rolling_forecasts(schema, model.network, item, shown, samples, seed):
            for origin, paths in zip(batch.rows, batch.paths, strict=True):
                span = slice(max(0, origin - context), origin + horizon)
                actual = item.values[span, schema.chosen[: room.channels]]
                fans.append(Fan(item.id, item.timestamps[span], actual, curves_of(paths[..., : room.channels])))
    return fans


def _plain(means: Means) -> Scores:
    """As numbers or lists that JSON can hold."""
    return {name: np.ma.masked_invalid(values).tolist() for name, values in means.scores().items()}


def _by_name(means: Means, names: Sequence[str]) -> dict[str, Scores]:
    columns = _plain(means)
    return {name: {metric: values[place] for metric, values in columns.items()} for place, name in enumerate(names)}


def _weak_channels(found: Mapping[str, Breakdown], channels: Sequence[str]) -> list[str]:
    ours, *theirs = (found[name].by_channel.scores()["scaled_crps"] for name in ("ssol", *BASELINES))
    return list(compress(channels, ours > (1 + LEAST_SKILL) * np.minimum(*theirs)))


def _extent(panel: Panel) -> str:
    rows, gaps = (sum(count(item.values) for item in panel.items) for count in (len, lambda v: np.isnan(v).sum()))
    missing = f"{counted(int(gaps), 'missing value')}; none is filled in or scored" if gaps else "no missing value"
    return f"The table has {counted(rows, 'row')} of {counted(len(panel.channels), 'channel')}, with {missing}."


def _notes(model: Trained, panel: Panel, origins: Sequence[np.ndarray], season: int) -> Iterator[str]:
    repeats = f"the last {counted(season, 'step')}" if season > 1 else "it too, as the data has no cycle"
    yield f"Naive repeats the last value; seasonal naive repeats {repeats}."
    if known := model.schema.encoder.columns:
        yield f"The forecasts were given the true future of {listed(known)}; a guess at it would do worse."
    if unscored := [item.id for item, rows in zip(panel.items, origins, strict=True) if not len(rows)]:
        yield f"Not scored, for want of unseen rows or of history before them: {listed(unscored)}."


def backtest_panel(
    model: Trained,
    panel: Panel,
    rivals: Mapping[str, Trained],
    each: int | None,
    samples: int,
    seed: int,
    quiet: bool,
    source: str | None,
    fitted_here: bool = False,
) -> Backtest:
    _check_rivals(model, rivals)
    check_path_cells(samples * model.horizon * len(panel.channels))
    models, schema = {"ssol": model, **rivals}, model.schema
    everyone = list(models.values())
    origins = choose_origins(panel, everyone, each)
    cases = [(item, rows) for item, rows in zip(panel.items, origins, strict=True) if len(rows)]
    unseen = [int(unseen_rows(item, everyone).sum()) for item in panel.items]
    seen_until = stamp_text(max((one.record.seen_until for one in everyone), key=_comparable))
    if not cases:
        raise DataError(
            f"The model saw the rows up to {seen_until}, and the {counted(max(unseen), 'row')} after that "
            f"{'leaves' if max(unseen) == 1 else 'leave'} no room for {model.horizon} steps with history before them; "
            "give newer rows, or backtest with a horizon in place of a model."
        )
    longest, its_origins = max(cases, key=lambda case: case[1][0])
    season = choose_season(schema, longest.values[: its_origins[0], schema.chosen])
    found = _score(models, cases, season, samples, seed, quiet)
    ours, scores = found["ssol"], {name: _plain(one.overall) for name, one in found.items()}
    if not scores["ssol"]["cells"]:
        raise DataError(f"No channel has values both before and after an origin past {seen_until}; give more rows.")
    comparisons = {
        name: compare(ours.period_loss, one.period_loss, ours.period_cells)
        for name, one in found.items()
        if one is not ours
    }
    stamps = cases[0][0].timestamps[:0].append([item.timestamps[rows] for item, rows in cases])
    left_out = sum(len(item.values) for item in panel.items) - sum(unseen)
    if fitted_here:
        split = f"The model was fitted on the {left_out:,} rows up to {seen_until}, and scored only on later ones."
    elif left_out:
        split = f"Left out {counted(left_out, 'row')} up to {seen_until}, which training or calibration saw."
    else:
        split = f"No row was left out: all come after {seen_until}, the last that training or calibration saw."
    return Backtest(
        verdict=judge(
            comparisons, scores["ssol"], stamps.nunique(), model.horizon, _weak_channels(found, schema.targets)
        ),
        models=scores,
        comparisons=comparisons,
        source=source,
        step=schema.grid.describe(),
        horizon=model.horizon,
        season=season,
        samples=samples,
        seed=seed,
        origins=len(stamps),
        first_origin=stamp_text(stamps.min()),
        last_origin=stamp_text(stamps.max()),
        seen_until=seen_until,
        rows_left_out=left_out,
        notes=[split, *_notes(model, panel, origins, season)],
        repairs=[_extent(panel), *panel.notes],
        by_channel={name: _by_name(one.by_channel, schema.targets) for name, one in found.items()},
        by_item={
            name: {str(item): _plain(means) for item, means in one.by_item.items() if item is not None}
            for name, one in found.items()
        },
        by_lead={name: _plain(one.by_lead) for name, one in found.items()},
        reliability={name: one.reliability().tolist() for name, one in found.items()},
        fans=_draw_fans(model, cases, season, samples, seed),
    )


def _comparable(stamp: Any) -> Any:
    return stamp.value if isinstance(stamp, pd.Timestamp) else stamp
