"""The flags as the library's keywords, and what can be refused before any table is read or torch is imported."""

import math
import os
from argparse import Namespace
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from ssol.cli.flags import SPREADS
from ssol.config import check_effort, whole_number
from ssol.errors import OutputError, SettingError
from ssol.files import check_folder_writable, check_output
from ssol.limits import check_samples
from ssol.prepare.scaling import parse_limits
from ssol.report.plots import PICTURE_SUFFIXES
from ssol.results.questions import check_band
from ssol.results.result import check_quantiles

TIMING = ("horizon", "until", "gap")
_ONLY_FOR_FITTING = ("lookback", "validation", "recipe", "effort", "holidays", "season", "member")
_TAKE_QUANTILES = {
    "ask": (*SPREADS, "total_above", "total_below"),
    "impute": ("bands", "filled_cells", "plot"),
    "backtest": ("forecasts",),
}
_FOR_REPRO = {"repro", "cron", "cron_timezone", "timezone", "port", "retries", "retry_delay"}


def values_of(arguments: Namespace, *names: str) -> dict[str, Any]:
    """Of those flags that the command has, and that have a value."""
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def bounds_keyword(arguments: Namespace) -> dict[str, Any]:
    """`{"bounds": ...}` if the flag was given. It serves both fitting and a saved model."""
    parts = [text.rpartition("=") for text in dict.fromkeys(getattr(arguments, "bounds", None) or ())]
    for _, _, limits in parts:
        if limits != "auto":
            parse_limits(limits)
    by_channel = {name: limits for name, named, limits in parts if named}
    if len(by_channel) < len(parts) > 1:
        raise SettingError("--bounds was given twice for a channel; give one range for all, or NAME=0:100 for each.")
    return {"bounds": by_channel or parts[0][2]} if parts else {}


def scenarios_of(arguments: Namespace) -> dict[str, str]:
    """The future of each, by its name."""
    parts = [text.partition("=") for text in getattr(arguments, "scenario", None) or ()]
    futures = {name: path for name, _, path in parts if name and path not in ("", "-")}
    if len(futures) < len(parts):
        raise SettingError("Each --scenario needs a name of its own and a file, as in --scenario cheap=cheap.csv.")
    return futures


def fitting_keywords(arguments: Namespace) -> dict[str, Any]:
    return values_of(arguments, *TIMING, *_ONLY_FOR_FITTING, "seed", "device", "quiet") | bounds_keyword(arguments)


def sampling_keywords(arguments: Namespace) -> dict[str, Any]:
    return values_of(arguments, "samples", "quantiles", "seed", "device", "quiet")


def is_picture(path: str | None) -> bool:
    return (path or "").lower().endswith(PICTURE_SUFFIXES)


def _flags(names: Iterable[str], word: str) -> str:
    return f" {word} ".join(f"--{name.replace('_', '-')}" for name in names)


def check_all_apply(arguments: Namespace) -> None:
    """Refuse a flag that the others would leave without effect."""
    value, command = vars(arguments).get, arguments.command
    given = arguments.given | {name for name in ("bounds", "partial", "independent", "jointly") if value(name)}
    users = _TAKE_QUANTILES.get(command)
    pictured = is_picture(value("plot")) or is_picture(value("explain"))
    rules: list[tuple[Any, Iterable[str], str]] = [
        (value("model"), _ONLY_FOR_FITTING, "a model that is already fitted; leave it out, or --model"),
        (value("model"), ["test"], "a fitted model, which is tested on all unseen rows; leave out --test, or --model"),
        (value("effort") == 0, ["validation"], "--effort 0, which trains nothing; leave one out"),
        (not pictured, ["plot_channels", "plot_items"], "anything but a picture; add --plot with .png or .svg"),
        (not value("sum_by"), ["partial", "independent"], "anything but totals over items; add --sum-by"),
        (value("path_band") is None, ["jointly"], "anything but --path-band; to combine channels, use --across"),
        (users and not any(map(value, users)), ["quantiles"], f"these outputs; add {_flags(users or (), 'or')}"),
        (value("scenario"), ["future"], "--scenario, which names its own; leave one out"),
        (value("data"), ["params"], "a feed that is given as DATA; leave one out"),
        (value("retries") == 0, ["retry_delay"], "a run that is tried once; add --retries"),
        (os.environ.get("PREFECT_API_URL"), ["port"], "the server that PREFECT_API_URL names; leave it out"),
        (value("repro") is not None, sorted(given - _FOR_REPRO), "--repro, which schedules the pipeline, not a feed"),
    ]
    for holds, names, cause in rules:
        if holds and (idle := [name for name in names if name in given]):
            raise SettingError(f"{_flags(idle, 'and')} would have no effect on {cause}.")


def check_flags(arguments: Namespace, **suffixes: Collection[str]) -> None:
    """Refuse what is wrong whatever the table holds. `suffixes` are the formats of each output, by its name."""
    given = fitting_keywords(arguments) | sampling_keywords(arguments)
    if "model" in arguments and "horizon" in arguments and not values_of(arguments, "model", "horizon", "until"):
        raise SettingError("There is neither a horizon nor a model; give --horizon, such as 24 or 2d, or --model.")
    whole_number("--seed", given.get("seed", 0), 0)
    check_effort(given.get("effort", 1))
    check_samples(given.get("samples", 1))
    check_quantiles(given.get("quantiles", 0.5))
    _check_outputs(arguments, suffixes)


def _check_outputs(arguments: Namespace, suffixes: Mapping[str, Collection[str]]) -> None:
    """None may land on an input or on another."""
    taken, model = (
        list(values_of(arguments, "data", "future", "rival", "history").values()),
        getattr(arguments, "model", None),
    )
    taken += [*scenarios_of(arguments).values(), *values_of(arguments, "on_hand").values()]
    for name, path in values_of(arguments, *suffixes).items():
        check_output(path, inputs=taken, suffixes=suffixes[name])
        if model and Path(path).resolve().is_relative_to(Path(model).resolve()):
            raise OutputError(f"Cannot write {path}: it lies inside the model's folder; choose another place.")
        taken.append(path)


def check_for_parts(arguments: Namespace) -> None:
    if arguments.model is None:
        raise SettingError("A forecast in parts needs --model; `ssol fit` makes one from a sample of the items.")
    if asked := values_of(arguments, "scenario", "explain", *["plot", "paths"] * (not arguments.sum_by)):
        raise SettingError(f"A forecast in parts cannot do {_flags(asked, 'or')}; give that a file of fewer items.")


def check_checkpoints(folder: Path, model: Path) -> None:
    if folder.resolve().is_relative_to(model.resolve()):
        raise OutputError(f"Cannot keep checkpoints in {folder}: the model goes there; choose another folder.")
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"Cannot keep checkpoints in {folder}: that is a file; choose a folder.")
    check_folder_writable(folder / "checkpoint" if folder.exists() else folder)


def check_questions(arguments: Namespace) -> None:
    thresholds = [*arguments.above, *arguments.below, *arguments.total_above, *arguments.total_below]
    asked = bool(thresholds) or any(getattr(arguments, name) for name in SPREADS)
    if not all(map(math.isfinite, thresholds)):
        raise SettingError("A threshold is not finite; give an ordinary number.")
    if arguments.path_band is not None:
        check_band(arguments.path_band, arguments.samples)
        if asked or arguments.per is not None:
            raise SettingError("--path-band makes a table of its own; ask it without --per and the other questions.")
    elif not asked:
        raise SettingError(
            "There is no question; give --total, --peak, --lowest, --above, --below, --total-above, --total-below "
            "or --path-band."
        )
