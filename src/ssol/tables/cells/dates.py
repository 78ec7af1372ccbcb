"""Written dates and times of day: reading them, and writing others in the same style."""

import datetime
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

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
