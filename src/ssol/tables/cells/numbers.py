"""Cells to numbers, in whatever way a country or a spreadsheet writes them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Number

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ssol.errors import DataError
from ssol.messages import quoted
from ssol.panel.items import TEXT
from ssol.tables.raw import distinct_cells, distinct_text, spread

MISSING_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "nat", "null", "none", "nil", "missing", "no data", "undefined"}
    | {"<na>", "(null)", "\\n", "nd", "n.d.", "n/e", "k.a.", "unavailable", "unknown"}
    | {"-", "--", "---", "–", "—", ".", "..", "...", ":", "?", "*"}
    | {"#n/a", "#n/a n/a", "#na", "#nv", "#value!", "#wert!", "#div/0!", "#ref!", "#num!", "#name?", "#null!"}
)
TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "wahr": 1.0, "falsch": 0.0}
PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_DRESS = r"^([+-]?) *[$€£¥₹] *| *[%$€£¥₹]$"  # with \s, pandas would leave Arrow for Python's slower engine
_DIGITS = r"(\d([\d.,'’]|\s(?=\d{3}))*|[.,]\d+)([eE][+-]?\d+)?"
_LOOKS_NUMERIC = re.compile(rf"[(+\-−]?[$€£¥₹]?\s?[+\-−]?{_DIGITS}\s?[%$€£¥₹)-]?|[+-]?inf")

_LIMIT = r"^(?:[<>]=?|[≤≥]) *"
# A footnote's mark, or the letters by which statistical offices flag a value as estimated, provisional and so on.
_MARK = r"([0-9:%])(?: ?[*#†‡§^!?]+| ?[(\[](?:[a-z]+\.?|\d)[)\]])$"
_LETTERS = "b?c?d?e?f?n?p?r?s?u?z?"
_REMARK = rf"([0-9:%])(?: *{_LETTERS}| +[^0-9 ]{{3,}}\.| +[^0-9 /]{{5,}})$"
_ANNOTATIONS = re.compile(rf"{_LIMIT}|{_MARK}|(?<=[0-9:]) +{_LETTERS}$")
_MULTIPLIERS = {3: "k|tsd|thousand|mila|tys|тыс|千", 4: "万|萬|만", 6: "m|mn|mio|mln|mill|millions?|millionen|млн"}
_MULTIPLIERS |= {8: "亿|億|억", 9: "b|bn|md|mrd|mld|billion|млрд", 12: "t|tn|trillion"}
_MULTIPLIER = rf"[0-9] ?(?:{'|'.join(_MULTIPLIERS.values())})\.?$"
_MULTIPLIED_DECIMALS = re.compile(rf"(?i)(?<=[.,])\d*{_MULTIPLIER}")


def _style(decimal: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    number = rf"[+-]?(?:(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?|inf|infinity)"
    return number.replace(r"\d", "[0-9]")  # Arrow reads no other digits


_STYLES = {".": _style(".", ","), ",": _style(",", ".")}
_EITHER_WAY = re.compile(r"\s*[+-]?(\d{1,3}|[1-9]\d{0,2}\.\d{3})\s*")


def looks_numeric(cell: str) -> bool:
    return bool(_LOOKS_NUMERIC.fullmatch(cell))


def without_annotations(cell: str) -> str:
    """'<1' and '1 e' as '1', and '1.5K' as some number. A bare '3M' is as likely a name."""
    return _ANNOTATIONS.sub(r"\1", _MULTIPLIED_DECIMALS.sub("0", cell))


@dataclass
class Numbers:
    """One column read with a decimal point. Where a decimal comma would read otherwise, `if_comma` has that."""

    values: np.ndarray
    unreadable: np.ndarray | None = None  # the cells that hold something, but no number
    votes: tuple[int, int] = (0, 0)  # distinct cells that make sense only with a point, and only with a comma
    if_comma: np.ndarray | None = None
    doubt: str = ""  # a cell that reads both ways
    grouped: bool = False  # the doubtful mark appears only from 1000 up, as a thousands mark does
    is_truth: bool = False
    limited: np.ndarray | None = None  # the cells that give only a limit, as '<1' does
    flagged: np.ndarray | None = None

    @property
    def share(self) -> float:
        """The share of the filled cells that hold numbers."""
        bad = 0 if self.unreadable is None else int(self.unreadable.sum())
        return 1 - bad / (bad + int((~np.isnan(self.values)).sum())) if bad else 1.0

    @property
    def mark(self) -> str | None:
        return None if self.votes[0] == self.votes[1] else "." if self.votes[0] > self.votes[1] else ","


def read_numbers(column: pd.Series, missing: Sequence[str] = (), annotated: bool = False) -> Numbers:
    """`missing` adds words for a gap; numbers that stand for one are left to the caller.

    If `annotated`, '<1' is half its limit, '>9' its limit, '9.0 e' a number with a flag, and '1.5K' 1500.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, distinct = distinct_cells(column)
        numbers = read_numbers(distinct, missing, annotated)
        for name, value in vars(numbers).items():
            if isinstance(value, np.ndarray):
                setattr(numbers, name, spread(value, codes, False if value.dtype == bool else np.nan))
        return numbers
    if column.dtype.kind in "iufb":
        return Numbers(column.to_numpy(np.float64, na_value=np.nan), is_truth=column.dtype.kind == "b")
    if column.dtype.kind in "mMc":
        return Numbers(np.full(len(column), np.nan), column.notna().to_numpy())
    if column.dtype == object:
        typed = np.array([isinstance(cell, Number) and not isinstance(cell, bool | complex) for cell in column], bool)
        numbers = _read_text(column.mask(typed), missing, annotated)
        for values in (numbers.values, numbers.if_comma):
            if values is not None:
                values[typed] = column[typed].to_numpy(np.float64)
        return numbers
    return _read_plain(column) or _read_text(column, missing, annotated)


def _read_plain(column: pd.Series) -> Numbers | None:
    """The usual case at Arrow's speed: plain numbers, some of which could not be read with a decimal comma."""
    if not isinstance(column.dtype, pd.StringDtype):
        return None
    cells = pa.array(column)
    for tidy in (lambda text: text, _without_padding):
        with suppress(pa.ArrowInvalid):
            head = tidy(cells[:64])
            pc.cast(head, pa.float64())  # fails sooner than the whole column would
            text = tidy(cells)
            values = np.asarray(pc.cast(text, pa.float64()))
            if any(cell and "." in cell and not _EITHER_WAY.fullmatch(cell) for cell in head.to_pylist()):
                return Numbers(values, votes=(1, 0))
            pointed = text.filter(pc.match_substring(text, "."))
            if not len(pointed):
                return Numbers(values)
            doubtful = pc.all(pc.match_substring_regex(pointed, f"^{_EITHER_WAY.pattern}$")).as_py()
            return None if doubtful else Numbers(values, votes=(1, 0))
    return None


def _without_padding(cells: pa.Array) -> pa.Array:
    cells = pc.ascii_trim_whitespace(cells)
    return pc.if_else(pc.is_in(cells, pa.array(["", "NA", "N/A", "null", "-"], cells.type)), None, cells)


def _read_text(column: pd.Series, missing: Sequence[str], annotated: bool) -> Numbers:
    codes, written = distinct_text(column)
    written = written.str.replace(r"([0-9])[¹²³⁴⁵⁶⁷⁸⁹]\)?$", r"\1*", regex=True)  # or it would become a digit
    text = pd.Series(pc.utf8_normalize(pa.array(written), "NFKC"), dtype=TEXT).str.lower()
    gap = text.isin([*MISSING_WORDS, *(word.lower() for word in missing)]).to_numpy()
    if not gap.all() and text[~gap].isin(list(TRUTH)).all():
        return Numbers(spread(text.map(TRUTH), codes, np.nan), is_truth=True)
    limited = flagged = below = np.zeros(len(text), bool)
    if text.str.contains(r"[^\d.,]", regex=True).any():
        if annotated := annotated and text.str.contains("^[<>≤≥]|[^0-9]$")[~gap].any():
            below, limited = text.str.match("[<≤]").to_numpy(bool), text.str.match("[<>≤≥]").to_numpy(bool)
            gap = gap | (below & ("<" in missing)) | (limited & ~below & (">" in missing))
            text, flagged = _without_flags(text.str.replace(_LIMIT, "", regex=True), gap)
            gap = gap | (text == ":").to_numpy(bool)
        text = _without_unit(text, gap).str.replace(r"^[−–]", "-", regex=True)
        for dressed, bare in ((r"^\((.*)\)$", r"-\1"), (r"^([\d.,]+)-$", r"-\1"), (_DRESS, r"\1")):
            text = text.str.replace(dressed, bare, regex=True)
        text = _multiplied_out(text, written, gap) if annotated else text
    point, comma = (np.where(gap, np.nan, _with_decimal(text, mark)) for mark in ".,")
    point, comma = (np.where(below & (values > 0), values / 2, values) for values in (point, comma))
    no_point, no_comma = np.isnan(point), np.isnan(comma)
    numbers = Numbers(
        spread(np.where(no_point, comma, point), codes, np.nan),
        spread(no_point & no_comma & ~gap, codes, False),
        (int((no_comma & ~no_point).sum()), int((no_point & ~no_comma).sum())),
    )
    read = ~(no_point & no_comma)
    numbers.limited, numbers.flagged = (
        spread(marked & read, codes, False) if (marked & read).any() else None for marked in (limited, flagged)
    )
    doubtful = ~no_point & ~no_comma & (point != comma)
    if doubtful.any():
        numbers.if_comma = spread(np.where(no_comma, point, comma), codes, np.nan)
        numbers.doubt = text[doubtful].iloc[0]
        bare = np.abs(point[point == comma])
        numbers.grouped = doubtful.sum() >= 20 and (bare >= 100).any() and bool((bare < 1000).all())
    return numbers


def _without_flags(text: pd.Series, gap: np.ndarray) -> tuple[pd.Series, np.ndarray]:
    """The bare cells, and which had a flag. Letters and words that nearly all cells carry are units instead."""
    bare = text.str.replace(_MARK, r"\1", regex=True)
    terse = bare.str.replace(_REMARK, r"\1", regex=True).where(~bare.str.contains(_MULTIPLIER), bare)
    bare = terse if (terse == bare)[~gap].sum() >= 0.2 * (~gap).sum() else bare
    return bare, (bare != text).to_numpy(bool)


def _multiplied_out(text: pd.Series, written: pd.Series, gap: np.ndarray) -> pd.Series:
    """'1.5k' as '1.5e3', which reads exactly. Where there is no k, a small m or t is metres, minutes or tonnes."""
    found = text.str.contains(_MULTIPLIER)
    is_name = (~gap).sum() == 1 and not text[found].str.contains("[.,k]").any()  # 3M throughout
    if is_name or written[found].str.contains(r"\d ?[mbt]$").all():
        return text
    for power, words in _MULTIPLIERS.items():
        text = text.str.replace(rf"([0-9]) ?(?:{words})\.?$", rf"\1e{power}", regex=True)
    return text


def _without_unit(text: pd.Series, gap: np.ndarray) -> pd.Series:
    """'12.5 kwh' as '12.5', where the numbers vary and all of them have that one unit."""
    filled = text[~gap]
    unit = re.fullmatch(r"[^a-z]*\d( [a-z°μ][a-z°/\d]{0,7}| ?°[cf]?)", filled.iloc[0]) if len(filled) > 4 else None
    return text.str.removesuffix(unit[1]) if unit and filled.str.endswith(unit[1]).all() else text


def _with_decimal(text: pd.Series, mark: str) -> np.ndarray:
    text = text.where(text.str.fullmatch(_STYLES[mark]))
    for group in ".,'’ ".replace(mark, ""):
        text = text.str.replace(group, "", regex=False)
    return np.asarray(pc.cast(pa.array(text.str.replace(mark, ".", regex=False)), pa.float64()))


def settle_decimals(columns: dict[str, Numbers], given: str | None, separator: str | None) -> dict[str, str]:
    """Each column's decimal mark, by its own cells, else the flag, else the other columns. Updates the values."""
    shown = {numbers.mark for numbers in columns.values()} - {None}
    common = given or (next(iter(shown)) if len(shown) == 1 else None)
    marks = {}
    for name, numbers in columns.items():
        mark = (given if all(numbers.votes) else None) or numbers.mark or common
        if numbers.if_comma is not None:
            if numbers.grouped and mark and mark in numbers.doubt and not (given or numbers.mark):
                raise _ambiguous(name, numbers)  # its own cells and the other columns disagree
            mark = mark or _unaided_mark(name, numbers, separator)
            numbers.values = numbers.if_comma if mark == "," else numbers.values
        marks[name] = mark or "."
    return marks


def _unaided_mark(name: str, numbers: Numbers, separator: str | None) -> str:
    if "." in numbers.doubt and separator != ";":
        return "."
    if numbers.grouped:
        return "," if "." in numbers.doubt else "."
    raise _ambiguous(name, numbers)


def _ambiguous(name: str, numbers: Numbers) -> DataError:
    return DataError(
        f"In column {quoted(name)}, the mark in {quoted(numbers.doubt)} could set off decimals or thousands; "
        "say which mark is the decimal one with --decimal . or --decimal ,"
    )


def sentinel_values(missing: Sequence[str]) -> list[float]:
    """The numbers among the words for a gap, also as single precision stores them."""
    values = []
    for word in missing:
        with suppress(ValueError), np.errstate(over="ignore"):
            value = float(word.replace("−", "-").replace(",", "."))
            values += [value, float(np.float32(value))] if value % 1 or abs(value) > 1e30 else [value]
    return values
