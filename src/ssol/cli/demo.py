"""`ssol demo`: forecast and backtest the embedded table."""

import argparse
from typing import Any

from ssol.cli import options


def register(commands: Any) -> None:
    parser = options.add_command(commands, "demo", "forecast and backtest a year of weather, with nothing to download")
    parser.add_argument("--out", metavar="FOLDER", default="ssol-demo", help="where to write (default: %(default)s)")
    options.add_effort_argument(parser)
    options.add_sampling_arguments(parser, quantiles=False)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    options.check_flags(arguments)
    from ssol.report.demo import demo

    print(demo(arguments.out, **options.fitting_keywords(arguments) | options.sampling_keywords(arguments)))
