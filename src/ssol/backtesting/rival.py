"""Matching the user's own forecasts to the cells that a backtest scores."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ssol.backtesting.cases import Case, Trials
from ssol.backtesting.result import stamp_text
from ssol.backtesting.rival_tables import RivalTable
from ssol.errors import DataError
from ssol.inference.record import periods
from ssol.messages import listed
from ssol.panel.grid import Grid


def named_like(rival: RivalTable, cases: Sequence[Case]) -> RivalTable:
    """Under the cases' ids. Forecasts of a total's items are added up; a lone series needs no name."""
    values, names = rival.values, set(rival.values.index.unique("item"))
    groups = {item.id: case.id or "" for case in cases for item, _ in case.parts}
    if names & {case.id or "" for case in cases}:
        return rival
    if names & set(groups):
        return replace(rival, values=_summed(values, groups))
    if len(names) == len(cases) == 1 and (cases[0].id is None or names == {""}):
        return replace(rival, values=values.rename(lambda _: cases[0].id or "", level="item"))
    ours = listed((case.id for case in cases), 3) if cases[0].id else "one series"
    theirs = "has no id column" if names == {""} else f"has the items {listed(sorted(names), 3)}"
    raise DataError(f"The rival's table {theirs}, and the backtest is of {ours}; give it the data's id columns.")


def _summed(values: pd.DataFrame, groups: Mapping[Any, str]) -> pd.DataFrame:
    item, *others = (values.index.get_level_values(name) for name in values.index.names)
    grouped = values.groupby([item.map(groups), *others])
    totals, counts = grouped.sum(), grouped.count()
    return totals.where(counts.eq(totals.index.get_level_values("item").map(Counter(groups.values())), axis=0))


def from_its_origins(rival: RivalTable, cases: Sequence[Case], grid: Grid) -> list[Case]:
    """Each case at just those of its origins from which the rival forecast it."""
    pairs = rival.values.index.droplevel("time").unique().to_frame(index=False)
    origins, places = pairs["origin"].to_numpy(), pairs.groupby("item").indices

    def shared(case: Case) -> np.ndarray:
        return np.isin(periods(case.timestamps[case.rows - 1], grid), origins[places.get(case.id or "", [])])

    return [case.at(case.rows[shared(case)]) for case in cases]


def points_of(rival: RivalTable, trials: Trials, grid: Grid) -> np.ndarray:
    """[window, time, target], NaN where the rival has no forecast."""
    index, ids = rival.values.index, pd.Categorical([name or "" for name in trials.ids])
    keys = {
        "item": ids[trials.case.repeat(trials.horizon)],
        "time": periods(trials.stamps(trials.leads), grid),
        "origin": periods(trials.stamps(0), grid).repeat(trials.horizon),
    }
    wanted = pd.MultiIndex.from_arrays([keys[name] for name in index.names])
    return rival.values.reindex(wanted).to_numpy(np.float64).reshape(len(trials), trials.horizon, -1)


def describe_lacking(lacking: np.ndarray, trials: Trials, channels: Sequence[str]) -> list[dict[str, Any]]:
    """For each item and channel with cells among `lacking`, their number and their first and last time."""
    window, lead, channel = np.nonzero(lacking)
    times = trials.stamps(trials.leads).take(window * trials.horizon + lead)
    found = pd.Series(times).groupby([trials.case[window], channel]).agg(["size", "min", "max"])
    return [
        {"item_id": trials.cases[case].id, "channel": channels[place], "cells": cells}
        | {"first": stamp_text(first), "last": stamp_text(last)}
        for (case, place), cells, first, last in found.itertuples()
    ]
