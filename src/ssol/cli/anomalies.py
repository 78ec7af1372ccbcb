"""`ssol anomalies`: the values that the rows before them did not lead the model to expect."""

import argparse
from typing import TYPE_CHECKING, Any

from ssol.cli import options, outputs
from ssol.cli.reading import add_reading_arguments, reading_keywords

if TYPE_CHECKING:
    from ssol.model.model import Model
    from ssol.panel.items import Panel

_USAGE = "DATA [--model MODEL] [--out FILE] [--plot FILE]"
_NOTES = f"""{outputs.FORMATS}

examples:
  ssol anomalies my.csv --out odd.csv --plot odd.png
  ssol anomalies sites.csv --id site --rate 0.0001
  ssol anomalies this-month.csv --model model"""


def register(commands: Any) -> None:
    parser = options.add_command(commands, "anomalies", "flag the values that were not to be expected", _NOTES, _USAGE)
    options.add_data_argument(parser)
    options.add_model_argument(parser)
    add = parser.add_argument
    add("--rate", type=float, default=0.001, help="the share of sound values that are flagged (default: %(default)s)")
    group = parser.add_argument_group("outputs")
    group.add_argument("--out", metavar="FILE", help="write a row for each odd value (default: CSV on standard output)")
    group.add_argument("--plot", metavar="FILE", help="draw them in their series (.png, .svg)")
    group.add_argument("--plot-channels", metavar="NAMES", help="the channels in the picture (default: the oddest)")
    group.add_argument("--plot-items", metavar="IDS", help="the items in the picture (default: the oddest)")
    options.add_fitting_arguments(parser, horizon=False)
    options.add_running_arguments(parser)
    add_reading_arguments(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ssol.panel.items import log_notes
    from ssol.report.plots import PICTURE_SUFFIXES, plot
    from ssol.results.anomalies import check_rate
    from ssol.results.selection import choose_names
    from ssol.tables import TABLE_SUFFIXES, ReadOptions, read_panel, write_table

    options.check_flags(arguments)
    check_rate(arguments.rate)
    options.check_outputs(arguments, {"out": TABLE_SUFFIXES, "plot": PICTURE_SUFFIXES})
    outputs.check_plot_choice(arguments)
    model, reading = None, reading_keywords(arguments)
    if arguments.model is None:
        log_notes(panel := read_panel(arguments.data, ReadOptions().merged(**reading)))
    else:
        model = options.open_model(arguments.model, arguments.device)
        panel = model.schema.read(arguments.data, **reading)
    choose_names(arguments.plot_channels, model.channels if model else panel.targets, "channel")
    choose_names(arguments.plot_items, [item.id for item in panel.items if item.id is not None], "item")
    found = (model or _fit(arguments, panel)).anomalies(panel, rate=arguments.rate, **options.bounds_keyword(arguments))
    # Files come before standard output, whose reader may leave early.
    if arguments.plot:
        plot(found, arguments.plot, channels=arguments.plot_channels, items=arguments.plot_items)
    write_table(found.to_frame(), arguments.out)


def _fit(arguments: argparse.Namespace, panel: "Panel") -> "Model":
    from ssol.cli.training import finish_fitting, start_fitting
    from ssol.prepare.planning import typical_length
    from ssol.results.anomalies import LONGEST_GLITCH

    horizon = max(1, min(LONGEST_GLITCH + 1, typical_length(panel) // 8))
    return finish_fitting(start_fitting(arguments, panel, horizon=horizon))
