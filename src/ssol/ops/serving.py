"""What `mlflow models serve` loads. Registered versions name this module and `_load_pyfunc`, so neither may move."""

import logging
import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from ssol.errors import DataError, InputError, SettingError
from ssol.limits import check_samples
from ssol.messages import overheard
from ssol.model.model import Model, load
from ssol.panel.items import TIME_COLUMN
from ssol.results.result import DEFAULT_QUANTILES, check_quantiles
from ssol.tables import read_panel

WARNINGS = "warnings"
# Of one request. Each gives way as far as one item needs at the default settings.
MAX_ROWS, MAX_CELLS = 100_000, 2_000_000
MAX_PATH_VALUES, MAX_ANSWER_VALUES = 20_000_000, 2_000_000


class ServedModel:
    def __init__(self, model: Model) -> None:
        self.model = model
        # Requests come on many threads. One forecast already uses every core, and taking turns bounds the memory.
        self._turn = threading.Lock()

    def predict(self, history: pd.DataFrame, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        given = {name: value for name, value in (params or {}).items() if value is not None}
        try:
            with self._turn:
                return self._forecast(history, **given)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None

    def _forecast(
        self, history: pd.DataFrame, samples: int = 100, seed: int = 0, quantiles: Any = DEFAULT_QUANTILES
    ) -> pd.DataFrame:
        model, schema, levels = self.model, self.model.schema, check_quantiles(quantiles)
        check_samples(samples)
        self._check_rows(len(history))
        reading = schema.reading
        if TIME_COLUMN in history and TIME_COLUMN not in (*schema.channels, *reading.known, *reading.time):
            reading = replace(reading, time=(TIME_COLUMN,))
        elif schema.grid.freq is None and not reading.time and set(history) <= {*schema.channels, *reading.known}:
            reading = replace(reading, time=("none",))  # the model numbers its rows, so that needs no warning
        panel = read_panel(history, reading, expect=schema.expected)
        self._check_rows(sum(len(item.values) for item in panel.items))
        cells, items = model.horizon * len(schema.channels), len(panel.items)
        _check_size(items * samples * cells, max(MAX_PATH_VALUES, 100 * cells), "paths", "samples")
        _check_size(items * (1 + len(levels)) * cells, max(MAX_ANSWER_VALUES, 4 * cells), "answer", "quantiles")
        for warning in panel.warnings:
            logging.getLogger("ssol").warning("%s", warning)
        with overheard() as heard:
            table = model.forecast(panel, samples=samples, seed=seed, quantiles=levels).to_frame()
        if schema.grid.freq is not None:
            codes, stamps = pd.factorize(table[TIME_COLUMN])
            table[TIME_COLUMN] = pd.array([stamp.isoformat() for stamp in stamps], dtype="str").take(codes)
        if warnings := [*panel.warnings, *heard]:
            # MLflow lets a model answer with a table only. One row says it, since there may be a million.
            table[WARNINGS] = ""
            table.loc[table.index[0], WARNINGS] = " ".join(warnings)
        return table

    def _check_rows(self, rows: int) -> None:
        layout = self.model.schema.layout
        limit = max(min(MAX_ROWS, MAX_CELLS // layout.channels), 2 * layout.window)
        if rows > limit:
            raise DataError(
                f"The history is too large: it spans {rows:,} rows, above the limit of {limit:,}; "
                f"post the last {layout.lookback:,} of each item, and fewer items at a time."
            )


def _check_size(values: int, limit: int, what: str, setting: str) -> None:
    if values > limit:
        raise SettingError(
            f"The request is too large: the {what} would hold {values:,} values, above the limit of {limit:,}; "
            f"ask for fewer {setting}, or fewer items at a time."
        )


def _load_pyfunc(folder: str) -> ServedModel:
    return ServedModel(load(folder))
