"""Files with a series on each line: the Monash archive's .tsf, and GluonTS's JSON lines."""

import io
import json
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ssol import limits
from ssol.errors import DataError
from ssol.messages import Notes, listed, quoted
from ssol.panel.grid import Grid
from ssol.panel.items import ID_COLUMN, TIME_COLUMN

TSF = re.compile(rb"(?is)(?<![^\r\n])@attribute\s.*[\r\n]@data\s")
JSON_LINES = re.compile(rb'(?:\xef\xbb\xbf)?\s*\[?\s*\{(?:.*?[,\s])?"target"\s*:\s*\[', re.S)
_TSF_STEPS = {"half_hourly": "30min", "minutely": "min", "secondly": "s"}


@dataclass(frozen=True, eq=False)
class _Line:
    name: str
    start: pd.Timestamp | None
    values: np.ndarray  # [time, channel]


def read_tsf(text: str, name: str, freq: str | None) -> pd.DataFrame:
    """`freq` is the step, where the file names none."""
    head, body = re.split(r"(?im)^@data\s", io.StringIO(text, newline=None).read(), maxsplit=1)
    kinds = [kind.lower() for kind in re.findall(r"(?im)^@attribute\s+\S+\s+(\w+)", head)]
    if step := re.search(r"(?im)^@frequency\s+(\S+)", head):
        freq = _TSF_STEPS.get(step[1].lower(), step[1].replace("_", " "))
    series: list[_Line] = []
    for number, line in enumerate(body.splitlines(), len((head + "@data\n").splitlines()) + 1):
        if not line.strip() or line.startswith("#"):
            continue
        try:
            *attributes, values = line.strip().split(":")
            own = list(zip(kinds, attributes, strict=True))
            label = "/".join(cell for kind, cell in own if kind == "string") or str(len(series) + 1)
            starts = [_start(re.sub(r" (\d+)-(\d+)-", r" \1:\2:", cell)) for kind, cell in own if kind == "date"]
            numbers = np.array(values.replace("?", "nan").split(","), np.float64)
        except ValueError as error:
            raise DataError(
                f"Line {number:,} of {name} is no series as its header has them ({quoted(error)})."
            ) from None
        series.append(_Line(label, starts[0] if starts else None, numbers[:, None]))
    return _long_table(series, name, freq)


def read_json_lines(text: str, name: str, freq: str | None, notes: Notes) -> pd.DataFrame:
    series, unused = list[_Line](), dict[str, None]()
    try:
        lines = (line for line in io.StringIO(text, newline=None) if line.strip())
        for entry in json.loads(text) if text.lstrip().startswith("[") else map(json.loads, lines):
            values = np.atleast_2d(np.array(entry["target"], np.float64)).T
            start = _start(str(entry["start"])) if "start" in entry else None
            series.append(_Line(str(entry.get(ID_COLUMN, len(series) + 1)), start, values))
            unused |= dict.fromkeys(key for key in entry if key not in ("start", "target", ID_COLUMN))
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise DataError(
            f'Cannot read series {len(series) + 1:,} of {name} ({quoted(error)}); give each a "start" and a "target".'
        ) from None
    if unused:
        notes.say(f"Left out as not the target: {listed(unused)}.")
    return _long_table(series, name, freq)


def _start(text: str) -> pd.Timestamp:
    """Both formats put the year first. pandas would read 02/01/2024 month first, without a word."""
    if not re.match(r"\s*\d{4}", text):
        raise ValueError(f"the start {text} must begin with its year")
    return pd.Timestamp(text)


def _long_table(series: list[_Line], name: str, freq: str | None) -> pd.DataFrame:
    if not series:
        raise DataError(f"{name} holds no series; give a file with one on each line.")
    if len({(one.start is None, one.start and one.start.tz, one.values.shape[1:]) for one in series}) > 1:
        raise DataError(f"The series of {name} differ in their channels, or in how they give their start; mend that.")
    names = pd.Index([one.name for one in series])
    if names.has_duplicates:
        raise DataError(f"{name} has two series named {quoted(names[names.duplicated()][0])}; name them apart.")
    lengths, width = [len(one.values) for one in series], series[0].values.shape[1]
    limits.check_cells(sum(lengths), width)
    columns = ["value"] if width == 1 else [f"value_{at + 1}" for at in range(width)]
    frame = pd.DataFrame(np.concatenate([one.values for one in series]), columns=columns)
    if series[0].start is not None:
        if freq is None:
            raise DataError(f"{name} says when each series starts but not its step; give --freq, such as h or D.")
        first, *rest = (Grid(freq).shifted(one.start, np.arange(len(one.values))) for one in series)
        frame.insert(0, TIME_COLUMN, first.append(rest))
    frame.insert(0, ID_COLUMN, pd.Categorical.from_codes(np.arange(len(names)).repeat(lengths), names))
    return frame
