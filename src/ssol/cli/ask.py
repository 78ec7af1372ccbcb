"""`ssol ask`: totals, peaks and chances, from whole paths."""

import argparse
import math
import sys
from typing import TYPE_CHECKING, Any

from ssol.cli import options, outputs
from ssol.cli.reading import add_reading_arguments, reading_keywords
from ssol.cli.training import draw_forecast
from ssol.errors import SettingError

if TYPE_CHECKING:
    import pandas as pd

    from ssol.results.result import Result

_USAGE = "DATA (--horizon H | --model MODEL) QUESTION..."
_NOTES = """The same --model, --seed and --samples give the paths of `ssol forecast`.
With a model for imputation, the questions are about the table itself, gaps filled.

examples:
  ssol ask my.csv --horizon 7d --channels load --total --peak --per day
  ssol ask my.csv --model model --channels temperature --below 0 --end +1d
  ssol ask my.csv --model model --path-band --out band.csv"""
_SPREADS = {"total": "sum", "peak": "highest value", "lowest": "lowest value"}


def register(commands: Any) -> None:
    parser = options.add_command(
        commands, "ask", "ask about totals, peaks and the chance of passing a level", _NOTES, _USAGE
    )
    options.add_data_argument(parser)
    options.add_model_argument(parser)
    options.add_future_argument(parser)
    parser.add_argument("--out", metavar="FILE", help="write the answers (default: standard output, as CSV if piped)")
    add = parser.add_argument_group("questions", "Give one or more.").add_argument
    for name, figure in _SPREADS.items():
        add(f"--{name}", action="store_true", help=f"the mean and quantiles of the period's {figure}")
    for side in ("above", "below"):
        text = f"the chance of going {side} X at any time in the period"
        add(f"--{side}", type=float, action="append", default=[], metavar="X", help=text)
    text = "instead, a band that holds the entire path with this chance (default: 0.9)"
    add("--path-band", type=float, nargs="?", const=0.9, metavar="LEVEL", help=text)
    add("--jointly", action="store_true", help="make that band hold all the channels at once")
    group = parser.add_argument_group("about what", "By default each item and channel, over all the steps.")
    outputs.add_sum_argument(group)
    add = group.add_argument
    add("--start", metavar="TIME", help="2024-03-01, '2024-03-01 18:00', or a lead such as +1d or +24")
    add("--end", metavar="TIME", help="likewise, and included: a date stands for all of its day")
    add("--per", metavar="PART", help="answer for each step, day, week, month, quarter or year, or each 6h")
    add("--channels", metavar="NAMES", help="the channels to ask about")
    add("--across", choices=("sum", "mean", "max", "min"), help="first combine those channels at each time")
    options.add_fitting_arguments(parser)
    options.add_sampling_arguments(parser)
    add_reading_arguments(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ssol.tables import TABLE_SUFFIXES, write_table

    _check_questions(arguments)
    options.check_flags(arguments)
    options.check_outputs(arguments, {"out": TABLE_SUFFIXES})
    model = None if arguments.model is None else options.open_model(arguments.model, arguments.device)
    result: Result
    if model is not None and model.task == "impute" and arguments.horizon is None and arguments.future is None:
        keywords = options.sampling_keywords(arguments) | options.bounds_keyword(arguments)
        result = model.impute(arguments.data, **keywords, **reading_keywords(arguments))
        result = outputs.summed(arguments, result)
    else:
        result = draw_forecast(arguments, model, lambda shaped: model or shaped.total(**_scope(arguments)))
    answers = _answers(arguments, result)
    if arguments.out is None and sys.stdout.isatty():
        print(_for_reading(answers))
    else:
        write_table(answers, arguments.out)


def _check_questions(arguments: argparse.Namespace) -> None:
    from ssol.results.envelope import check_band

    thresholds = [*arguments.above, *arguments.below]
    asked = bool(thresholds) or any(getattr(arguments, name) for name in _SPREADS)
    if not all(map(math.isfinite, thresholds)):
        raise SettingError("A threshold is not finite; give --above and --below an ordinary number.")
    if arguments.path_band is not None:
        check_band(arguments.path_band, arguments.samples)
        if asked or arguments.per is not None:
            raise SettingError("--path-band makes a table of its own; ask it without --per and the other questions.")
    elif not asked:
        raise SettingError("There is no question; give --total, --peak, --lowest, --above, --below or --path-band.")
    elif arguments.jointly:
        raise SettingError("--jointly belongs to --path-band; to ask about several channels at once, use --across.")


def _scope(arguments: argparse.Namespace) -> dict[str, Any]:
    names = ("start", "end", "per", "channels", "across")
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _answers(arguments: argparse.Namespace, result: "Result") -> "pd.DataFrame":
    import pandas as pd

    scope = _scope(arguments)
    if arguments.path_band is not None:
        return result.path_band(arguments.path_band, jointly=arguments.jointly, **scope)
    answers = {name: getattr(result, name)(**scope) for name in _SPREADS if getattr(arguments, name)}
    for side in ("above", "below"):
        answers |= {f"{side} {x:.15g}": result.chance(**{side: x}, **scope) for x in getattr(arguments, side)}
    return pd.concat(answers, names=["question"]).reset_index("question")


def _for_reading(answers: "pd.DataFrame") -> str:
    from ssol.messages import printable

    names = {name: answers[name].map(printable) for name in answers.select_dtypes("str")}
    return answers.assign(**names).to_string(index=False, na_rep="", float_format="{:.6g}".format)
