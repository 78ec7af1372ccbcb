"""`ssol forecast`: the mean and quantiles of what comes after a table's last row."""

import argparse
from typing import TYPE_CHECKING, Any

from ssol.cli import options, outputs
from ssol.cli.reading import add_reading_arguments
from ssol.cli.training import draw_forecast

if TYPE_CHECKING:
    from ssol.results.result import Result

_USAGE = "DATA (--horizon H | --model MODEL) [--out FILE] [--plot FILE]"
_NOTES = f"""{outputs.FORMATS}

examples:
  ssol forecast my.csv --horizon 2d --plot f.png
  ssol forecast my.csv --model model --out forecast.csv --paths paths.parquet
  ssol forecast sites.csv --id site --known price --future future.csv --horizon 24
  ssol forecast sales.csv --id store,product --horizon 28d --sum-by store"""


def register(commands: Any) -> None:
    parser = options.add_command(commands, "forecast", "forecast what follows a table's last row", _NOTES, _USAGE)
    options.add_data_argument(parser)
    options.add_model_argument(parser)
    options.add_future_argument(parser)
    group = parser.add_argument_group("outputs")
    group.add_argument("--out", metavar="FILE", help="write the mean and quantiles (default: CSV on standard output)")
    group.add_argument("--explain", metavar="FILE", help="write the median's parts, as a table or a .png or .svg")
    outputs.add_sum_argument(group)
    outputs.add_path_and_plot_arguments(group)
    options.add_fitting_arguments(parser)
    options.add_sampling_arguments(parser)
    add_reading_arguments(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ssol.report.plots import PICTURE_SUFFIXES, plot
    from ssol.tables import TABLE_SUFFIXES, write_table

    options.check_flags(arguments)
    outputs.check_result_outputs(arguments, "out", explain=(*TABLE_SUFFIXES, *PICTURE_SUFFIXES))
    model = None if arguments.model is None else options.open_model(arguments.model, arguments.device)

    def check(shaped: "Result") -> None:
        cells, first = outputs.count_cells(shaped), next(shaped.each())[1]
        parts = first.explain()["part"].nunique() if arguments.explain else 0
        outputs.check_result_fits(arguments, shaped, {"out": cells, "explain": cells * parts})

    result = draw_forecast(arguments, model, check)
    # Files come before standard output, whose reader may leave early.
    if arguments.out is not None:
        write_table(result.to_frame(), arguments.out)
    outputs.write_paths_and_plot(arguments, result)
    if (arguments.explain or "").lower().endswith(PICTURE_SUFFIXES):
        plot(result.explain(), arguments.explain, channels=arguments.plot_channels, items=arguments.plot_items)
    elif arguments.explain:
        write_table(result.explain().to_frame(), arguments.explain)
    if arguments.out is None:
        write_table(result.to_frame(), None)
