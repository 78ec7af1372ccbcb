"""What a backtest keeps of ssol's forecasts as they pass: a few fans, and on request the table of them all."""

import numpy as np
import pandas as pd

from ssol.backtesting.planning import Plan
from ssol.backtesting.verdict import RIVAL
from ssol.results.fans import Fan, context_rows, curves_of, make_room
from ssol.results.item_paths import column_names, mean_and_quantiles

_FANS_EACH = 6


class Exhibits:
    def __init__(self, plan: Plan, channels: list[str], season: int, levels: tuple[float, ...] | None) -> None:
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
