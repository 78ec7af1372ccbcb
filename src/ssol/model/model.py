"""A trained model, as users hold it, and its folder: `model.json` and `weights.safetensors`, with no pickle."""

import hashlib
import json
import math
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from safetensors import SafetensorError

from ssol.backtesting.planning import BacktestRequest
from ssol.backtesting.result import Backtest
from ssol.backtesting.scoring import backtest_panel
from ssol.config import Settings, whole_number
from ssol.devices import choose_device
from ssol.errors import ModelError, OutputError, SettingError, SsolError
from ssol.files import PathLike, check_folder_writable, staging, write_json
from ssol.inference.anomalies import find_anomalies
from ssol.inference.fills import Imputation, impute_panel
from ssol.inference.forecasts import Forecast, forecast_panel
from ssol.inference.launches import in_one_order
from ssol.inference.timing import Timing
from ssol.inference.trained import HeldOut, Trained, TrainingRecord, comes_after, score_windows
from ssol.limits import MAX_WINDOW, check_samples
from ssol.messages import counted, listed
from ssol.methods.choice import PARTS, method_of
from ssol.methods.forecaster.prior import migrated
from ssol.methods.forecaster.trees import Trees
from ssol.methods.stored.first import first_method
from ssol.nets.network import Network
from ssol.prepare.planning import usable_starts
from ssol.prepare.schema import Schema, join_rows
from ssol.results.frames import DEFAULT_RATE, Anomalies, check_rate
from ssol.results.result import DEFAULT_QUANTILES, check_quantiles
from ssol.results.scenarios import Scenarios, for_each
from ssol.tables import ReadOptions, read_future
from ssol.training.rows import GapWindows

_CHECK_WINDOWS = 128
FORMAT_VERSION = 4
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
_ANY_WIDTH, _ANY_DEPTH = 1024, 64
_SIGNS_OF_DAMAGE = (OSError, ValueError, ArithmeticError, LookupError, TypeError, AttributeError, RuntimeError)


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
        until: Any = None,
        gap: Any = None,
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
        `until` and `gap` are as for `fit`. The gap's steps count among the model's; `gap=0` drops the model's own gap.
        `future` holds the known columns over the horizon, unless trailing rows of `history` do. `bounds` replace the
        model's own. Other keywords say how the table is read; those given to `fit` hold unless they are replaced.
        """
        sampling = self._ready("forecast", samples, seed, quantiles, device)
        panel, options = self.schema.read(history, **reading), self.schema.reading.merged(**reading)
        timing = Timing(horizon, gap, until)
        return forecast_panel(self.schema, self.network, panel, future, options, *sampling, bounds, quiet, timing)

    def scenarios(self, history: Any, futures: Mapping[str, Any], **options: Any) -> Scenarios:
        """A forecast for each of the `futures`, by name, from the same noise. It takes the keywords of `forecast`.

        `["cheap"]` is one of them, and `.difference("cheap", "dear")` is a result too.
        """
        if not (isinstance(futures, Mapping) and futures and all(isinstance(name, str) for name in futures)):
            raise SettingError("Scenarios need future tables by name, such as {'cheap': one, 'dear': another}.")
        if "future" in options:
            raise SettingError("Each scenario has its own future; leave the other out.")
        reading = {name: value for name, value in options.items() if name in ReadOptions.__dataclass_fields__}
        panel, merged = self.schema.read(history, **reading), self.schema.reading.merged(**reading)
        tables = in_one_order(for_each(futures, lambda future: read_future(panel, future, merged)))
        return Scenarios(for_each(tables, lambda future: self.forecast(panel, future=future, **options)))

    def backtest(
        self,
        data: Any,
        *,
        horizon: Any = None,
        gap: Any = None,
        issued_at: Any = None,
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

        horizon, gap: as for `forecast`.
        issued_at: a time of day, such as `"09:00"`. There is then a forecast each day, whose last row seen is that.
        origins: the most for each item; 100 or more in all if left out.
        rivals: other models by name. All are scored on the same origins, in rows that none of them saw.
        rival: your own forecasts, as a table shaped like the data or like `forecasts`.
        forecasts: True to keep every forecast tested, with its `quantiles`, in the result; or a path, to write it too.
        sum_by: score totals over items: `"all"`, or id columns.

        Print the result for its scores and its verdict.
        """
        self._ready("forecast", samples, seed, quantiles, device)
        request = BacktestRequest(
            data,
            origins,
            samples,
            seed,
            quiet,
            rival,
            forecasts,
            quantiles,
            sum_by,
            Timing(horizon, gap),
            issued_at,
            rivals or {},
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

    def _repr_html_(self) -> str:
        from ssol.report.html.notebook import model_html

        return model_html(self)

    def __repr__(self) -> str:
        span = f"lookback {self.lookback}, horizon {self.horizon}" if self.horizon else f"window {self.lookback}"
        channels = counted(len(self.channels), "channel")
        return f"<Model to {self.task} {channels}: {span}, {self.schema.grid.describe()}>"


def load(path: PathLike, device: str = "auto", member: Any = None) -> Model:
    """Open a model folder, wherever it was trained. `member` is its function, or the folder its weights moved to."""
    on_device = choose_device(device)
    schema, network, record = load_model(path)
    if member is not None:
        if schema.member is None:
            raise ModelError(f"The model at {path} was fitted with no member; leave that out, or fit again with it.")
        schema = replace(schema, member=schema.member.found_at(member))
    return Model(schema, network.to(on_device), record)


def check_model_output(path: PathLike) -> None:
    """Raise now if a model could not be saved here. Only an empty folder or another model is ever replaced."""
    folder = Path(path)
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"Cannot save the model as {folder}: that is a file; choose another name.")
    if folder.is_dir() and {entry.name for entry in folder.iterdir()} - {DESCRIPTION, WEIGHTS}:
        raise OutputError(f"Cannot save the model as {folder}: that folder holds other files; choose another name.")
    check_folder_writable(folder.resolve())


def _set_aside(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.previous")


def save_model(path: PathLike, schema: Schema, network: Network, record: TrainingRecord) -> None:
    check_model_output(path)
    folder = Path(path).resolve()
    previous = _set_aside(folder)
    weights = safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()})
    parts = {name: PARTS[name] for name in network.parts}
    content = {"parts": parts, "settings": network.settings.to_json(), **schema.to_json(), "training": record.to_json()}
    try:
        with staging(folder) as fresh:
            fresh.mkdir()
            (fresh / WEIGHTS).write_bytes(weights)
            checksum = hashlib.sha256(weights).hexdigest()
            write_json(fresh / DESCRIPTION, {"format_version": FORMAT_VERSION, "weights_sha256": checksum, **content})
            # A folder cannot be renamed over another. After a kill between the two renames, loading finds the old one.
            if folder.exists():
                shutil.rmtree(previous, ignore_errors=True)
                folder.rename(previous)
            fresh.rename(folder)
            shutil.rmtree(previous, ignore_errors=True)
    except OSError as error:
        raise OutputError(f"Cannot save the model as {path}: {error.strerror}; choose another place.") from error


def load_model(path: PathLike) -> tuple[Schema, Network, TrainingRecord]:
    folder = Path(path).resolve()
    if not folder.exists() and _set_aside(folder).is_dir():
        folder = _set_aside(folder)
    if not (folder / DESCRIPTION).is_file():
        raise ModelError(f"There is no model at {path}: it has no {DESCRIPTION}; give a folder that `ssol fit` wrote.")
    try:
        content = _parse((folder / DESCRIPTION).read_text(encoding="utf-8"))
        if content["format_version"] > FORMAT_VERSION:
            raise ModelError(
                f"The model at {path} has format version {content['format_version']}, newer than the "
                f"{FORMAT_VERSION} that this ssol reads; upgrade ssol."
            )
        if newer := [name for name, version in content.get("parts", {}).items() if version != PARTS.get(name)]:
            raise ModelError(f"The model at {path} has a {listed(newer)} that this ssol does not know; upgrade ssol.")
        return _assemble(content, (folder / WEIGHTS).read_bytes())
    except ModelError:
        raise
    except (*_SIGNS_OF_DAMAGE, SafetensorError, SsolError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).partition("\n")[0].rstrip(".:")
        raise ModelError(f"The model at {path} is damaged ({cause}); restore it from a copy, or fit again.") from error


def _parse(text: str) -> Any:
    def finite(number: str) -> float:
        if not math.isfinite(float(number)):
            raise ValueError(f"it holds the number {number[:20]}")
        return float(number)

    return json.loads(text, parse_float=finite, parse_constant=finite)


def _assemble(content: dict[str, Any], weights: bytes) -> tuple[Schema, Network, TrainingRecord]:
    if hashlib.sha256(weights).hexdigest() != content["weights_sha256"]:
        raise ValueError(f"{WEIGHTS} does not match its checksum")
    settings, tensors = Settings(pretrained=False).changed(content["settings"]), safetensors.torch.load(weights)
    parts = content["parts"] if content["format_version"] > 1 else ()
    method = method_of(parts) if parts else first_method(settings, content["layout"]["task"])
    schema, record = method.schema_kind.from_json(content), TrainingRecord.from_json(content["training"])
    # Before the network is built, which would take the memory and the time that these describe.
    widest = max(_ANY_WIDTH, *(max(tensor.shape, default=0) for tensor in tensors.values()))
    too_wide = any(getattr(section, "width", 0) > widest for section in vars(settings).values())
    faults = schema.faults() | {
        "it describes a larger network than the weights hold": too_wide
        or settings.denoiser.layers > max(_ANY_DEPTH, len(tensors)),
        "the wavelet level is out of range": settings.denoiser.wavelet_level > MAX_WINDOW,
    }
    if cause := next((cause for cause, found in faults.items() if found), None):
        raise ValueError(cause)
    network = method.build(schema.layout, settings, parts)
    tensors = migrated(tensors, network)
    for name, part in network.named_modules():
        if isinstance(part, Trees):
            part.make_room(tensors, f"{name}.")
    shapes = [{(name, one.shape) for name, one in its.items()} for its in (network.state_dict(), tensors)]
    if misfits := shapes[0] ^ shapes[1]:
        raise ValueError(f"the weights do not fit it at {min(misfits)[0]!r}")
    network.load_state_dict(tensors)
    return schema, network, record
