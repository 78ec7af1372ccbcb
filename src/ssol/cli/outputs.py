"""What several commands make of a result: its totals, every path, and a picture."""

import argparse
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from ssol.cli.options import check_outputs
from ssol.errors import OutputError, SettingError

if TYPE_CHECKING:
    from ssol.results.result import Result

AnyResult = TypeVar("AnyResult", bound="Result")
FORMATS = "The format of a table follows its suffix: .csv, .tsv, .csv.gz, .parquet or .xlsx."


def add_sum_argument(group: Any) -> None:
    text = "totals over items: 'all' for one, or id columns for one for each of their values"
    group.add_argument("--sum-by", metavar="all|COLUMN", help=text)


def summed(arguments: argparse.Namespace, result: AnyResult) -> AnyResult:
    return result if arguments.sum_by is None else result.summed(arguments.sum_by)


def add_path_and_plot_arguments(group: Any) -> None:
    group.add_argument("--paths", metavar="FILE", help="write every path as a long table")
    group.add_argument("--plot", metavar="FILE", help="draw a picture (.png, .svg) or a page that zooms (.html)")
    group.add_argument("--plot-channels", metavar="NAMES", help="the channels in the picture (default: the first few)")
    group.add_argument("--plot-items", metavar="IDS", help="the items in the picture (default: the first few)")


def check_result_outputs(arguments: argparse.Namespace, *tables: str, **others: tuple[str, ...]) -> None:
    """`tables` name the command's own outputs, and so do `others`, with the suffixes that each may have."""
    from ssol.report.plots import PLOT_SUFFIXES
    from ssol.tables import TABLE_SUFFIXES

    check_outputs(arguments, dict.fromkeys((*tables, "paths"), TABLE_SUFFIXES) | {"plot": PLOT_SUFFIXES} | others)
    check_plot_choice(arguments)


def check_plot_choice(arguments: argparse.Namespace) -> None:
    chooses = arguments.plot_channels is not None or arguments.plot_items is not None
    pictures = (vars(arguments).get(name) or "" for name in ("plot", "explain"))
    if chooses and not any(path.lower().endswith((".png", ".svg")) for path in pictures):
        raise SettingError(
            "--plot-channels and --plot-items choose what a picture shows; add --plot with .png or .svg."
        )


def check_result_fits(arguments: argparse.Namespace, shaped: "Result", rows: Mapping[str, int]) -> None:
    """Refuse what a result like `shaped` could not be written to. `rows` has the length of each table output."""
    from ssol.report.static.panels import choose_panels
    from ssol.tables.write.files import XLSX_ROWS

    for name, count in {**rows, "paths": count_cells(shaped) * arguments.samples}.items():
        path = getattr(arguments, name) or ""
        if path.lower().endswith(".xlsx") and count >= XLSX_ROWS:
            raise OutputError(f"Cannot write {path}: {count:,} rows do not fit a worksheet; write .parquet or .csv.")
    choose_panels(shaped, arguments.plot_channels, arguments.plot_items)


def count_cells(result: "Result") -> int:
    return sum(len(one.timestamps) for _, one in result.each()) * len(result.channels)


def write_paths_and_plot(arguments: argparse.Namespace, result: "Result") -> None:
    from ssol.report.plots import plot
    from ssol.tables import write_table

    if arguments.paths:
        write_table(result.path_frames(), arguments.paths)
    if arguments.plot:
        choices = {"channels": arguments.plot_channels, "items": arguments.plot_items}
        plot(result, arguments.plot, **({} if arguments.plot.lower().endswith(".html") else choices))
