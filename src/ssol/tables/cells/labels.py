"""Names that are times, or parts of one: 1/25/21, 1980, Jan, 00:30, H7."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ssol.tables.cells import dates

_YEAR = re.compile(r"(\D*)(1[5-9]\d\d|2[01]\d\d)(?:\.0| ?\[YR\d{4}\])?(\D*)")
_SEASON = re.compile(r"(\d{4})[-/–](?:\d\d)?(\d\d)")
_COUNTED = re.compile(r"[34]\d{4}|(?:19|20)\d\d[01]\d(?:[0-3]\d)?")  # a spreadsheet's day number, 202401, 20240131
_CLOCK = re.compile(r"\D*?(\d\d?[:h]\d\d(?::\d\d)?(?: ?[AaPp][Mm])?|\d\d? ?[AaPp][Mm])(?:[^\d:].*)?")
_BARE_CLOCK = re.compile(r"([01]?\d|2[0-4])\.?([0-5]\d)")
_PREFIX = re.compile(r"^\D+(?=\d{4}\D\d\d\D\d\d$)|^X(?=\d)")  # cases_2021-01-25; R puts an X before a first digit
_NUMBERED = re.compile(r"(\D*)(\d{1,4})(?:\.0)?(\D*)")
_END_OF_DAY = re.compile(r"1 day, 0:00:00|1900-01-01( 00:00:00)?")  # 24:00 in a workbook
_WEEKDAYS = {name: number for number, day in enumerate(dates.WEEKDAYS) for name in (day, day[:3])}
_ROMAN = ["i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii"]
_FEWEST = 3


@dataclass(frozen=True)
class TimeLabels:
    """`kind` is date, year, month, weekday, clock or number."""

    kind: str
    word: str  # what stands beside each year or number, as the H of H7
    places: list[int]
    values: list  # a date's text, a clock's microseconds, or else a number


def time_labels(names: Sequence[str]) -> TimeLabels | None:
    """The names that form a run of times, if those in the middle do."""
    if labels := _twelve_months(names) or _bare_clocks(names):
        return labels
    probes = (_read(names[len(names) * eighths // 8]) for eighths in (4, 5, 6, 3) if names)
    form = next((probe[:2] for probe in probes if probe), None)
    if form is None:
        return None
    seasons = [_SEASON.fullmatch(name.strip()) for name in names] if form[0] == "date" else []
    spans = [(int(found[2]) - int(found[1])) % 100 for found in seasons if found]
    if len(spans) >= _FEWEST and set(spans) == {1}:  # 2019/20
        return time_labels([found[1] if found else "" for found in seasons])
    read = [
        ("clock", "", dates.DAY) if form[0] == "clock" and _END_OF_DAY.fullmatch(name) else _read(name)
        for name in names
    ]
    found = {at: label[2] for at, label in enumerate(read) if label and label[:2] == form}
    labels = TimeLabels(*form, list(found), list(found.values()))
    return labels if len(found) >= _FEWEST and _is_run(labels) else None


def _twelve_months(names: Sequence[str]) -> TimeLabels | None:
    """Twelve words of which most, and both ends, begin as the months do. Their order places the rest."""
    if not 12 <= len(names) <= 50:
        return None
    texts = [name.strip().lower().rstrip(".") for name in names]
    months = [
        _ROMAN.index(text) + 1 if text in _ROMAN else dates.MONTHS.get(text) or dates.MONTHS.get(text[:3])
        for text in texts
    ]
    for start in range(len(names) - 11):
        own = months[start : start + 12]
        agree = [month == number for number, month in enumerate(own, 1) if month]
        if len(agree) > 6 and all(agree) and own[0] and own[-1] and all(map(str.isalpha, texts[start : start + 12])):
            return TimeLabels("month", "", list(range(start, start + 12)), list(range(1, 13)))
    return None


def _bare_clocks(names: Sequence[str]) -> TimeLabels | None:
    """0030 and 00.30 are times of day only where they divide a whole day evenly."""
    if not 24 <= len(names) <= 1500:
        return None
    found = {at: match for at, name in enumerate(names) if (match := _BARE_CLOCK.fullmatch(name.strip().zfill(3)))}
    clocks = [int(match[1]) * dates.HOUR + int(match[2]) * dates.MINUTE for match in found.values()]
    whole_day = len(clocks) >= 24 and (np.diff(clocks) % dates.DAY * len(clocks) == dates.DAY).all()
    return TimeLabels("clock", "", list(found), clocks) if whole_day else None


def _read(name: str) -> tuple[str, str, int | str] | None:
    name = name.strip()
    word = name.lower().rstrip(".")
    if word in dates.MONTHS:
        return "month", "", dates.MONTHS[word]
    if word in _WEEKDAYS:
        return "weekday", "", _WEEKDAYS[word]
    date = _PREFIX.sub("", name)
    if _COUNTED.fullmatch(date):
        return "date", "counted", date
    numbered = _NUMBERED.fullmatch(name)
    if (not numbered or len(name) > 5) and dates.looks_like_date(date):
        return "date", "", date
    if (clock := _CLOCK.fullmatch(name)) and (micros := dates.read_clock(clock[1])) is not None:
        return "clock", "", micros
    for kind, found in (("year", _YEAR.fullmatch(name)), ("number", numbered)):
        if found:
            return kind, re.sub(r"[\W_]+", " ", f"{found[1]} {found[3]}").strip().lower(), int(found[2])
    return None


def _is_run(labels: TimeLabels) -> bool:
    if labels.kind == "clock" or (labels.kind == "date" and not labels.word):
        return len(set(labels.values)) > 0.8 * len(labels.values)  # an hour may come twice
    numbers = np.array(labels.values, np.int64)
    if labels.kind in ("year", "date"):
        steps = np.diff(numbers) * np.sign(numbers[1] - numbers[0])
        return bool(steps.min() > 0 and np.median(steps) <= (10 if labels.kind == "year" else 100))
    steps = np.diff(np.sort(numbers))
    return bool((steps == 1).all() if labels.kind == "number" else steps.all())
