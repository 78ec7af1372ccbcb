"""The flags that several commands share, their keywords, and the checks that need no table."""

import argparse
import logging
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ssol.config import RECIPES, check_effort, whole_number
from ssol.errors import OutputError, SettingError
from ssol.files import check_output

if TYPE_CHECKING:
    from ssol.model.model import Model

_ONLY_FOR_FITTING = ("lookback", "validation", "recipe", "effort", "holidays", "season")


def add_command(commands: Any, name: str, summary: str, notes: str = "", usage: str = "") -> argparse.ArgumentParser:
    """`notes` end the command's help, with their lines as they are. `usage` stands for the list of all flags."""
    return commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=notes,
        usage=f"%(prog)s {usage} [options]" if usage else None,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def add_data_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a CSV, TSV, gzip, Parquet or xlsx file, or - for standard input")


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", help="a folder that `ssol fit` wrote, or models:/NAME@champion (default: fit one)")


def add_future_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--future", metavar="FILE", help="the --known columns over the horizon, unless DATA ends in them"
    )


def add_effort_argument(parser: Any) -> None:
    text = "scales the training steps; 0 trains nothing and forecasts at once (default: 1)"
    parser.add_argument("--effort", type=float, metavar="FACTOR", help=text)


def add_fitting_arguments(parser: argparse.ArgumentParser, *, horizon: bool = True) -> None:
    if horizon:
        parser.add_argument("--horizon", metavar="H", help="how far to forecast: steps (192) or a duration (8d, 6h)")
    group = parser.add_argument_group("fitting")
    add = group.add_argument
    add("--lookback", metavar="L", help="rows that the model reads at once, as steps or a duration (default: chosen)")
    add("--validation", metavar="ROWS", help="rows at the end kept for early stopping and calibration (default: 15%%)")
    add(
        "--recipe",
        choices=RECIPES,
        help="for research: 'paper' is the method as printed, and 'scored' adds a proper score to it",
    )
    add_effort_argument(group)
    add("--season", metavar="CYCLES", help="one or two cycles, such as 7,364 or 1d,1w, or none (default: chosen)")
    add(
        "--holidays", metavar="PLACE", help="learn from the public holidays of a country or a part of it: US, DE, DE-BY"
    )
    add(
        "--bounds",
        action="append",
        metavar="RANGE",
        help="limits on the values: 0:100, 0:, none, or NAME=0:100 for each channel in turn "
        "(default: what was never negative stays so)",
    )


def add_running_arguments(parser: Any) -> None:
    """--seed, --device and --quiet, for a command that draws no paths."""
    parser.add_argument("--seed", type=int, default=0, help="on a CPU, one seed gives one result (default: 0)")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N (default: auto)")
    parser.add_argument("--quiet", action="store_true", help="print only warnings on standard error")


def add_sampling_arguments(parser: argparse.ArgumentParser, *, quantiles: bool = True) -> None:
    """--samples and --quantiles, and the running arguments too."""
    group = parser.add_argument_group("sampling")
    group.add_argument("--samples", type=int, default=100, metavar="N", help="paths to draw (default: 100)")
    if quantiles:
        group.add_argument("--quantiles", default="0.05,0.5,0.95", metavar="LEVELS", help="(default: %(default)s)")
    add_running_arguments(group)


def _given(arguments: argparse.Namespace, names: Collection[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def bounds_keyword(arguments: argparse.Namespace) -> dict[str, Any]:
    """`{"bounds": ...}` if the flag was given. It serves both fitting and a saved model."""
    from ssol.prepare.scaling import parse_limits

    parts = [text.rpartition("=") for text in getattr(arguments, "bounds", None) or ()]
    for _, _, limits in parts:
        if limits != "auto":
            parse_limits(limits)
    if all(named for _, named, _ in parts):
        return {"bounds": {name: limits for name, _, limits in parts}} if parts else {}
    if len(parts) > 1:
        raise SettingError("--bounds was given more than once; give one range for all, or NAME=0:100 each time.")
    return {"bounds": parts[0][2]}


def fitting_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """For `ssol.fit`: the fitting flags that were given, with the seed, the device and quiet."""
    return _given(arguments, ("horizon", *_ONLY_FOR_FITTING, "seed", "device", "quiet")) | bounds_keyword(arguments)


def sampling_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """For `model.forecast` and its like: samples, quantiles (if the command has them), seed, device and quiet."""
    return _given(arguments, ("samples", "quantiles", "seed", "device", "quiet"))


def check_flags(arguments: argparse.Namespace) -> None:
    """Refuse any of this module's flags that is wrong whatever the table holds. Does not import torch."""
    from ssol.limits import check_samples
    from ssol.results.result import check_quantiles

    given = fitting_keywords(arguments) | sampling_keywords(arguments)
    if getattr(arguments, "model", None) is not None:
        if unused := [f"--{name}" for name in _ONLY_FOR_FITTING if name in given]:
            raise SettingError(f"The model is already fitted; leave out {' and '.join(unused)}, or leave out --model.")
    elif "model" in arguments and "horizon" in arguments and arguments.horizon is None:
        raise SettingError("There is neither a horizon nor a model; give --horizon, such as 24 or 2d, or --model.")
    whole_number("--seed", given.get("seed", 0), 0)
    check_effort(given.get("effort", 1))
    check_samples(given.get("samples", 1))
    check_quantiles(given.get("quantiles", 0.5))


def check_outputs(arguments: argparse.Namespace, suffixes: Mapping[str, Collection[str]]) -> None:
    """`suffixes` has the formats of each output, by its name in `arguments`. None may land on an input or another."""
    taken = list(_given(arguments, ("data", "future", "rival")).values())
    for name, path in _given(arguments, suffixes).items():
        check_output(path, inputs=taken, suffixes=suffixes[name])
        model = getattr(arguments, "model", None)
        if model and Path(path).resolve().is_relative_to(Path(model).resolve()):
            raise OutputError(f"Cannot write {path}: it lies inside the model's folder; choose another place.")
        taken.append(path)


def open_model(name: str, device: str = "auto") -> "Model":
    """The model that a --model flag names."""
    if name.startswith("models:"):
        from ssol.ops.retraining.registry import load_registered

        return load_registered(name, device)
    from ssol.model.model import load

    return load(name, device)


def check_same_horizon(model: "Model", horizon: str | None) -> None:
    """A backtest is of the model's whole horizon."""
    model.require_task("forecast")
    if horizon is not None and (steps := model.schema.grid.steps(horizon, "horizon")) != model.horizon:
        raise SettingError(
            f"The model forecasts {model.horizon} steps, not {steps}; leave out --horizon, or fit another model."
        )


@contextmanager
def notes_on_stderr(quiet: bool) -> Iterator[None]:
    """Show what the logger "ssol" says, or only its warnings. `main` does this for every command."""
    logger, handler = logging.getLogger("ssol"), logging.StreamHandler(sys.stderr)
    handler.setLevel(logging.WARNING if quiet else logging.INFO)
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
