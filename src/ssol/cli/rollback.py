"""`ssol rollback`: make the previous champion the champion again."""

import argparse
import logging
from typing import Any

from ssol.cli import options


def register(commands: Any) -> None:
    summary = "make a feed's previous champion the champion again, and write its forecast"
    parser = options.add_command(commands, "rollback", summary, "Each rollback goes one champion further back.")
    parser.add_argument("name", metavar="NAME", help="the feed's name, as given to `ssol retrain`")
    parser.add_argument("--to", type=int, metavar="VERSION", help="this registered version instead, earlier or later")
    parser.add_argument("--quiet", action="store_true", help="print only warnings on standard error")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ssol.ops.retraining.rollback import roll_back

    logging.getLogger("ssol").info("%s", roll_back(arguments.name, arguments.to))
