"""The flags that say how a table is read, shared by every command."""

import argparse
from typing import Any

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
    "date_order": ("ORDER", "dmy, mdy or ymd, where dates such as 01/02/03 leave it open"),
    "time_format": ("FORMAT", "a strptime format, for times in a form that is not recognised"),
    "decimal": ("MARK", "'.' or ',', where numbers such as 1,234 leave it open"),
    "separator": ("MARK", "the character between cells, 'tab' or 'space'"),
    "encoding": ("NAME", "the text encoding, such as cp1251 or shift_jis"),
    "header": ("ROW", "the row that holds the column names, counted from 1; 0 if there is none"),
    "sheet": ("NAME", "the worksheet's name, or its number from 1"),
}


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the table", "Needed only where the file does not speak for itself.")
    for name, (metavar, text) in _FLAGS.items():
        group.add_argument(f"--{name.replace('_', '-')}", metavar=metavar, help=text)


def reading_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """The reading flags that were given, as keywords for `ReadOptions`."""
    return {name: getattr(arguments, name) for name in _FLAGS if getattr(arguments, name, None) is not None}
