"""A trained model, as users hold it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from ssol.config import Settings, whole_number
from ssol.errors import ModelError
from ssol.files import PathLike
from ssol.model.backtest import backtest_panel, source_name
from ssol.model.backtest_result import Backtest
from ssol.model.devices import choose_device, keep_freed_memory
from ssol.model.fills import Imputation, impute_panel
from ssol.model.forecasts import Forecast, forecast_panel
from ssol.model.heldout import score_windows
from ssol.model.record import HeldOut, Record
from ssol.model.results import DEFAULT_QUANTILES, check_quantiles
from ssol.model.schema import Schema, join_rows
from ssol.model.sources import usable_starts
from ssol.model.storage import load_model, save_model
from ssol.nets.network import Network
from ssol.tables import check_samples
from ssol.training.masks import GapWindows

_CHECK_WINDOWS = 128


class Model:
    def __init__(self, schema: Schema, network: Network, record: Record) -> None:
        self.schema, self.network, self.record = schema, network, record
        keep_freed_memory()

    @property
    def task(self) -> str:
        return self.schema.layout.task

    @property
    def horizon(self) -> int:
        return self.schema.layout.horizon

    @property
    def lookback(self) -> int:
        return self.schema.layout.lookback

    @property
    def cycles(self) -> tuple[int, ...]:
        return self.schema.layout.cycles

    @property
    def channels(self) -> list[str]:
        """The channels that results hold."""
        return list(self.schema.targets)

    @property
    def settings(self) -> Settings:
        return self.network.settings

    @property
    def held_out(self) -> HeldOut | None:
        return self.record.held_out

    def require_task(self, task: str) -> None:
        if self.task != task:
            raise ModelError(f"This model was trained to {self.task}, not to {task}; fit one with --task {task}.")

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
        samples: int = 100,
        seed: int = 0,
        quantiles: Any = DEFAULT_QUANTILES,
        bounds: Any = "auto",
        device: str | None = None,
        quiet: bool = False,
        **reading: Any,
    ) -> Forecast:
        """Draw paths for the `horizon` steps after the end of `history`, a path or a DataFrame.

        `future` holds the known columns over the horizon, unless trailing rows of `history` do. `bounds` replace the
        model's own. Other keywords say how the table is read; those given to `fit` hold unless they are replaced.
        """
        sampling = self._ready("forecast", samples, seed, quantiles, device)
        return forecast_panel(
            self.schema, self.network, self.schema.read(history, **reading), future, *sampling, bounds
        )

    def backtest(
        self,
        data: Any,
        *,
        origins: int | None = None,
        rivals: Mapping[str, "Model"] | None = None,
        samples: int = 100,
        seed: int = 0,
        bounds: Any = "auto",
        device: str | None = None,
        quiet: bool = False,
        **reading: Any,
    ) -> Backtest:
        """Forecast from many origins in the rows of `data` that this model never saw, beside two baselines.

        `origins` is the most for each item; 100 or more in all if left out. `rivals` are other models by name: all are
        scored on the same origins, in rows that none of them saw. Print the result for its scores and its verdict.
        """
        samples, seed, _ = self._ready("forecast", samples, seed, DEFAULT_QUANTILES, device)
        each = None if origins is None else whole_number("origins", origins)
        schema = replace(self.schema, bounds=self.schema.bounds.overridden(self.schema.channels, bounds))
        model, panel = Model(schema, self.network, self.record), schema.read(data, **reading)
        return backtest_panel(model, panel, rivals or {}, each, samples, seed, quiet, source_name(data))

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
        for item in schema.read(table, **reading).items:
            parts.append(schema.rows(item, schema.units(item.values)))
            usable = usable_starts(parts[-1], schema)
            starts.append(offset + usable)
            unseen.append(self.record.is_after_training(item.timestamps)[usable])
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
        return f"<Model to {self.task} {len(self.channels)} channels: {span}, {self.schema.grid.describe()}>"


def load(path: PathLike, device: str = "auto") -> Model:
    """Open a model folder, wherever it was trained."""
    on_device = choose_device(device)
    schema, network, record = load_model(path)
    return Model(schema, network.to(on_device), record)
