"""Written dates and times of day: reading them, in cells and in names, and writing others in the same style."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import numpy as np
import pandas as pd

from ssol.panel.grid import DAY, HOUR, MINUTE, SECOND
from ssol.panel.items import TEXT
from ssol.tables.cells.numbers import looks_numeric, without_annotations
from ssol.tables.cells.vocabulary import WEEKS, suggests

_CLOCK = r"\d{1,2}(?:[:.h]\d{2}(?:[:.]\d{2}(?:[.,:]\d+)?)?(?:\s*[AaPp]\.?[Mm]\.?)?|\s*[AaPp]\.?[Mm]\.?)"
_ZONE = r"(?:UTC|GMT)?[+-]\d{2}(?::?\d{2})?(?: [A-Z]{3,4})?|(?:UTC|GMT)[+-]\d(?::\d{2})?|[A-Zz]{1,4}"
# An interval ("00:00 - 00:15") is stamped by its start. A zone's long name only repeats the offset before it.
_REST = (
    r"\s(?:[-–—~→]|to|TO|bis|until|till|tot|hasta|au|al)\s.*|/\d{4}-\d\d-\d\d.*|\s\(.* Time\)|\[\w+(?:/\w+)*\]|\sUhr"
)
STAMP = rf"^(?P<date>.*?)(?:[\sT_:]+(?P<clock>{_CLOCK})\s*(?P<zone>{_ZONE})?)?(?P<rest>{_REST})?$"
_INTERVAL = r"^(.*?\d:\d\d(?::\d\d)?(?: ?[AP]M)?)(?:[-–/]| [aàá] )((?:.* )?\d\d?:\d\d(?::\d\d)?(?: ?[AP]M)?)$"
_YEAR, _WEEK = r"(?P<year>(?:19|20)\d\d)", r"[KE]?W\W?(?P<week>[0-5]?\d)"
_WEEK_FORMS = (rf"{_YEAR}[\W_]*{_WEEK}", rf"{_WEEK}[\W_]+{_YEAR}")
_TOKEN = re.compile(r"[0-9]+|[^\W\d_]+")
_MONTH_NAMES = (
    "january januar jänner jän janvier enero gennaio janeiro januari janv jan ene gen sty янв",
    "february februar février febrero febbraio fevereiro februari févr feb fev fév lut фев",
    "march märz mars marzo março maart mar mär mrz mrt мар",
    "april avril abril aprile apr avr abr kwi апр",
    "may mai mayo maggio maio mei mag maj май",
    "june juni juin junio giugno junho jun giu cze июн",
    "july juli juillet julio luglio julho juil jul lug lip июл",
    "august août agosto augustus aug ago aoû sie авг",
    "september septembre septiembre settembre setembro sept sep set wrz сен",
    "october oktober octobre octubre ottobre outubro oct okt ott out paź окт",
    "november novembre noviembre novembro nov lis ноя",
    "december dezember décembre diciembre dicembre dezembro dec dez déc dic des gru дек",
)
MONTHS = {name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_FILLERS = {*WEEKDAYS, *(day[:3] for day in WEEKDAYS), "st", "nd", "rd", "th", "of", "de", "at", "m", *"年月日년월일"}
_ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2}
_ZONE_HOURS |= {"EET": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11, "EDT": -4, "EST": -5, "CDT": -5, "CST": -6}
_ZONE_HOURS |= {"MDT": -6, "MST": -7, "PDT": -7, "PST": -8}

# A date's shape: Y four digits, n one or two, M a month's name, Q, S and W those letters. Its roles: year, month,
# day, quarter, semester, week. The shapes nnY and nnn take the order that the whole column supports.
_ROLES = {
    **{"Ynn": "ymd", "nMY": "dmy", "MnY": "mdy", "YMn": "ymd", "nMn": "dmy", "Mnn": "mdy"},
    **{"Yn": "ym", "nY": "my", "MY": "my", "YM": "ym", "Mn": "my"},
    **{"YQn": "y-q", "QnY": "-qy", "nQY": "q-y", "YWn": "y-w", "WnY": "-wy", "YSn": "y-s"},
}
_EPOCH = datetime.date(1970, 1, 1).toordinal()
_YEAR_LABEL = re.compile(r"(\D*)(1[5-9]\d\d|2[01]\d\d)(?:\.0| ?\[YR\d{4}\])?(\D*)")
_SEASON = re.compile(r"(\d{4})[-/–](?:\d\d)?(\d\d)")
_COUNTED = re.compile(r"[34]\d{4}|(?:19|20)\d\d[01]\d(?:[0-3]\d)?")  # a spreadsheet's day number, 202401, 20240131
_CLOCK_LABEL = re.compile(r"\D*?(\d\d?[:h]\d\d(?::\d\d)?(?: ?[AaPp][Mm])?|\d\d? ?[AaPp][Mm])(?:[^\d:].*)?")
_BARE_CLOCK = re.compile(r"([01]?\d|2[0-4])\.?([0-5]\d)")
_PREFIX = re.compile(r"^\D+(?=\d{4}\D\d\d\D\d\d$)|^X(?=\d)")  # cases_2021-01-25; R puts an X before a first digit
_NUMBERED = re.compile(r"(\D*)(\d{1,4})(?:\.0)?(\D*)")
_END_OF_DAY = re.compile(r"1 day, 0:00:00|1900-01-01( 00:00:00)?")  # 24:00 in a workbook
_WEEKDAY_NUMBERS = {name: number for number, day in enumerate(WEEKDAYS) for name in (day, day[:3])}
_ROMAN = ["i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii"]
_FEWEST = 3


def _tokens(date: str) -> list[re.Match[str]]:
    return [token for token in _TOKEN.finditer(date[:60]) if token[0].lower() not in _FILLERS]


def _kind(token: str) -> str:
    if token.isascii() and token.isdigit():
        return {1: "n", 2: "n", 4: "Y"}.get(len(token), "?")
    return "M" if token.lower() in MONTHS else {"q": "Q", "s": "S", "w": "W", "kw": "W"}.get(token.lower(), "?")


def shape(date: str) -> str:
    return "".join(_kind(token[0]) for token in _tokens(date))


def _roles(form: str, order: str) -> str | None:
    return order if form == "nnn" or (form == "nnY" and order != "ymd") else _ROLES.get(form)


def read_date(date: str, order: str) -> int | None:
    """The microseconds from 1970 to a written date, or None if it is none."""
    tokens = [token[0] for token in _tokens(date)]
    roles = _roles("".join(map(_kind, tokens)), order)
    if roles is None or "w" in roles:  # only the column as a whole tells which calendar its weeks follow
        return None
    written = dict(zip(roles, tokens, strict=True))
    part = {role: MONTHS.get(text.lower()) or int(text) for role, text in written.items() if role != "-"}
    year = part["y"] if len(written["y"]) == 4 else part["y"] + (2000 if part["y"] < 69 else 1900)
    try:
        month = part["m"] if "m" in part else 3 * part["q"] - 2 if "q" in part else 6 * part["s"] - 5
        day = datetime.date(year, month, part.get("d", 1))
    except ValueError:
        return None
    return (day.toordinal() - _EPOCH) * DAY


def read_clock(clock: str) -> int | None:
    """The microseconds since midnight; 24:00 is the end of the day."""
    hour, minute, second, fraction = [*re.findall(r"\d+", clock), "0", "0", "0"][:4]
    half = re.search(r"[ap]", clock.lower())
    hours = int(hour) % 12 + 12 * (half[0] == "p") if half else int(hour)
    micros = hours * HOUR + int(minute) * MINUTE + int(second) * SECOND + int(fraction[:6].ljust(6, "0"))
    return micros if int(minute) < 60 and int(second) <= 60 and micros <= DAY else None


def read_offset(zone: str) -> int | None:
    """The microseconds by which '+05:30' or 'CEST' is ahead of UTC."""
    match = re.search(r"([+-])(\d\d?):?(\d\d)?(?: \w+)?$", zone)
    if match is None:
        return _ZONE_HOURS[zone.upper()] * HOUR if zone.upper() in _ZONE_HOURS else None
    offset = int(match[2]) * HOUR + int(match[3] or 0) * MINUTE
    return None if offset > 18 * HOUR else offset if match[1] == "+" else -offset


def written_weeks(name: str, cells: pd.Series | list[str]) -> pd.DataFrame | None:
    """The `year` and `week` of 2024-W05 or KW 5/2024; and of 202405 or 2024-05, in a column that is named for weeks."""
    head = [cell for cell in islice(cells, 50) if isinstance(cell, str)]
    for form in (*_WEEK_FORMS, *[rf"{_YEAR}[-/ _]?(?P<week>[0-5]\d)"] * suggests(name, WEEKS)):
        if 2 * sum(bool(re.fullmatch(form, cell, re.IGNORECASE)) for cell in head) > len(head):
            return pd.Series(cells, dtype=TEXT).str.extract(f"(?i)^{form}$")
    return None


def without_ends(text: pd.Series) -> pd.Series:
    """'10:00-10:30' as '10:00'. Only the column as a whole tells that from an offset, which hardly ever changes."""
    ends = {found[2] for cell in text.iloc[:100].dropna().tolist() if (found := re.fullmatch(_INTERVAL, cell))}
    return text.str.replace(_INTERVAL, r"\1", regex=True) if len(ends) > 3 else text


def has_usual_date(cell: str) -> bool:
    parts = re.match(STAMP, cell[:80])
    return bool(parts and _roles(shape(parts["date"]), "dmy"))


@lru_cache(maxsize=4096)
def looks_like_date(cell: str) -> bool:
    if not 4 < len(cell) < 80 or (looks_numeric(cell) and cell.count(".") != 2):
        return False
    unusual = re.match(r"\d{8}[T :]\d\d|\d{4}-\d\d-\d\d[ T]\d\d|\w{3} \w{3} +\d+ \d+:", cell)
    return bool(unusual) or has_usual_date(cell)


def looks_like_clock(cell: str) -> bool:
    parts = re.match(STAMP, f" {cell[:80]}")
    return bool(parts and parts["clock"] and not parts["date"]) and without_annotations(cell) == cell


def write_like(examples: Sequence[str], order: str, stamps: pd.DatetimeIndex, clock_only: bool = False) -> list[str]:
    """`stamps` in the style of a column of which `examples` are some cells."""
    examples = [cell for cell in examples if clock_only or has_usual_date(cell)] or ["2001-01-01 00:00:00"]
    split = [parts for cell in examples if (parts := re.match(STAMP, f" {cell}" if clock_only else cell))]
    model = max(split, key=lambda parts: len(re.findall(r"\d+", parts["clock"] or "")))
    roles = _roles(shape(model["date"]), order) or ""
    slots = [(token.span(), role) for token, role in zip(_tokens(model["date"]), roles, strict=False)]
    bare = set()  # the roles that the column writes without a leading zero
    for parts in split:
        own = zip(_tokens(parts["date"]), _roles(shape(parts["date"]), order) or "", strict=False)
        bare |= {role for token, role in own if len(token[0]) == 1}
        bare |= {"H"} if re.match(r"\d\D", parts["clock"] or "") else set()
    half = None
    if model["clock"]:
        digits = re.compile(r"\d+").finditer(model.string, *model.span("clock"))
        slots += [(token.span(), role) for token, role in zip(digits, "HMSf", strict=False)]
        half = re.compile(r"[AaPp]").search(model.string, *model.span("clock"))
        slots += [(half.span(), "p")] if half else []
    slots += [(model.span("zone"), "z")] if model["zone"] else []
    end = model.start("rest") if model["rest"] else len(model.string)

    def write(stamp: pd.Timestamp) -> str:
        pieces, done = [], 0
        for (start, stop), role in slots:
            old = model.string[start:stop]
            pieces += [model.string[done:start], _part(stamp, role, old, role in bare, bool(half))]
            done = stop
        text = "".join(pieces) + model.string[done:end]
        weekday = WEEKDAYS[stamp.weekday()].title()
        return re.sub(r"^(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(\w*)", lambda old: weekday[: 9 if old[1] else 3], text).strip()

    return [write(stamp) for stamp in stamps]


def _part(stamp: pd.Timestamp, role: str, old: str, bare: bool, twelve_hours: bool) -> str:
    if role == "-":
        return old
    if role == "y":
        return f"{stamp.year:04}"[-max(2, len(old)) :]
    if role == "s":
        return str(1 + (stamp.month > 6))
    if role == "f":
        return f"{stamp.microsecond:06}".ljust(len(old), "0")[: len(old)]
    if role == "p":
        return ("AP" if old.isupper() else "ap")[stamp.hour >= 12]
    if role == "z":
        offset = stamp.strftime("%z")
        same = read_offset(old) == read_offset(offset)
        return old if same or not offset else offset if old[1:].isdigit() else f"{offset[:3]}:{offset[3:]}"
    if role == "m" and not old.isdigit():
        return stamp.month_name()[: 9 if len(old) > 3 else 3]
    hour = (stamp.hour - 1) % 12 + 1 if twelve_hours else stamp.hour
    numbers = {"m": stamp.month, "d": stamp.day, "q": stamp.quarter, "H": hour, "M": stamp.minute}
    return str(numbers.get(role, stamp.second)).zfill(1 if bare else 2)


@dataclass(frozen=True)
class TimeLabels:
    """Names that are times, or parts of one: 1/25/21, 1980, Jan, 00:30, H7.

    `kind` is date, year, month, weekday, clock or number.
    """

    kind: str
    word: str  # what stands beside each year or number, as the H of H7
    places: list[int]
    values: list  # a date's text, a clock's microseconds, or else a number


def time_labels(names: Sequence[str]) -> TimeLabels | None:
    """The names that form a run of times, if those in the middle do."""
    if labels := _twelve_months(names) or _bare_clocks(names):
        return labels
    probes = (_read_label(names[len(names) * eighths // 8]) for eighths in (4, 5, 6, 3) if names)
    form = next((probe[:2] for probe in probes if probe), None)
    if form is None:
        return None
    seasons = [_SEASON.fullmatch(name.strip()) for name in names] if form[0] == "date" else []
    spans = [(int(found[2]) - int(found[1])) % 100 for found in seasons if found]
    if len(spans) >= _FEWEST and set(spans) == {1}:  # 2019/20
        return time_labels([found[1] if found else "" for found in seasons])
    is_clock = form[0] == "clock"
    read = [("clock", "", DAY) if is_clock and _END_OF_DAY.fullmatch(name) else _read_label(name) for name in names]
    found = {at: label[2] for at, label in enumerate(read) if label and label[:2] == form}
    labels = TimeLabels(*form, list(found), list(found.values()))
    return labels if len(found) >= _FEWEST and _is_run(labels) else None


def _twelve_months(names: Sequence[str]) -> TimeLabels | None:
    """Twelve words of which most, and both ends, begin as the months do. Their order places the rest."""
    if not 12 <= len(names) <= 50:
        return None
    texts = [name.strip().lower().rstrip(".") for name in names]
    months = [_ROMAN.index(text) + 1 if text in _ROMAN else MONTHS.get(text) or MONTHS.get(text[:3]) for text in texts]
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
    clocks = [int(match[1]) * HOUR + int(match[2]) * MINUTE for match in found.values()]
    whole_day = len(clocks) >= 24 and (np.diff(clocks) % DAY * len(clocks) == DAY).all()
    return TimeLabels("clock", "", list(found), clocks) if whole_day else None


def _read_label(name: str) -> tuple[str, str, int | str] | None:
    name = name.strip()
    word = name.lower().rstrip(".")
    if word in MONTHS:
        return "month", "", MONTHS[word]
    if word in _WEEKDAY_NUMBERS:
        return "weekday", "", _WEEKDAY_NUMBERS[word]
    date = _PREFIX.sub("", name)
    if _COUNTED.fullmatch(date):
        return "date", "counted", date
    numbered = _NUMBERED.fullmatch(name)
    if (not numbered or len(name) > 5) and looks_like_date(date):
        return "date", "", date
    if (clock := _CLOCK_LABEL.fullmatch(name)) and (micros := read_clock(clock[1])) is not None:
        return "clock", "", micros
    for kind, found in (("year", _YEAR_LABEL.fullmatch(name)), ("number", numbered)):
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
