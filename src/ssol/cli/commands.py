"""What each command on a table does, with every refusal ahead of the training. Torch loads only with a model."""

import json
import shutil
import sys
import tempfile
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

import ssol
from ssol.cli import checks
from ssol.cli.checks import bounds_keyword, check_flags, fitting_keywords, is_picture, sampling_keywords, values_of
from ssol.cli.flags import SPREADS, reading_keywords
from ssol.config import whole_number
from ssol.errors import DataError, OutputError, SettingError
from ssol.limits import check_path_cells
from ssol.messages import counted, listed, log, printable, quoted, silence
from ssol.panel.items import Panel, format_summary, log_notes, summarise
from ssol.report.plots import PICTURE_SUFFIXES, PLOT_SUFFIXES, plot
from ssol.results.fans import choose_panels
from ssol.results.frames import LONGEST_GLITCH, check_rate
from ssol.results.orders import check_service
from ssol.results.result import Result, check_quantiles
from ssol.results.scenarios import Scenarios
from ssol.results.selection import choose_names
from ssol.tables import TABLE_SUFFIXES as TABLES
from ssol.tables import ReadOptions, read_panel, write_table
from ssol.tables.write.files import XLSX_ROWS, is_workbook

if TYPE_CHECKING:
    from ssol.model.fitting import Fitting

_CHANNELS_NAMED = 8


def demo(arguments: Namespace) -> None:
    check_flags(arguments)
    print(ssol.demo(arguments.out, **fitting_keywords(arguments) | sampling_keywords(arguments)))


def inspect(arguments: Namespace) -> None:
    check_flags(arguments, out=TABLES)
    panel = read_panel(arguments.data, ReadOptions(**reading_keywords(arguments)))
    if arguments.out:
        write_table(panel.to_frame(), arguments.out)
    if arguments.json:
        print(json.dumps(summarise(panel), indent=2, allow_nan=False))
    elif arguments.quiet:
        sys.stderr.writelines(f"{warning}\n" for warning in panel.warnings)
    else:
        print(format_summary(summarise(panel)))


def fit(arguments: Namespace) -> None:
    check_flags(arguments)
    if arguments.checkpoints is not None:
        checks.check_checkpoints(Path(arguments.checkpoints), Path(arguments.out))
    from ssol.model.model import check_model_output

    check_model_output(arguments.out)
    earlier = _open(arguments.start_from, "cpu")
    task = arguments.task or (earlier.task if earlier else "forecast")
    if earlier:
        earlier.require_task(task)
        if arguments.recipe not in (None, earlier.settings.recipe):
            raise SettingError("A warm start keeps the earlier model's recipe; leave out --recipe, or --from.")
    fitting = _start(arguments, arguments.data, task=task, start_from=earlier, checkpoints=arguments.checkpoints)
    _finish(fitting).save(arguments.out)
    fitting.discard_checkpoints()
    log.info("Saved the model in %s.", arguments.out)


def forecast(arguments: Namespace) -> None:
    check_flags(arguments, out=TABLES, paths=TABLES, plot=PLOT_SUFFIXES, explain=(*TABLES, *PICTURE_SUFFIXES))
    if arguments.dask or Path(arguments.data).expanduser().is_dir():
        _forecast_in_parts(arguments)
        return

    def check(shaped: Result) -> None:
        parts = next(shaped.each())[1].explain()["part"].nunique() if arguments.explain else 0
        _check_room(arguments, shaped, {"out": 1, "explain": parts})

    _write_forecast(arguments, _draw_forecast(arguments, _open(arguments.model, arguments.device), check))


def _forecast_in_parts(arguments: Namespace) -> None:
    checks.check_for_parts(arguments)
    asked = values_of(arguments, *checks.TIMING, "future", "sum_by", "partial", "independent", "dask")
    asked |= {"out": None if arguments.sum_by else arguments.out, "scratch": Path(arguments.out or "").parent}
    model = cast("ssol.Model", _open(arguments.model, "cpu"))
    if totals := ssol.forecast_in_parts(arguments.data, model, **_drawing_keywords(arguments), **asked):
        _write_forecast(arguments, totals)


def _write_forecast(arguments: Namespace, result: Any) -> None:
    # Files come before standard output, whose reader may leave early.
    if is_workbook(arguments.out):
        cast("ssol.Forecast", result).to_excel(arguments.out)
    elif arguments.out is not None:
        write_table(result.to_frame(), arguments.out)
    _write_paths_and_plot(arguments, result)
    if is_picture(arguments.explain):
        _plot(arguments, result.explain(), arguments.explain)
    elif arguments.explain:
        write_table(result.explain().to_frame(), arguments.explain)
    if arguments.out is None:
        write_table(result.to_frame(), None)


def paths(arguments: Namespace) -> None:
    check_flags(arguments, out=TABLES, paths=TABLES, plot=PLOT_SUFFIXES)
    if arguments.data == arguments.history == "-":
        raise SettingError("Standard input cannot hold both the quantiles and --history; give one of them as a file.")
    keywords = _drawing_keywords(arguments) | values_of(arguments, "forecaster", "effort")
    levels = keywords.pop("quantiles", None)
    result = _summed(arguments, ssol.paths_from(arguments.data, arguments.history, **keywords))
    result.quantile_levels = check_quantiles(levels or result.quantile_levels)
    _check_room(arguments, result, {"out": 1})
    _write_forecast(arguments, result)


def ask(arguments: Namespace) -> None:
    checks.check_questions(arguments)
    check_flags(arguments, out=TABLES)
    model = _open(arguments.model, arguments.device)
    scope = values_of(arguments, "start", "end", "per", "channels", "across")
    if model and model.task == "impute" and not values_of(arguments, *checks.TIMING, "future"):
        result = _summed(arguments, model.impute(arguments.data, **_drawing_keywords(arguments)))
    else:
        result = _draw_forecast(
            arguments, model, lambda shaped: model or _answers(arguments, shaped, scope) or shaped.peak(**scope)
        )
    if arguments.path_band is not None:
        table = result.path_band(arguments.path_band, jointly=arguments.jointly, **scope)
    else:
        table = pd.concat(_answers(arguments, result, scope), names=["question"]).reset_index("question")
    _answer(arguments, table)


def order(arguments: Namespace) -> None:
    arguments.horizon, arguments.samples = arguments.lead_time, 1
    check_flags(arguments, out=TABLES)
    asked: Any = {"service": check_service(arguments.service), "channels": arguments.channels}
    model = _open(arguments.model, arguments.device)
    with _rereadable(arguments.on_hand, "--on-hand") as on_hand:
        asked["on_hand"] = on_hand
        with suppress(ValueError):
            asked["on_hand"] = float(on_hand)
        result = _draw_forecast(arguments, model, lambda shaped: model or shaped.head(1).order(**asked))
        _answer(arguments, result.order(**asked))


def _answer(arguments: Namespace, table: pd.DataFrame) -> None:
    if arguments.out is None and sys.stdout.isatty():
        table = table.assign(**{name: table[name].map(printable) for name in table.select_dtypes("str")})
        print(table.to_string(index=False, na_rep="", float_format=lambda x: f"{float(f'{x:.6g}'):,.15g}"))
    else:
        write_table(table, arguments.out)


def _answers(arguments: Namespace, result: Result, scope: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
    answers = {name: getattr(result, name)(**scope) for name in SPREADS if getattr(arguments, name)}
    for side in ("above", "below"):
        for level in getattr(arguments, f"total_{side}"):
            answers[f"total {side} {level:.15g}"] = result.total(**{side: level}, **scope)
        for level in getattr(arguments, side):
            answers[f"{side} {level:.15g} at any one step"] = result.chance(**{side: level}, **scope)
    return answers


def impute(arguments: Namespace) -> None:
    check_flags(arguments, out=TABLES, bands=TABLES, filled_cells=TABLES, paths=TABLES, plot=PLOT_SUFFIXES)
    from ssol.devices import choose_device
    from ssol.inference.fills import unfilled

    choose_device(arguments.device)
    model, panel = _open_and_read(arguments, "impute")
    result = unfilled(panel, arguments.samples, arguments.quantiles)
    counts = np.sum([one.gaps.sum(0) for _, one in result.each()], 0)
    gaps = +Counter(dict(zip(result.channels, counts.tolist(), strict=True)))
    rows = sum(len(item.values) for item in panel.items)
    _check_room(arguments, result, {"bands": 1}, out=rows, filled_cells=gaps.total())
    if gaps:
        if model is None:
            model = _finish(_start(arguments, panel, task="impute"))
        elif not arguments.quiet:
            log.info("%s", model.check_imputation(panel) or "The table has too few values to hide some and check them.")
        result = model.impute(panel, **_drawing_keywords(arguments))
    result.write_filled(arguments.out)
    if arguments.bands:
        write_table(result.frames(), arguments.bands)
    if arguments.filled_cells:
        write_table(result.filled_cells(), arguments.filled_cells)
    _write_paths_and_plot(arguments, result)
    _say_what_was_filled(arguments, result, gaps)


def _say_what_was_filled(arguments: Namespace, result: Result, gaps: Counter[str]) -> None:
    if not gaps:
        empty = [name for _, one in result.each() for name, gone in one.history.isna().all().items() if gone]
        if empty:
            log.warning("Left empty, with no value to go on: %s.", listed(dict.fromkeys(empty)))
        log.warning("The table has no gaps to fill, and was written with its own values to %s.", arguments.out)
        return
    named = ", ".join(f"{count:,} in {quoted(name)}" for name, count in gaps.most_common(_CHANNELS_NAMED))
    rest = f", the rest in {counted(len(gaps) - _CHANNELS_NAMED, 'other channel')}" * (len(gaps) > _CHANNELS_NAMED)
    hint = "" if arguments.filled_cells else " --filled-cells FILE lists them."
    log.info("Filled %s of %s: %s%s.%s", counted(gaps.total(), "cell"), arguments.out, named, rest, hint)


def backtest(arguments: Namespace) -> None:
    check_flags(arguments, json=(), report=(".html", ".htm"), forecasts=TABLES)
    if arguments.origins is not None:
        whole_number("--origins", arguments.origins)
    keywords = _drawing_keywords(arguments) | values_of(
        arguments, "horizon", "gap", "issued_at", "origins", "rival", "sum_by", "test"
    )
    keywords["forecasts"] = arguments.forecasts is not None
    if model := _open(arguments.model, arguments.device):
        result = model.backtest(arguments.data, **keywords)
    else:
        result = ssol.backtest(arguments.data, **fitting_keywords(arguments) | keywords)
    if arguments.json:
        result.write_json(arguments.json)
    if arguments.report:
        ssol.write_report(result, arguments.report)
        log.info("Wrote %s; open it in a browser.", arguments.report)
    try:
        if arguments.forecasts:
            write_table(result.forecasts, arguments.forecasts)
    finally:
        print(result)  # a table too long for a worksheet must not cost the verdict


def anomalies(arguments: Namespace) -> None:
    check_flags(arguments, out=TABLES, plot=PICTURE_SUFFIXES)
    check_rate(arguments.rate)
    model, panel = _open_and_read(arguments, "forecast")
    choose_names(arguments.plot_channels, model.channels if model else panel.targets, "channel")
    choose_names(arguments.plot_items, [item.id for item in panel.items if item.id is not None], "item")
    if model is None:
        from ssol.prepare.planning import typical_length

        model = _finish(_start(arguments, panel, horizon=max(1, min(LONGEST_GLITCH + 1, typical_length(panel) // 8))))
    found = model.anomalies(panel, rate=arguments.rate, **bounds_keyword(arguments))
    if arguments.plot:
        _plot(arguments, found, arguments.plot)
    write_table(found.to_frame(), arguments.out)


def _open(name: str | None, device: str) -> "ssol.Model | None":
    if name is not None and name.startswith("models:"):
        from ssol.ops.retraining.registry import load_registered

        return load_registered(name, device)
    return None if name is None else ssol.load(name, device)


def _open_and_read(arguments: Namespace, task: str) -> "tuple[ssol.Model | None, Panel]":
    if model := _open(arguments.model, arguments.device):
        model.require_task(task)
        return model, model.schema.read(arguments.data, **reading_keywords(arguments))
    log_notes(panel := read_panel(arguments.data, ReadOptions(**reading_keywords(arguments)), whole=task == "impute"))
    return None, panel


def _start(arguments: Namespace, data: Any, **more: Any) -> "Fitting":
    """Read the table and check the flags against it."""
    from ssol.model.fitting import Fitting

    return Fitting(data, **fitting_keywords(arguments), **reading_keywords(arguments), **more)


def _finish(fitting: "Fitting") -> "ssol.Model":
    from ssol.training.trainer import STEPS

    for step in STEPS:
        fitting.run(step)
    if fitting.model.held_out is not None:
        log.info("%s", fitting.model.held_out)
    return fitting.model


def _drawing_keywords(arguments: Namespace) -> dict[str, Any]:
    """For `model.forecast` and its like."""
    return sampling_keywords(arguments) | bounds_keyword(arguments) | reading_keywords(arguments)


def _summed(arguments: Namespace, result: Result | Scenarios) -> Result:
    asked = values_of(arguments, "partial", "independent")
    result = result.summed(*arguments.sum_by, **asked) if arguments.sum_by else result
    return result.together() if isinstance(result, Scenarios) else result


def _draw_forecast(arguments: Namespace, model: "ssol.Model | None", check: Callable[[Result], Any]) -> Result:
    """Forecast with `model`, or else fit one. `check` is shown a forecast of the right shape before any training."""
    if arguments.data == arguments.future == "-":
        raise SettingError("Standard input cannot hold both the table and --future; give one of them as a file.")
    keywords = _drawing_keywords(arguments) | values_of(arguments, *checks.TIMING)
    futures = checks.scenarios_of(arguments)

    def drawn(model: "ssol.Model", data: Any, future: str | None, **changes: Any) -> Result:
        draw = partial(model.scenarios, futures=futures) if futures else partial(model.forecast, future=future)
        return _summed(arguments, draw(data, **keywords | changes))

    if model is not None:
        check(result := drawn(model, arguments.data, arguments.future))
        return result
    fitting = _start(arguments, arguments.data)
    check_path_cells(arguments.samples * fitting.model.horizon * len(fitting.model.channels))
    with _rereadable(arguments.future) as future:
        # One path from the untrained model meets every other refusal that the real forecast could.
        with silence():
            check(drawn(fitting.model, fitting.panel, future, samples=1))
        return drawn(_finish(fitting), fitting.panel, future)


@contextmanager
def _rereadable(source: str | None, flag: str = "--future") -> Iterator[Any]:
    """`source`, or a copy of it if it is standard input or a pipe."""
    if source is None or (source != "-" and not Path(source).is_fifo()):
        yield source
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "future"
        with (
            copy.open("wb") as kept,
            nullcontext(sys.stdin.buffer) if source == "-" else Path(source).open("rb") as stream,
        ):
            shutil.copyfileobj(stream, kept)
        try:
            yield str(copy)
        except DataError as error:
            raise DataError(str(error).replace(str(copy), flag)) from None


def _check_room(arguments: Namespace, shaped: Result, per_cell: Mapping[str, int], **rows: int) -> None:
    """Refuse outputs that a result like `shaped` would not fit. Tables have `rows`, or some for each of its cells."""
    cells = sum(len(one.timestamps) for _, one in shaped.each()) * len(shaped.channels)
    rows |= {name: cells * count for name, count in {**per_cell, "paths": arguments.samples}.items()}
    for name, path in values_of(arguments, *rows).items():
        if is_workbook(path) and rows[name] >= XLSX_ROWS:
            raise OutputError(f"Cannot write {path}: {rows[name]:,} rows do not fit a worksheet; use .parquet or .csv.")
    choose_panels(shaped, arguments.plot_channels, arguments.plot_items)


def _plot(arguments: Namespace, what: Any, path: str) -> None:
    choices = {"channels": arguments.plot_channels, "items": arguments.plot_items}
    plot(what, path, **(choices if is_picture(path) else {}))


def _write_paths_and_plot(arguments: Namespace, result: Result) -> None:
    if arguments.paths:
        write_table(result.path_frames(), arguments.paths)
    if arguments.plot:
        _plot(arguments, result, arguments.plot)
