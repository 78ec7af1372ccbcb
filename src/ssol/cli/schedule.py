"""`ssol schedule`: retraining, or `dvc repro`, on a cron schedule."""

import argparse
import logging
from typing import Any

from ssol.cli import options
from ssol.cli.retrain import add_feed_arguments, chosen_feeds, chosen_running
from ssol.errors import SettingError

_NOTES = """\
examples:
  ssol schedule load.csv --horizon 24 --name load --cron "0 3 * * *"
  ssol schedule --cron "0 3 * * *" --cron-timezone Europe/Berlin     every feed in params.yaml
  ssol schedule --cron "0 1 * * 6" --repro                           `dvc repro`, on Saturdays

It starts a Prefect server on loopback, unless PREFECT_API_URL names one, and runs until Ctrl-C."""


def register(commands: Any) -> None:
    parser = options.add_command(commands, "schedule", "retrain on a schedule, until stopped", _NOTES)
    add = parser.add_argument_group("the schedule").add_argument
    add("--cron", metavar="WHEN", help='minute, hour, day, month and weekday: "0 3 * * *" is daily at 03:00')
    add("--cron-timezone", metavar="ZONE", help="the zone of --cron (default: --timezone, else this machine's)")
    add("--repro", nargs="*", metavar="STAGE", help="run `dvc repro` instead of retraining, on these stages or all")
    add("--port", type=int, help="for the Prefect server that is started (default: 4200, or any if that is taken)")
    add_feed_arguments(parser, retries=2)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ssol.ops.scheduling import feed_deployments, repro_deployment, serve

    running = chosen_running(arguments)
    if arguments.repro is None:
        deployments = feed_deployments(chosen_feeds(arguments))
    elif arguments.data or arguments.name or arguments.dask:
        raise SettingError("--repro schedules the pipeline, not a feed; leave out DATA, --name and --dask.")
    else:
        deployments = [repro_deployment(arguments.repro, arguments.cron, arguments.cron_timezone or arguments.timezone)]
    try:
        serve(deployments, running, arguments.port)
    except KeyboardInterrupt:  # the way a schedule is meant to end
        logging.getLogger("ssol").info("Stopped.")
