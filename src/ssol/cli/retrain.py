"""`ssol retrain`: one retraining run of one feed, or of all that `params.yaml` lists."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ssol.cli import options
from ssol.cli.reading import add_reading_arguments, reading_keywords
from ssol.errors import SettingError

if TYPE_CHECKING:
    from ssol.ops.retraining.feeds import Feed
    from ssol.ops.running import Running

_NOTES = """\
examples:
  ssol retrain load.csv --horizon 24 --name load     the model `load` in MLflow, and forecasts/load.csv
  ssol retrain                                       every feed in params.yaml
  ssol retrain --dask tcp://127.0.0.1:8786           the same, trained on a cluster

Runs and models go to mlflow.db and mlruns/ in this folder, or to MLFLOW_TRACKING_URI."""


def register(commands: Any) -> None:
    summary = "train a challenger on a growing table, and promote it if it beats the champion"
    parser = options.add_command(commands, "retrain", summary, _NOTES)
    parser.add_argument(
        "--replace",
        action="store_true",
        help="train a new champion with no contest, after a meant change of columns, step, horizon or length",
    )
    parser.add_argument("--accept", action="store_true", help="let through a real change that the gate would hold")
    add_feed_arguments(parser, retries=0)
    parser.set_defaults(run=run)


def add_feed_arguments(parser: argparse.ArgumentParser, retries: int) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", nargs="?", help="the table that keeps growing (default: the feeds in --params)")
    add("--name", help="the feed's name in MLflow's registry; without DATA, the one feed of --params to run")
    add("--params", metavar="FILE", default="params.yaml", help="lists feeds under `feeds` (default: %(default)s)")
    add("--out", metavar="FILE", help="where the champion's forecast goes (default: forecasts/NAME.csv)")
    add("--future", metavar="FILE", help="the known columns over the horizon, unless the table's last rows hold them")
    add("--min-unseen", metavar="ROWS", help="new rows that a contest needs, as steps or a duration (10 horizons)")
    add("--hold-for", metavar="ROWS", help="new rows after which a held change is accepted (3 days, at least 3 rows)")
    add("--quantiles", metavar="LEVELS", help="of the forecast (default: 0.05,0.5,0.95)")
    add("--dask", metavar="ADDRESS", help="train on the workers of this Dask scheduler")
    add("--retries", type=int, default=retries, metavar="N", help="further tries after a fault (default: %(default)s)")
    add("--retry-delay", type=float, default=60, metavar="SECONDS", help="between tries (default: %(default)s)")
    options.add_fitting_arguments(parser)
    options.add_sampling_arguments(parser, quantiles=False)
    add_reading_arguments(parser)
    # Only a flag that was given may replace a setting in --params.
    parser.set_defaults(samples=None, seed=None, device=None)


def chosen_feeds(arguments: argparse.Namespace) -> "list[Feed]":
    from ssol.ops.retraining.feeds import KEYS, PATHS, Feed, read_feeds

    given = {key: value for key in KEYS if (value := getattr(arguments, key, None)) is not None}
    given |= options.bounds_keyword(arguments) | reading_keywords(arguments)
    if arguments.data is None:
        here = {key: str(Path(given[key]).expanduser().absolute()) for key in PATHS if key in given}
        return read_feeds(arguments.params, given | here, arguments.name)
    if arguments.name is None:
        raise SettingError("The feed has no name; give --name, under which MLflow keeps its models.")
    return [Feed.of(arguments.name, given)]


def chosen_running(arguments: argparse.Namespace) -> "Running":
    from ssol.ops.running import Running

    running = Running(arguments.retries, arguments.retry_delay, arguments.dask)
    running.check()
    return running


def run(arguments: argparse.Namespace) -> None:
    from ssol.ops.running import run_once

    running = chosen_running(arguments)
    run_once(chosen_feeds(arguments), running, replace=arguments.replace, accept=arguments.accept)
