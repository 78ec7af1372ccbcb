"""`ssol impute`: the table back, with its gaps filled."""

import argparse
import logging
from collections import Counter
from typing import TYPE_CHECKING, Any

from ssol.cli import options, outputs
from ssol.cli.reading import add_reading_arguments, reading_keywords
from ssol.cli.training import finish_fitting, start_fitting

if TYPE_CHECKING:
    from ssol.inference.fills import Imputation
    from ssol.model.model import Model
    from ssol.panel.items import Panel

_USAGE = "DATA [--model MODEL] --out FILE [--bands FILE] [--plot FILE]"
_NOTES = f"""{outputs.FORMATS}

examples:
  ssol impute data.csv --out filled.csv --bands bands.csv --plot gaps.png
  ssol impute data.csv --model filler --out filled.csv --filled-cells cells.csv"""
_CHANNELS_NAMED = 8

log = logging.getLogger("ssol")


def register(commands: Any) -> None:
    parser = options.add_command(commands, "impute", "fill the gaps in a table, with bands", _NOTES, _USAGE)
    options.add_data_argument(parser)
    options.add_model_argument(parser)
    group = parser.add_argument_group("outputs")
    group.add_argument("--out", metavar="FILE", required=True, help="write the table with the median in each gap")
    group.add_argument("--bands", metavar="FILE", help="write the mean and quantiles of every cell")
    group.add_argument("--filled-cells", metavar="FILE", help="write the same for just the cells that were filled")
    outputs.add_path_and_plot_arguments(group)
    options.add_fitting_arguments(parser, horizon=False)
    options.add_sampling_arguments(parser)
    add_reading_arguments(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ssol.tables import write_table

    options.check_flags(arguments)
    outputs.check_result_outputs(arguments, "out", "bands", "filled_cells")
    from ssol.devices import choose_device
    from ssol.inference.unfilled import unfilled

    choose_device(arguments.device)
    model = None if arguments.model is None else options.open_model(arguments.model, arguments.device)
    panel = _read(arguments, model)
    result = unfilled(panel, arguments.samples, arguments.quantiles)
    gaps = _count_gaps(result)
    rows = sum(len(item.values) for item in panel.items)
    sizes = {"out": rows, "bands": outputs.count_cells(result), "filled_cells": gaps.total()}
    outputs.check_result_fits(arguments, result, sizes)
    if gaps:
        result = _fill(arguments, model, panel)
    result.write_filled(arguments.out)
    if arguments.bands:
        write_table(result.frames(), arguments.bands)
    if arguments.filled_cells:
        write_table(result.filled_cells(), arguments.filled_cells)
    outputs.write_paths_and_plot(arguments, result)
    _say_what_was_filled(arguments, result, gaps)


def _read(arguments: argparse.Namespace, model: "Model | None") -> "Panel":
    from ssol.panel.items import log_notes
    from ssol.tables import ReadOptions, read_panel

    if model is not None:
        model.require_task("impute")
        return model.schema.read(arguments.data, **reading_keywords(arguments))
    panel = read_panel(arguments.data, ReadOptions(**reading_keywords(arguments)))
    log_notes(panel)
    return panel


def _count_gaps(result: "Imputation") -> Counter[str]:
    counts: Counter[str] = Counter()
    for _, one in result.each():
        counts.update(dict(zip(result.channels, one.gaps.sum(0).tolist(), strict=True)))
    return +counts


def _fill(arguments: argparse.Namespace, model: "Model | None", panel: "Panel") -> "Imputation":
    if model is None:
        model = finish_fitting(start_fitting(arguments, panel, task="impute"))
    elif not arguments.quiet:
        log.info("%s", model.check_imputation(panel) or "The table has too few values to hide some and check on them.")
    return model.impute(panel, **options.sampling_keywords(arguments), **options.bounds_keyword(arguments))


def _say_what_was_filled(arguments: argparse.Namespace, result: "Imputation", gaps: Counter[str]) -> None:
    from ssol.messages import counted, listed, quoted

    if not gaps:
        empty = dict.fromkeys(
            name for _, one in result.each() for name, gone in one.history.isna().all().items() if gone
        )
        if empty:
            log.warning("Left empty, with no value to go on: %s.", listed(empty))
        log.warning("The table has no gaps to fill, and was written with its own values to %s.", arguments.out)
        return
    named = ", ".join(f"{count:,} in {quoted(name)}" for name, count in gaps.most_common(_CHANNELS_NAMED))
    rest = f", the rest in {counted(len(gaps) - _CHANNELS_NAMED, 'other channel')}" * (len(gaps) > _CHANNELS_NAMED)
    hint = "" if arguments.filled_cells else " --filled-cells FILE lists them."
    log.info("Filled %s of %s: %s%s.%s", counted(gaps.total(), "cell"), arguments.out, named, rest, hint)
