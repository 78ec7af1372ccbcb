"""A trained model, as users hold it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from ssol.backtesting.planning import BacktestRequest
from ssol.backtesting.result import Backtest
from ssol.backtesting.scoring import backtest_panel
from ssol.config import whole_number
from ssol.devices import choose_device
from ssol.files import PathLike
from ssol.inference.anomalies import find_anomalies
from ssol.inference.fills import Imputation, impute_panel
from ssol.inference.forecasts import Forecast, forecast_panel
from ssol.inference.heldout import score_windows
from ssol.inference.record import HeldOut, comes_after
from ssol.inference.trained import Trained
from ssol.limits import check_samples
from ssol.messages import counted
from ssol.model.storage import load_model, save_model
from ssol.prepare.schema import join_rows
from ssol.prepare.windows import usable_starts
from ssol.results.anomalies import DEFAULT_RATE, Anomalies, check_rate
from ssol.results.result import DEFAULT_QUANTILES, check_quantiles
from ssol.training.masks import GapWindows

_CHECK_WINDOWS = 128


class Model(Trained):
    def _ready(self, task: str, samples: int, seed: int, quantiles: Any, device: str | None) -> tuple[int, int, Any]:
        self.require_task(task)
        check_samples(samples)
        if device is not None:
            self.network.to(choose_device(device))
        return int(samples), whole_number("seed", seed, 0), check_quantiles(quantiles)

    def forecast(
        self,
        history: Any,
        *,
        future: Any = None,
        horizon: Any = None,
        samples: int = 100,
        seed: int = 0,
        quantiles: Any = DEFAULT_QUANTILES,
        bounds: Any = "auto",
        device: str | None = None,
        quiet: bool = False,
        **reading: Any,
    ) -> Forecast:
        """Draw paths for the `horizon` steps after the end of `history`, a path or a DataFrame.

        `horizon` is any up to the model's own; the paths are the first steps of those for that one.
        `future` holds the known columns over the horizon, unless trailing rows of `history` do. `bounds` replace the
        model's own. Other keywords say how the table is read; those given to `fit` hold unless they are replaced.
        """
        sampling = self._ready("forecast", samples, seed, quantiles, device)
        panel, options = self.schema.read(history, **reading), self.schema.reading.merged(**reading)
        return forecast_panel(self.schema, self.network, panel, future, options, *sampling, bounds, quiet, horizon)

    def backtest(
        self,
        data: Any,
        *,
        origins: int | None = None,
        rivals: Mapping[str, "Model"] | None = None,
        rival: Any = None,
        forecasts: PathLike | bool | None = None,
        quantiles: Any = DEFAULT_QUANTILES,
        sum_by: Any = None,
        samples: int = 100,
        seed: int = 0,
        bounds: Any = "auto",
        device: str | None = None,
        quiet: bool = False,
        **reading: Any,
    ) -> Backtest:
        """Forecast from many origins in the rows of `data` that this model never saw, beside the baselines.

        origins: the most for each item; 100 or more in all if left out.
        rivals: other models by name. All are scored on the same origins, in rows that none of them saw.
        rival: your own forecasts, as a table shaped like the data or like `forecasts`.
        forecasts: True to keep every forecast tested, with its `quantiles`, in the result; or a path, to write it too.
        sum_by: score totals over items: `"all"`, or id columns.

        Print the result for its scores and its verdict.
        """
        self._ready("forecast", samples, seed, quantiles, device)
        request = BacktestRequest(
            data, origins, samples, seed, quiet, rival, forecasts, quantiles, sum_by, rivals or {}
        )
        schema = replace(self.schema, bounds=self.schema.bounds.overridden(self.schema.channels, bounds))
        panel, schema = schema.read(data, **reading), replace(schema, reading=schema.reading.merged(**reading))
        return backtest_panel(Model(schema, self.network, self.record), panel, request)

    def anomalies(
        self,
        table: Any,
        *,
        rate: float = DEFAULT_RATE,
        bounds: Any = "auto",
        device: str | None = None,
        quiet: bool = False,
        **reading: Any,
    ) -> Anomalies:
        """A DataFrame of the values in `table` that this model did not expect from the rows before them.

        `rate` is the share of sound values that are flagged by chance. `ssol.plot` draws the result.
        """
        self._ready("forecast", 1, 0, DEFAULT_QUANTILES, device)
        rate = check_rate(rate)
        schema = replace(self.schema, bounds=self.schema.bounds.overridden(self.schema.channels, bounds))
        return find_anomalies(schema, self.network, schema.read(table, **reading), rate)

    def impute(
        self,
        table: Any,
        *,
        samples: int = 100,
        seed: int = 0,
        quantiles: Any = DEFAULT_QUANTILES,
        bounds: Any = "auto",
        device: str | None = None,
        quiet: bool = False,
        **reading: Any,
    ) -> Imputation:
        """Draw paths through every gap of `table`. `result.filled()` is the table with the median in them."""
        sampling = self._ready("impute", samples, seed, quantiles, device)
        # The result reads the table again when it is written back, and by then the caller may have changed it.
        table = table.copy(deep=False) if isinstance(table, pd.DataFrame) else table
        return impute_panel(self.schema, self.network, self.schema.read(table, **reading), *sampling, bounds)

    def check_imputation(self, table: Any, **reading: Any) -> HeldOut | None:
        """Hide known cells of `table` as its own gaps do, and score their filling beside linear interpolation's.

        Rows that training saw are used only if there are too few others. None if the table is shorter than a window.
        """
        self.require_task("impute")
        schema, parts, starts, unseen, offset = self.schema, [], [], [], 0
        for item in (panel := schema.read(table, **reading)).items:
            parts.append(schema.rows(item, schema.units(item.values)))
            usable = usable_starts(parts[-1], schema)
            starts.append(offset + usable)
            unseen.append(comes_after(item.timestamps, panel.grid, self.record.trained_until, schema.grid)[usable])
            offset += len(item.values)
        every, fresh = np.concatenate(starts), np.concatenate(unseen)
        if not len(every):
            return None
        chosen = torch.from_numpy(every[fresh] if fresh.sum() >= self.lookback else every)
        source = GapWindows(join_rows(parts).to(self.network.device), chosen, schema.layout, like_real_gaps=0.6)
        return score_windows(self.network, source, schema, _CHECK_WINDOWS)

    def save(self, path: PathLike) -> None:
        save_model(path, self.schema, self.network, self.record)

    def __repr__(self) -> str:
        span = f"lookback {self.lookback}, horizon {self.horizon}" if self.horizon else f"window {self.lookback}"
        channels = counted(len(self.channels), "channel")
        return f"<Model to {self.task} {channels}: {span}, {self.schema.grid.describe()}>"


def load(path: PathLike, device: str = "auto") -> Model:
    """Open a model folder, wherever it was trained."""
    on_device = choose_device(device)
    schema, network, record = load_model(path)
    return Model(schema, network.to(on_device), record)
