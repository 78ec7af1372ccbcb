"""`ssol inspect`: what was read and what was repaired."""

import argparse
import json
import sys
from typing import Any

from ssol.cli.reading import add_reading_arguments, reading_keywords
from ssol.files import check_output


def register(commands: Any) -> None:
    summary = "show what is read from a table and what is repaired"
    parser = commands.add_parser("inspect", help=summary, description=f"{summary.capitalize()}.")
    parser.add_argument("data", metavar="DATA", help="a CSV, TSV, gzip, Parquet or xlsx file, or - for standard input")
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    parser.add_argument("--out", metavar="FILE", help="write the cleaned table (.csv .tsv .csv.gz .parquet .xlsx)")
    parser.add_argument("--quiet", action="store_true", help="print only warnings, unless --json is given")
    add_reading_arguments(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ssol.tables import TABLE_SUFFIXES, ReadOptions, read_panel, write_table
    from ssol.tables.summary import format_summary, summarise

    if arguments.out:
        check_output(arguments.out, inputs=[arguments.data], suffixes=TABLE_SUFFIXES)
    panel = read_panel(arguments.data, ReadOptions(**reading_keywords(arguments)))
    if arguments.out:
        write_table(panel.to_frame(), arguments.out)
    if arguments.json:
        print(json.dumps(summarise(panel), indent=2, allow_nan=False))
    elif arguments.quiet:
        sys.stderr.writelines(f"{warning}\n" for warning in panel.warnings)
    else:
        print(format_summary(summarise(panel)))
