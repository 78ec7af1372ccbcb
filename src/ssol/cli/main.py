"""The `ssol` command. Each subcommand's module imports the library only when it runs, so `--help` is instant."""

import argparse
import errno
import io
import os
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import ssol
from ssol.cli import anomalies, ask, backtest, demo, fit, forecast, impute, inspect, retrain, rollback, schedule
from ssol.cli.options import notes_on_stderr
from ssol.errors import InputError, SsolError

COMMANDS = (
    demo,
    inspect,
    fit,
    forecast,
    ask,
    impute,
    backtest,
    anomalies,
    retrain,
    schedule,
    rollback,
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **keywords)
        # As from Python 3.14: `-5:5` and `-200,-9999` are values, not flags.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"ssol: {message[0].upper()}{message[1:]}; see `{self.prog} --help`.\n")


class _Version(argparse.Action):
    """argparse's own would have every command pay for looking the version up."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(f"ssol {ssol.__version__}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="ssol",
        description="Probabilistic forecasts and gap filling for tables of time series.",
        epilog="Start with `ssol demo`, or `ssol forecast my.csv --horizon 2d --plot f.png`.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser, words = build_parser(), sys.argv[1:] if argv is None else argv
    if not words:
        parser.print_help(sys.stderr)
        return 2
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has no letter for most names
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parser.parse_args(words)
    try:
        with notes_on_stderr(getattr(arguments, "quiet", False)):
            status = arguments.run(arguments) or 0
        sys.stdout.flush()
        return status
    except SsolError as error:
        print(f"ssol: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("ssol: interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader, `head` say, has gone
        _drop_standard_output()
        return 141
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        print(f"ssol: Cannot write: {error.strerror}; make room, or choose another place.", file=sys.stderr)
        _drop_standard_output()
        return 2


def _drop_standard_output() -> None:
    """Or Python would complain again when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
