"""The `ssol` command: its messages and its exit status."""

import errno
import gc
import io
import logging
import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from ssol.cli.flags import build_parser
from ssol.errors import InputError, SsolError


def main(argv: Sequence[str] | None = None) -> int:
    parser, words = build_parser(), sys.argv[1:] if argv is None else argv
    if not words:
        parser.print_help(sys.stderr)
        return 2
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has no letter for most names
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parser.parse_args(words)
    gc.set_threshold(50_000)  # At the usual 700, it keeps searching all that torch has imported, and every item.
    try:
        with _notes_on_stderr(arguments.quiet):
            _run(arguments)
        sys.stdout.flush()
        return 0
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


def _run(arguments: Namespace) -> None:
    from ssol.cli.checks import check_all_apply

    check_all_apply(arguments)
    home = "feeds" if arguments.command in ("retrain", "schedule", "rollback") else "commands"
    getattr(import_module(f"ssol.cli.{home}"), arguments.command)(arguments)


@contextmanager
def _notes_on_stderr(quiet: bool) -> Iterator[None]:
    """Show what the logger "ssol" says, or only its warnings."""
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


def _drop_standard_output() -> None:
    """Or Python would complain again when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
