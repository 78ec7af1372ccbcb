"""Every command and its flags. Nothing heavy is imported here, so `--help` is instant."""

import argparse
import re
from functools import partial
from typing import Any, NoReturn

import ssol
from ssol.config import RECIPES, TASKS

SPREADS = {"total": "sum", "peak": "highest value", "lowest": "lowest value"}
_LISTS = {"time", "id", "columns", "missing", "known", "static"}
_LISTS |= {"season", "quantiles", "channels", "plot_channels", "plot_items"}
_FORMATS = "The format of a table follows its suffix: .csv, .tsv, .csv.gz, .parquet or .xlsx."
_FLAGS = {
    "time": ("COLUMNS", "the time column, or those that hold its parts; 'none' numbers the rows"),
    "timezone": ("ZONE", "the zone of local times, and of the output, such as Europe/Berlin"),
    "id": ("COLUMNS", "what tells items apart, as in store,product; 'none' if all rows are one series"),
    "columns": ("COLUMNS", "what to forecast; the other numeric columns still inform it"),
    "freq": ("STEP", "put the rows onto this step: 15min, h, D, B, W, MS, ..."),
    "aggregate": ("HOW", "sum, mean or last: what to make of rows that share a time or a --freq step"),
    "absent": ("MEANING", "zero or missing: what a row that is not there means"),
    "time_runs": ("WAY", "across, if the names of the columns are times; down, if they are channels"),
    "missing": ("VALUES", "values that stand for a gap, as in --missing=-200,-9999; none keeps every number"),
    "known": ("COLUMNS", "columns whose future values are known, such as prices or holidays"),
    "static": ("COLUMNS", "attributes of an item, such as its brand or size, which never change"),
    "out_of_stock": ("COLUMN", "true where an item was sold out, so that its sales are not its demand"),
    "date_order": ("ORDER", "dmy, mdy or ymd, where dates such as 01/02/03 leave it open"),
    "time_format": ("FORMAT", "a strptime format, for times in a form that is not recognised"),
    "decimal": ("MARK", "'.' or ',', where numbers such as 1,234 leave it open"),
    "separator": ("MARK", "the character between cells, 'tab' or 'space'"),
    "encoding": ("NAME", "the text encoding, such as cp1251 or shift_jis"),
    "header": ("ROW", "the row that holds the column names, counted from 1; 0 if there is none"),
    "sheet": ("NAME", "the worksheet's name, or its number from 1"),
}


class _StoreOnce(argparse.Action):
    """argparse's own keeps only the last of a repeated flag. Lists are joined, and two values for one are refused."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        if self.dest in namespace.given and (earlier := getattr(namespace, self.dest)) != value:
            if self.dest not in _LISTS:
                parser.error(f"{flag} takes one value, and was given twice")
            value = f"{earlier},{value}"
        namespace.given |= {self.dest} if flag else set()
        setattr(namespace, self.dest, value)


class _ShowVersion(argparse.Action):
    """argparse's own would have every command pay for looking the version up."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(f"ssol {ssol.__version__}")
        parser.exit()


class _Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **keywords)
        # As from Python 3.14: `-5:5` and `-200,-9999` are values, not flags.
        self._negative_number_matcher = re.compile(r"-\.?\d")
        self.register("action", None, _StoreOnce)
        self.set_defaults(given=frozenset())

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"ssol: {message[0].upper()}{message[1:]}; see `{self.prog} --help`.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="ssol",
        description="Probabilistic forecasts and gap filling for tables of time series.",
        epilog="Start with `ssol demo`, or `ssol forecast my.csv --horizon 2d --plot f.png`.",
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    on_tables = _demo, _inspect, _fit, _forecast, _paths, _ask, _order, _impute, _backtest, _anomalies
    for add in (*on_tables, _retrain, _schedule, _rollback):
        add(partial(_add_command, commands, add.__name__.lstrip("_")))
    return parser


def _add_command(commands: Any, name: str, summary: str, notes: str = "", usage: str = "") -> argparse.ArgumentParser:
    """`notes` end the command's help, with their lines as they are. `usage` stands for the list of all flags."""
    description, line = f"{summary[0].upper()}{summary[1:]}.", f"%(prog)s {usage} [options]" if usage else None
    parser = commands.add_parser(name, help=summary, description=description, epilog=notes, usage=line)
    parser.set_defaults(command=name)
    return parser


def _add_inputs(parser: argparse.ArgumentParser, *, model: bool = True, future: bool = False) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="a CSV, TSV, gzip, Parquet or xlsx file, or - for standard input")
    if model:
        add("--model", help="a folder that `ssol fit` wrote, or models:/NAME@champion (default: fit one)")
    if future:
        add("--future", metavar="FILE", help="the --known columns over the horizon, unless DATA ends in them")


def _add_scenarios(parser: argparse.ArgumentParser) -> None:
    text = "in place of --future; repeat it to compare futures from the same noise, and each later one with the first"
    parser.add_argument("--scenario", action="append", metavar="NAME=FILE", help=text)


def _add_effort(group: Any) -> None:
    text = "scales the training; 0 only finds the structure, and 2 adds the table's own network (default: 1)"
    group.add_argument("--effort", type=float, metavar="FACTOR", help=text)


def _add_quiet(group: Any) -> None:
    group.add_argument("--quiet", action="store_true", help="print only warnings on standard error")


def _add_running(parser: argparse.ArgumentParser, *, samples: bool, quantiles: bool) -> None:
    group = parser.add_argument_group("sampling" if samples else "running")
    add = group.add_argument
    if samples:
        add("--samples", type=int, default=100, metavar="N", help="paths to draw (default: 100)")
    if samples and quantiles:
        add("--quantiles", default="0.05,0.5,0.95", metavar="LEVELS", help="(default: %(default)s)")
    add("--seed", type=int, default=0, help="on a CPU, one seed gives one result (default: 0)")
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N (default: auto)")
    _add_quiet(group)


def _add_modelling(
    parser: Any,
    *,
    horizon: bool = True,
    until: bool = False,
    samples: bool = True,
    quantiles: bool = True,
    member: bool = False,
) -> None:
    """What every command that may fit a model ends with: the flags for fitting, sampling and reading."""
    if horizon:
        parser.add_argument("--horizon", metavar="H", help="how far to forecast: steps (192) or a duration (8d, 6h)")
        text = "steps or a duration left out before the horizon: from a last row at 09:00, 14h starts at midnight"
        parser.add_argument("--gap", metavar="G", help=text)
    if until:
        text = "in place of a horizon: up to the end of this time, day or month, such as 2024-12"
        parser.add_argument("--until", metavar="TIME", help=text)
    group = parser.add_argument_group("fitting")
    add = group.add_argument
    add("--lookback", metavar="L", help="rows that the model reads at once, as steps or a duration (default: chosen)")
    add("--validation", metavar="ROWS", help="rows at the end kept for early stopping and calibration (default: 15%%)")
    text = "for research: 'paper' is the method as printed, and 'scored' adds a proper score to it"
    add("--recipe", choices=RECIPES, help=text)
    _add_effort(group)
    add("--season", metavar="CYCLES", help="one or two cycles, such as 7,364 or 1d,1w, or none (default: chosen)")
    if horizon or member:
        add("--member", metavar="NAME", help="chronos-2, or a folder of its weights, joins the blend")
    add("--holidays", metavar="PLACE", help="learn from the public holidays of a country or a part of it: US, DE-BY")
    text = "limits on the values: 0:100, 0:, none, or NAME=0:100 for each channel; an end may name a column"
    add("--bounds", action="append", metavar="RANGE", help=f"{text} (default: by the kind of quantity)")
    _add_running(parser, samples=samples, quantiles=quantiles)
    add_reading_arguments(parser)


def _add_totals(add: Any) -> None:
    text = "totals over items: 'all' for one, or id columns for one for each of their values; repeat it for more levels"
    add("--sum-by", action="append", metavar="all|COLUMN", help=text)
    add("--partial", action="store_true", help="sum although some items have no forecast, or end a little early")
    add("--independent", action="store_true", help="sum although the model draws each item by itself")


def _add_plot(add: Any, what: str, usual: str) -> None:
    add("--plot", metavar="FILE", help=f"draw {what}")
    add("--plot-channels", metavar="NAMES", help=f"the channels in the picture (default: {usual})")
    add("--plot-items", metavar="IDS", help=f"the items in the picture (default: {usual})")


def _add_paths_and_plot(add: Any) -> None:
    add("--paths", metavar="FILE", help="write every path as a long table")
    _add_plot(add, "a picture (.png, .svg) or a page that zooms (.html)", "the first few")


def _add_feed(parser: argparse.ArgumentParser, retries: int) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", nargs="?", help="the table that keeps growing (default: the feeds in --params)")
    add("--name", help="the feed's name in MLflow's registry; without DATA, the one feed of --params to run")
    add("--params", metavar="FILE", default="params.yaml", help="lists feeds under `feeds` (default: %(default)s)")
    add("--out", metavar="FILE", help="where the champion's forecast goes (default: forecasts/NAME.csv)")
    add("--future", metavar="FILE", help="the known columns over the horizon, unless the table's last rows hold them")
    add("--min-unseen", metavar="ROWS", help="new rows that a contest needs, as steps or a duration (10 horizons)")
    add("--hold-for", metavar="ROWS", help="new rows after which a held change is accepted (3 days, at least 3 rows)")
    add("--quantiles", metavar="LEVELS", help="of the forecast (default: 0.05,0.5,0.95)")
    add("--dask", metavar="ADDRESS", help="train on the workers of this Dask scheduler")
    add("--retries", type=int, default=retries, metavar="N", help="further tries after a fault (default: %(default)s)")
    add("--retry-delay", type=float, default=60, metavar="SECONDS", help="between tries (default: %(default)s)")
    _add_modelling(parser, quantiles=False)
    # Only a flag that was given may replace a setting in --params.
    parser.set_defaults(samples=None, seed=None, device=None)


def _demo(command: Any) -> None:
    parser = command("forecast and backtest a year of weather, with nothing to download")
    parser.add_argument("--out", metavar="FOLDER", default="ssol-demo", help="where to write (default: %(default)s)")
    _add_effort(parser)
    _add_running(parser, samples=True, quantiles=False)


def _inspect(command: Any) -> None:
    parser = command("show what is read from a table and what is repaired")
    _add_inputs(parser, model=False)
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    parser.add_argument("--out", metavar="FILE", help="write the cleaned table (.csv .tsv .csv.gz .parquet .xlsx)")
    parser.add_argument("--quiet", action="store_true", help="print only warnings, unless --json is given")
    add_reading_arguments(parser)


def _fit(command: Any) -> None:
    notes = """examples:
  ssol fit my.csv --horizon 2d --out model
  ssol fit data.csv --task impute --out filler
  ssol fit my.csv --from model --out model      go on from a model, on newer rows"""
    usage = "DATA --out MODEL (--horizon H | --task impute | --from MODEL)"
    parser = command("train a model on a table and save it", notes, usage)
    _add_inputs(parser, model=False)
    add = parser.add_argument
    add("--out", metavar="MODEL", required=True, help="the folder to write; an earlier model there is replaced")
    add("--task", choices=TASKS, help="(default: forecast)")
    add("--from", dest="start_from", metavar="MODEL", help="go on from this model, in a fraction of the time")
    add("--checkpoints", metavar="FOLDER", help="keep the progress here, so that the same command resumes after a kill")
    _add_modelling(parser, until=True, samples=False)


def _forecast(command: Any) -> None:
    notes = f"""{_FORMATS}

examples:
  ssol forecast my.csv --horizon 2d --plot f.png
  ssol forecast my.csv --model model --out forecast.csv --paths paths.parquet
  ssol forecast sites.csv --id site --known price --future future.csv --horizon 24
  ssol forecast load.csv --gap 14h --horizon 1d --known temperature --future tomorrow.csv
  ssol forecast sales.csv --id store,product --horizon 28d --sum-by store
  ssol forecast sales/ --model model --dask tcp://127.0.0.1:8786 --out forecast.parquet

A folder of Parquet files is forecast a part of its items at a time, with a saved model."""
    usage = "DATA (--horizon H | --model MODEL) [--out FILE] [--plot FILE]"
    parser = command("forecast what follows a table's last row", notes, usage)
    _add_inputs(parser, future=True)
    _add_scenarios(parser)
    parser.add_argument("--dask", metavar="ADDRESS", help="forecast Parquet in parts, on this scheduler's workers")
    add = parser.add_argument_group("outputs").add_argument
    add("--out", metavar="FILE", help="write the mean and quantiles (default: CSV on standard output)")
    add("--explain", metavar="FILE", help="write the median's parts, as a table or a .png or .svg")
    _add_totals(add)
    _add_paths_and_plot(add)
    _add_modelling(parser, until=True)


def _paths(command: Any) -> None:
    notes = """QUANTILES has the columns of `ssol forecast`, or those of Chronos, AutoGluon or Nixtla's libraries.

examples:
  ssol paths chronos.csv --history sales.csv --paths paths.parquet --plot f.png
  ssol paths nixtla.csv --history sales.csv --forecaster AutoETS --sum-by all"""
    parser = command("give joint paths to another tool's quantiles", notes, "QUANTILES --history DATA [--paths FILE]")
    add = parser.add_argument
    add("data", metavar="QUANTILES", help="a table with a row for each item and time, and a column for each level")
    add("--history", metavar="DATA", required=True, help="the table that they were forecast from")
    add("--forecaster", metavar="NAME", help="the one to take, where a table of Nixtla's holds several")
    add("--bounds", action="append", metavar="RANGE", help="limits on the values, which hold over the quantiles too")
    _add_effort(parser)
    add = parser.add_argument_group("outputs").add_argument
    add("--out", metavar="FILE", help="write the mean and quantiles (default: CSV on standard output)")
    _add_totals(add)
    _add_paths_and_plot(add)
    add("--quantiles", metavar="LEVELS", help="(default: the given ones)")
    _add_running(parser, samples=True, quantiles=False)
    parser.set_defaults(explain=None)
    add_reading_arguments(parser)


def _ask(command: Any) -> None:
    notes = """The same --model, --seed and --samples give the paths of `ssol forecast`.
With a model for imputation, the questions are about the table itself, gaps filled.

examples:
  ssol ask my.csv --horizon 7d --channels load --total --peak --per day
  ssol ask my.csv --model model --channels temperature --below 0 --end +1d
  ssol ask sales.csv --until 2024-12 --start 2024-01 --total-above 1200000
  ssol ask my.csv --model model --path-band --out band.csv"""
    usage = "DATA (--horizon H | --model MODEL) QUESTION..."
    parser = command("ask about totals, peaks and the chance of passing a level", notes, usage)
    _add_inputs(parser, future=True)
    _add_scenarios(parser)
    parser.add_argument("--out", metavar="FILE", help="write the answers (default: standard output, as CSV if piped)")
    add = parser.add_argument_group("questions", "Give one or more.").add_argument
    for name, figure in SPREADS.items():
        add(f"--{name}", action="store_true", help=f"the mean and quantiles of the period's {figure}")
    for side in ("above", "below"):
        text = f"the chance that any one step of the period goes {side} X"
        add(f"--{side}", type=float, action="append", default=[], metavar="X", help=text)
        text = f"the period's sum, and the chance that it ends {side} X"
        add(f"--total-{side}", type=float, action="append", default=[], metavar="X", help=text)
    text = "instead, a band that holds the entire path with this chance (default: 0.9)"
    add("--path-band", type=float, nargs="?", const=0.9, metavar="LEVEL", help=text)
    add("--jointly", action="store_true", help="make that band hold all the channels at once")
    add = parser.add_argument_group("about what", "By default each item and channel, over all the steps.").add_argument
    _add_totals(add)
    add(
        "--start",
        metavar="TIME",
        help="2024-03-01, '2024-03-01 18:00', or a lead such as +1d; a total takes in past rows",
    )
    add("--end", metavar="TIME", help="likewise, and included: a date stands for all of its day")
    add("--per", metavar="PART", help="answer for each step, day, week, month, quarter or year, or each 6h")
    add("--channels", metavar="NAMES", help="the channels to ask about")
    add("--across", choices=("sum", "mean", "max", "min"), help="first combine those channels at each time")
    _add_modelling(parser, until=True)


def _order(command: Any) -> None:
    notes = """examples:
  ssol order sales.csv --id store,product --lead-time 7d --on-hand stock.csv
  ssol order sales.csv --model model --service 0.99 --lead-time 3 --sum-by product --out order.csv"""
    parser = command("say how much to order, so that the stock lasts", notes, "DATA --lead-time L [--model MODEL]")
    _add_inputs(parser, future=True)
    parser.add_argument("--out", metavar="FILE", help="write the order (default: standard output, as CSV if piped)")
    add = parser.add_argument_group("the order").add_argument
    text = "how long the stock has to last, until the delivery after this one: steps (7) or a duration (2w)"
    add("--lead-time", metavar="L", required=True, help=text)
    add("--service", type=float, default=0.95, metavar="CHANCE", help="that it lasts (default: %(default)s)")
    text = "in stock or on order: one number, or a table with the id columns and on_hand (default: 0)"
    add("--on-hand", default="0", metavar="N|FILE", help=text)
    add("--channels", metavar="NAMES", help="the channels to order")
    _add_totals(add)
    _add_modelling(parser, horizon=False, samples=False, member=True)


def _impute(command: Any) -> None:
    notes = f"""{_FORMATS}

examples:
  ssol impute data.csv --out filled.csv --bands bands.csv --plot gaps.png
  ssol impute data.csv --model filler --out filled.csv --filled-cells cells.csv"""
    usage = "DATA [--model MODEL] --out FILE [--bands FILE] [--plot FILE]"
    parser = command("fill the gaps in a table, with bands", notes, usage)
    _add_inputs(parser)
    add = parser.add_argument_group("outputs").add_argument
    add("--out", metavar="FILE", required=True, help="write the table with the median in each gap")
    add("--bands", metavar="FILE", help="write the mean and quantiles of every cell")
    add("--filled-cells", metavar="FILE", help="write the same for just the cells that were filled")
    _add_paths_and_plot(add)
    _add_modelling(parser, horizon=False)


def _backtest(command: Any) -> None:
    notes = """examples:
  ssol backtest sales.csv --horizon 14d --report report.html
  ssol backtest load.csv --issued-at 09:00 --gap 14h --horizon 1d
  ssol backtest newer.csv --model sales-model --json scores.json
  ssol backtest sales.csv --horizon 3mo --rival ours.csv --forecasts tested.csv

The exit status is 0 whatever the verdict; scripts can read verdict.outcome from --json."""
    summary = "forecast from many past origins, and say whether ssol beats the baselines, or your own forecasts"
    parser = command(summary, notes)
    _add_inputs(parser)
    add = parser.add_argument
    add("--report", metavar="FILE", help="write the verdict and its charts as one offline page (.html)")
    add("--json", metavar="FILE", help="write every score, by channel, item and lead time too")
    add("--forecasts", metavar="FILE", help="write every forecast tested, beside what happened")
    text = "your own forecasts, to be scored too: a table shaped like DATA, or like --forecasts"
    add("--rival", metavar="FILE", help=text)
    add("--sum-by", metavar="all|COLUMN", help="score totals over items: of all, or for each value of id columns")
    add("--test", metavar="ROWS", help="rows at the end to keep back from fitting (default: 20 to 50%%)")
    add("--issued-at", metavar="HH:MM", help="forecast once a day, with this as the time of the last row seen")
    add("--origins", type=int, metavar="N", help="the most origins for each item (default: 100 or more)")
    _add_modelling(parser)


def _anomalies(command: Any) -> None:
    notes = f"""{_FORMATS}

examples:
  ssol anomalies my.csv --out odd.csv --plot odd.png
  ssol anomalies sites.csv --id site --rate 0.0001
  ssol anomalies this-month.csv --model model"""
    usage = "DATA [--model MODEL] [--out FILE] [--plot FILE]"
    parser = command("flag the values that were not to be expected", notes, usage)
    _add_inputs(parser)
    text = "the share of sound values that are flagged (default: %(default)s)"
    parser.add_argument("--rate", type=float, default=0.001, help=text)
    add = parser.add_argument_group("outputs").add_argument
    add("--out", metavar="FILE", help="write a row for each odd value (default: CSV on standard output)")
    _add_plot(add, "them in their series (.png, .svg)", "the oddest")
    _add_modelling(parser, horizon=False, samples=False)


def _retrain(command: Any) -> None:
    notes = """examples:
  ssol retrain load.csv --horizon 24 --name load     the model `load` in MLflow, and forecasts/load.csv
  ssol retrain                                       every feed in params.yaml
  ssol retrain --dask tcp://127.0.0.1:8786           the same, trained on a cluster

Runs and models go to mlflow.db and mlruns/ in this folder, or to MLFLOW_TRACKING_URI."""
    parser = command("train a challenger on a growing table, and promote it if it beats the champion", notes)
    text = "train a new champion with no contest, after a meant change of columns, step, horizon or length"
    parser.add_argument("--replace", action="store_true", help=text)
    parser.add_argument("--accept", action="store_true", help="let through a real change that the gate would hold")
    _add_feed(parser, retries=0)


def _schedule(command: Any) -> None:
    notes = """examples:
  ssol schedule load.csv --horizon 24 --name load --cron "0 3 * * *"
  ssol schedule --cron "0 3 * * *" --cron-timezone Europe/Berlin     every feed in params.yaml
  ssol schedule --cron "0 1 * * 6" --repro                           `dvc repro`, on Saturdays

It starts a Prefect server on loopback, unless PREFECT_API_URL names one, and runs until Ctrl-C."""
    parser = command("retrain on a schedule, until stopped", notes)
    add = parser.add_argument_group("the schedule").add_argument
    add("--cron", metavar="WHEN", help='minute, hour, day, month and weekday: "0 3 * * *" is daily at 03:00')
    add("--cron-timezone", metavar="ZONE", help="the zone of --cron (default: --timezone, else this machine's)")
    add("--repro", nargs="*", metavar="STAGE", help="run `dvc repro` instead of retraining, on these stages or all")
    add("--port", type=int, help="for the Prefect server that is started (default: 4200, or any if that is taken)")
    _add_feed(parser, retries=2)


def _rollback(command: Any) -> None:
    summary = "make a feed's previous champion the champion again, and write its forecast"
    parser = command(summary, "Each rollback goes one champion further back.")
    parser.add_argument("name", metavar="NAME", help="the feed's name, as given to `ssol retrain`")
    parser.add_argument("--to", type=int, metavar="VERSION", help="this registered version instead, earlier or later")
    _add_quiet(parser)


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the table", "Needed only where the file does not speak for itself.")
    for name, (metavar, text) in _FLAGS.items():
        group.add_argument(f"--{name.replace('_', '-')}", metavar=metavar, help=text)


def reading_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """The reading flags that were given, as keywords for `ReadOptions`."""
    return {name: getattr(arguments, name) for name in _FLAGS if getattr(arguments, name, None) is not None}
