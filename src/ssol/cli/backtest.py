"""`ssol backtest`: whether the forecasts would have been any good."""

import argparse
import logging
from typing import Any

from ssol.cli import options, outputs
from ssol.cli.reading import add_reading_arguments, reading_keywords
from ssol.config import whole_number
from ssol.errors import SettingError

_NOTES = """examples:
  ssol backtest sales.csv --horizon 14d --report report.html
  ssol backtest newer.csv --model sales-model --json scores.json
  ssol backtest sales.csv --horizon 3mo --rival ours.csv --forecasts tested.csv

The exit status is 0 whatever the verdict; scripts can read verdict.outcome from --json."""


def register(commands: Any) -> None:
    summary = "forecast from many past origins, and say whether ssol beats the baselines, or your own forecasts"
    parser = options.add_command(commands, "backtest", summary, _NOTES)
    options.add_data_argument(parser)
    options.add_model_argument(parser)
    options.add_fitting_arguments(parser)
    parser.add_argument("--report", metavar="FILE", help="write the verdict and its charts as one offline page (.html)")
    parser.add_argument("--json", metavar="FILE", help="write every score, by channel, item and lead time too")
    parser.add_argument("--forecasts", metavar="FILE", help="write every forecast tested, beside what happened")
    text = "your own forecasts, to be scored too: a table shaped like DATA, or like --forecasts"
    parser.add_argument("--rival", metavar="FILE", help=text)
    outputs.add_sum_argument(parser)
    parser.add_argument(
        "--test", metavar="ROWS", help="rows at the end to keep back from fitting (default: 20 to 50%%)"
    )
    parser.add_argument(
        "--origins", type=int, metavar="N", help="the most origins for each item (default: 100 or more)"
    )
    options.add_sampling_arguments(parser)
    add_reading_arguments(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ssol.tables import TABLE_SUFFIXES, write_table

    options.check_flags(arguments)
    options.check_outputs(arguments, {"json": (), "report": (".html", ".htm"), "forecasts": TABLE_SUFFIXES})
    if arguments.origins is not None:
        whole_number("--origins", arguments.origins)
    keywords = options.sampling_keywords(arguments) | reading_keywords(arguments)
    keywords |= {name: getattr(arguments, name) for name in ("origins", "rival", "sum_by")}
    keywords["forecasts"] = arguments.forecasts is not None
    if arguments.model is None:
        from ssol.model.backtesting import backtest

        result = backtest(arguments.data, test=arguments.test, **options.fitting_keywords(arguments) | keywords)
    elif arguments.test is not None:
        raise SettingError("A fitted model is tested on all the rows that it never saw; leave out --test, or --model.")
    else:
        model = options.open_model(arguments.model, arguments.device)
        options.check_same_horizon(model, arguments.horizon)
        result = model.backtest(arguments.data, **options.bounds_keyword(arguments), **keywords)
    if arguments.json:
        result.write_json(arguments.json)
    if arguments.report:
        from ssol.report.html.page import write_report

        write_report(result, arguments.report)
        logging.getLogger("ssol").info("Wrote %s; open it in a browser.", arguments.report)
    try:
        if arguments.forecasts:
            write_table(result.forecasts, arguments.forecasts)
    finally:
        print(result)  # a table too long for a worksheet must not cost the verdict
