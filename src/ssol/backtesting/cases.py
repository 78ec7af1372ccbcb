"""The series that a backtest scores, each an item or a total of items, and all their forecasts as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ssol.backtesting.origins import any_within
from ssol.panel.items import Item
from ssol.prepare.schema import Schema
from ssol.results.batches import ticks


@dataclass(frozen=True, eq=False)
class Case:
    id: str | None
    timestamps: pd.Index
    values: np.ndarray
    """[time, target]"""
    rows: np.ndarray
    """The row at which each forecast begins."""
    parts: Sequence[tuple[Item, int]]
    """The items that add up to it, each with the row at which it begins."""

    def at(self, rows: np.ndarray) -> "Case":
        return replace(self, rows=rows)

    def item_origins(self) -> list[tuple[Item, np.ndarray]]:
        return [(item, self.rows - first) for item, first in self.parts]


def item_case(schema: Schema, item: Item, possible: np.ndarray) -> Case:
    values = item.values if schema.targets == schema.channels else item.values[:, schema.chosen]
    return Case(item.id, item.timestamps, values, possible, [(item, 0)])


def total_case(schema: Schema, name: str | None, members: Sequence[Case]) -> Case:
    """An item adds nothing before it begins. The total ends with the first to end; its origins are those of all."""
    starts = np.array([ticks(member.timestamps)[0] for member in members])
    stamps = members[int(starts.argmin())].timestamps
    firsts = ticks(stamps).searchsorted(starts).tolist()
    in_step = np.isin(starts, ticks(stamps)).all()
    stop = min(first + len(member.values) for first, member in zip(firsts, members, strict=True))
    values, votes = np.zeros((stop, len(schema.targets))), np.zeros(stop, int)
    for first, member in zip(firsts, members, strict=True):
        if first < stop and in_step:
            values[first:] += member.values[: stop - first]
            votes[first + member.rows[member.rows < stop - first]] += 1
    rows = np.flatnonzero(votes == len(members))
    rows = rows[any_within(np.isnan(values).sum(1) < values.shape[1], rows, rows + schema.layout.horizon)]
    parts = [(member.parts[0][0], first) for first, member in zip(firsts, members, strict=True)]
    return Case(name, stamps[:stop], values, rows, parts)


def total_cases(schema: Schema, cases: Sequence[Case], groups: Mapping[str | None, str | None]) -> list[Case]:
    members: dict[str | None, list[Case]] = {}
    for case in cases:
        members.setdefault(groups[case.id], []).append(case)
    return [total_case(schema, name, its) for name, its in members.items()]


class Trials:
    """Every forecast to be tested, as a window each: case by case, and in each by origin."""

    def __init__(self, cases: Sequence[Case], horizon: int) -> None:
        self.cases, self.horizon = cases, horizon
        self.counts = np.array([len(case.rows) for case in cases])
        self.case = np.arange(len(cases)).repeat(self.counts)
        self.row = np.concatenate([case.rows for case in cases])
        spans = [slice(case.rows[0] - 1, case.rows[-1] + horizon) for case in cases]
        first, *others = (case.timestamps[span] for case, span in zip(cases, spans, strict=True))
        self._stamps = first.append(others)
        self._values = np.concatenate([case.values[span] for case, span in zip(cases, spans, strict=True)])
        shifts = np.cumsum([0, *(span.stop - span.start for span in spans[:-1])]) - [span.start for span in spans]
        self._at = self.row + shifts[self.case]

    def __len__(self) -> int:
        return len(self.row)

    @property
    def ids(self) -> list[str | None]:
        return [case.id for case in self.cases]

    def stamps(self, lead: int | np.ndarray) -> pd.Index:
        """[window and lead]. Lead 0 is the last time seen."""
        return self._stamps.take((self._at[:, None] + lead - 1).ravel())

    @property
    def leads(self) -> np.ndarray:
        return np.arange(1, self.horizon + 1)

    def actual(self, windows: slice = slice(None)) -> np.ndarray:
        """[window, time, target]"""
        return self._values[self._at[windows, None] + np.arange(self.horizon)]

    @cached_property
    def _begun(self) -> np.ndarray:
        return np.array([np.argmax(~np.isnan(case.values), axis=0) for case in self.cases])

    def truth(self, windows: slice = slice(None)) -> np.ndarray:
        """Until a channel has had a value no baseline can forecast it, so nobody is scored on it."""
        begun = self.row[windows, None] > self._begun[self.case[windows]]
        return np.where(begun[:, None], self.actual(windows), np.nan)
