"""The `ssol` command. Each subcommand's module imports the library only when it runs, so `--help` is instant."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from ssol.cli import inspect
from ssol.cli.options import notes_on_stderr
from ssol.errors import InputError, SsolError

COMMANDS = (inspect,)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ssol",
        description="Probabilistic forecasts and gap filling for tables of time series.",
        epilog="Start with `ssol demo`, or `ssol forecast my.csv --horizon 2d --plot f.png`.",
    )
    parser.add_argument("--version", action="version", version=f"ssol {version('ssol')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        with notes_on_stderr(getattr(arguments, "quiet", False)):
            return arguments.run(arguments) or 0
    except SsolError as error:
        print(f"ssol: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("ssol: interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # The reader (`head`, say) has gone; Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
