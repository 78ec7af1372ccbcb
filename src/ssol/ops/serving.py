"""A model as an MLflow model: its folder, this package's source, a signature and an example. None of it is a pickle.

Registered versions name this module and `_load_pyfunc`, which `mlflow models serve` calls, so neither may move.
"""

import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import requires, version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from mlflow import pyfunc
from mlflow.exceptions import MlflowException
from mlflow.models import Model as MlflowModel
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from ssol.errors import DataError, InputError, SettingError
from ssol.limits import check_samples
from ssol.messages import log, overheard, silence
from ssol.model.model import Model, load
from ssol.panel.items import ID_COLUMN, TIME_COLUMN, Panel
from ssol.prepare.schema import item_rows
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
        modelled = {*schema.channels, *reading.known, *reading.static, reading.out_of_stock}
        if TIME_COLUMN in history and TIME_COLUMN not in (*modelled, *reading.time):
            reading = replace(reading, time=(TIME_COLUMN,))
        elif schema.grid.freq is None and not reading.time and set(history) <= modelled:
            reading = replace(reading, time=("none",))  # the model numbers its rows, so that needs no warning
        panel = read_panel(history, reading, expect=schema.expected)
        self._check_rows(sum(len(item.values) for item in panel.items))
        cells, items = model.horizon * len(schema.channels), len(panel.items)
        _check_size(items * samples * cells, max(MAX_PATH_VALUES, 100 * cells), "paths", "samples")
        _check_size(items * (1 + len(levels)) * cells, max(MAX_ANSWER_VALUES, 4 * cells), "answer", "quantiles")
        for warning in panel.warnings:
            log.warning("%s", warning)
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
    """The stored source has no compiled code, and MLflow gives a request a minute. So the example goes first."""
    served, root = ServedModel(load(folder)), str(Path(folder).parents[1])
    with silence(), suppress(MlflowException):  # Real requests may pass where the example is refused.
        served.predict(MlflowModel.load(root).load_input_example(root))
    return served


def save_mlflow_model(model: Model, panel: Panel, folder: Path) -> None:
    """`panel` is the feed's table as it was read, whose column names the signature takes."""
    history = example_history(model, panel)
    with TemporaryDirectory(prefix="ssol-") as scratch:
        model.save(Path(scratch) / "model")
        pyfunc.save_model(
            str(folder),
            loader_module="ssol.ops.serving",
            data_path=str(Path(scratch) / "model"),
            # With its source, a version answers the same after an upgrade, and no index has to hold this package.
            code_paths=[str(Path(__file__).parent.parent)],
            pip_requirements=_requirements(model),
            signature=_signature(panel, history, model.schema.reading.out_of_stock),
            input_example=history,
        )


def _requirements(model: Model) -> list[str]:
    needed = [re.split(r"[^\w.\-]", line)[0] for line in requires("ssol") or () if ";" not in line]
    needed += ["chronos-forecasting", "transformers"] if model.schema.member else []
    return [f"{name}=={version(name).partition('+')[0]}" for name in (*needed, "mlflow")]


def _own_labels(panel: Panel) -> tuple[list[str], list[str]]:
    """The table's own time and id columns."""
    origin = panel.origin
    return ([], []) if origin is None else (list(origin.stamps.writers) if origin.stamps else [], origin.id_columns)


def example_history(model: Model, panel: Panel) -> pd.DataFrame:
    """The latest rows of the fullest item, and the known columns over the horizon."""
    item = max(panel.items, key=lambda item: np.isfinite(item.values[-model.lookback :]).sum())
    recent = item_rows(item, slice(-model.lookback, None))
    frame, stamps = pd.DataFrame(recent.values, columns=list(panel.channels)), recent.timestamps
    if item.ahead is not None and panel.known:
        known = pd.concat([recent.known, item.ahead], ignore_index=True).infer_objects()
        kinds = {name: float if pd.api.types.is_numeric_dtype(column) else object for name, column in known.items()}
        frame, stamps = pd.concat([frame, known.astype(kinds)], axis=1), stamps.append(item.ahead.index)
    if (flag := model.schema.reading.out_of_stock) not in (None, "none"):
        frame[flag] = 0.0
    for name, value in item.static.items():
        if name not in panel.id_columns and pd.notna(value):
            frame[name] = value
    times, ids = _own_labels(panel)
    if panel.grid.freq is not None:
        form = model.schema.reading.time_format if len(times) == 1 else None
        texts = [stamp.strftime(form) if form else stamp.isoformat() for stamp in stamps]
        frame.insert(0, _label(times, TIME_COLUMN, frame), texts)
    if panel.has_ids:
        frame.insert(0, _label(ids, ID_COLUMN, frame), item.id)
    return frame


def _label(own: list[str], usual: str, frame: pd.DataFrame) -> str:
    name = own[0] if len(own) == 1 else usual
    return f"{name}_" if name in frame else name


def _signature(panel: Panel, history: pd.DataFrame, out_of_stock: str | None) -> ModelSignature:
    """MLflow drops the columns that a signature lacks, so it lists both the table's own labels and the usual ones."""
    times, ids = _own_labels(panel)
    values = [*panel.channels, *panel.known, *({out_of_stock} & {*history})]
    labels = [*history.columns, *ids, *times, *[ID_COLUMN] * panel.has_ids, *[TIME_COLUMN] * bool(panel.grid.freq)]
    optional = dict.fromkeys(labels, "string")
    for name in (name for name in panel.static if name not in ids):
        optional[name] = "string" if any(isinstance(item.static[name], str) for item in panel.items) else "double"
    inputs: list[Any] = [ColSpec(kind, name, required=False) for name, kind in optional.items() if name not in values]
    inputs += [ColSpec("double" if history[name].dtype.kind == "f" else "string", name) for name in values]
    outputs: list[Any] = [ColSpec("string", ID_COLUMN, required=False)] * panel.has_ids
    outputs += [ColSpec("string" if panel.grid.freq else "long", TIME_COLUMN), ColSpec("string", "channel")]
    outputs += [ColSpec("double", "mean"), *(ColSpec("double", str(q), required=False) for q in DEFAULT_QUANTILES)]
    outputs.append(ColSpec("string", WARNINGS, required=False))
    quantiles = ParamSpec("quantiles", "string", ",".join(map(str, DEFAULT_QUANTILES)))
    params = [ParamSpec("samples", "long", 100), ParamSpec("seed", "long", 0), quantiles]
    return ModelSignature(Schema(inputs), Schema(outputs), ParamSchema(params))
