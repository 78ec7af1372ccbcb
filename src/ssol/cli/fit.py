"""`ssol fit`: train a model and save it."""

import argparse
import logging
from pathlib import Path
from typing import Any

from ssol.cli import options
from ssol.cli.reading import add_reading_arguments
from ssol.cli.training import finish_fitting, start_fitting
from ssol.config import TASKS
from ssol.errors import OutputError, SettingError
from ssol.files import check_folder_writable

_USAGE = "DATA --out MODEL (--horizon H | --task impute | --from MODEL)"
_NOTES = """examples:
  ssol fit my.csv --horizon 2d --out model
  ssol fit data.csv --task impute --out filler
  ssol fit my.csv --from model --out model      go on from a model, on newer rows"""


def register(commands: Any) -> None:
    parser = options.add_command(commands, "fit", "train a model on a table and save it", _NOTES, _USAGE)
    options.add_data_argument(parser)
    add = parser.add_argument
    add("--out", metavar="MODEL", required=True, help="the folder to write; an earlier model there is replaced")
    add("--task", choices=TASKS, help="(default: forecast)")
    add("--from", dest="start_from", metavar="MODEL", help="go on from this model, in a fraction of the time")
    add("--checkpoints", metavar="FOLDER", help="keep the progress here, so that the same command resumes after a kill")
    options.add_fitting_arguments(parser)
    options.add_running_arguments(parser)
    add_reading_arguments(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    options.check_flags(arguments)
    if arguments.checkpoints is not None:
        _check_checkpoints(Path(arguments.checkpoints), Path(arguments.out))
    from ssol.model.storage import check_model_output

    check_model_output(arguments.out)
    earlier, task = None, arguments.task or "forecast"
    if arguments.start_from is not None:
        earlier = options.open_model(arguments.start_from, "cpu")
        task = arguments.task or earlier.task
        earlier.require_task(task)
        if arguments.recipe not in (None, earlier.settings.recipe):
            raise SettingError("A warm start keeps the earlier model's recipe; leave out --recipe, or --from.")
    fitting = start_fitting(arguments, arguments.data, task=task, start_from=earlier, checkpoints=arguments.checkpoints)
    finish_fitting(fitting).save(arguments.out)
    fitting.discard_checkpoints()
    logging.getLogger("ssol").info("Saved the model in %s.", arguments.out)


def _check_checkpoints(folder: Path, model: Path) -> None:
    if folder.resolve().is_relative_to(model.resolve()):
        raise OutputError(f"Cannot keep checkpoints in {folder}: the model goes there; choose another folder.")
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"Cannot keep checkpoints in {folder}: that is a file; choose a folder.")
    check_folder_writable(folder / "checkpoint" if folder.exists() else folder)
