"""Fitting on behalf of a command, with every refusal ahead of the training."""

import argparse
import logging
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ssol.cli.options import bounds_keyword, fitting_keywords, sampling_keywords
from ssol.cli.outputs import summed
from ssol.cli.reading import reading_keywords
from ssol.errors import DataError, SettingError
from ssol.messages import silence

if TYPE_CHECKING:
    from ssol.inference.forecasts import Forecast
    from ssol.model.fitting import Fitting
    from ssol.model.model import Model


def start_fitting(arguments: argparse.Namespace, data: Any, **more: Any) -> "Fitting":
    """Read the table and check the flags against it."""
    from ssol.model.fitting import Fitting

    return Fitting(data, **fitting_keywords(arguments), **reading_keywords(arguments), **more)


def finish_fitting(fitting: "Fitting") -> "Model":
    from ssol.training.steps import STEPS

    for step in STEPS:
        fitting.run(step)
    if fitting.model.held_out is not None:
        logging.getLogger("ssol").info("%s", fitting.model.held_out)
    return fitting.model


def draw_forecast(
    arguments: argparse.Namespace, model: "Model | None", check: Callable[["Forecast"], Any]
) -> "Forecast":
    """Forecast with `model`, or else fit one. `check` is shown a forecast of the right shape before any training."""
    if arguments.data == arguments.future == "-":
        raise SettingError("Standard input cannot hold both the table and --future; give one of them as a file.")
    sampling = sampling_keywords(arguments)
    if model is not None:
        more = {"horizon": arguments.horizon} | bounds_keyword(arguments) | reading_keywords(arguments)
        result = summed(arguments, model.forecast(arguments.data, future=arguments.future, **sampling, **more))
        check(result)
        return result
    fitting, reading = start_fitting(arguments, arguments.data), reading_keywords(arguments)
    with _rereadable(arguments.future) as future:
        # One path from the untrained model meets every refusal that the real forecast could.
        with silence():
            check(summed(arguments, fitting.model.forecast(fitting.panel, future=future, samples=1, **reading)))
        return summed(arguments, finish_fitting(fitting).forecast(fitting.panel, future=future, **sampling, **reading))


@contextmanager
def _rereadable(source: str | None) -> Iterator[str | None]:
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
            raise DataError(str(error).replace(str(copy), "--future")) from None
