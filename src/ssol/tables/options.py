"""What a user can tell the reader. Each field is a keyword in Python and a flag on the command line."""

import codecs
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from ssol.errors import SettingError
from ssol.messages import listed, quoted
from ssol.panel.grid import Grid, zone_name

_LISTS = ("time", "id", "columns", "missing", "known", "static")
_CHOICES = {"date_order": ("dmy", "mdy", "ymd"), "decimal": (".", ",")}
_CHOICES |= {"aggregate": ("sum", "mean", "last"), "absent": ("zero", "missing"), "time_runs": ("across", "down")}
_LIST_ENTRY = re.compile(r"\s*[<>≤≥]=? ?\d+,\d+(?![^,])|[^,]+")  # the comma of the limit <0,5 is a decimal one
_WORDS = {"comma": ",", "point": ".", "dot": ".", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    """All optional. A list may be given as one comma-separated string, and is kept as a tuple."""

    time: tuple[str, ...] = ()
    timezone: str | None = None
    id: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    freq: str | None = None
    missing: tuple[str, ...] = ()
    known: tuple[str, ...] = ()
    date_order: str | None = None
    time_format: str | None = None
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    header: int | None = None
    sheet: str | None = None
    aggregate: str | None = None
    absent: str | None = None
    time_runs: str | None = None
    static: tuple[str, ...] = ()
    out_of_stock: str | None = None

    def __post_init__(self) -> None:
        for option in fields(self):
            object.__setattr__(self, option.name, _checked(option.name, getattr(self, option.name)))
        both = [name for name in self.columns if name in self.known]
        if both:
            raise SettingError(f"{listed(both)} cannot be both forecast and known; drop it from --columns or --known.")

    def merged(self, **overrides: Any) -> "ReadOptions":
        """These options with every override that is not None."""
        names = self.__dataclass_fields__
        unknown = [name for name in overrides if name not in names]
        if unknown:
            raise SettingError(f"There is no option {listed(unknown)}; tables are read with {', '.join(names)}.")
        given = {name: value for name, value in overrides.items() if value is not None}
        return replace(self, **given) if given else self

    def to_json(self) -> dict[str, Any]:
        given = {name: value for name, value in asdict(self).items() if value not in (None, ())}
        return {name: list(value) if name in _LISTS else value for name, value in given.items()}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "ReadOptions":
        return cls().merged(**content)


def _checked(name: str, value: Any) -> Any:
    if name in _LISTS:
        return _as_tuple(value)
    if value is None:
        return None
    if name == "timezone":
        return zone_name(value)
    if name == "freq":
        return Grid(value).freq
    if name == "header":
        if not str(value).isdecimal():
            raise SettingError(f"--header is the row that holds the names, or 0 for none, not {quoted(value)}.")
        return int(value)
    value = str(value)
    if name in ("decimal", "separator"):
        value = _WORDS.get(value, value)
    if name in _CHOICES and value not in _CHOICES[name]:
        raise SettingError(f"--{name.replace('_', '-')} takes one of {listed(_CHOICES[name])}, not {quoted(value)}.")
    if name == "separator" and (len(value) != 1 or not value.isascii() or value in '"\r\n\0'):
        raise SettingError(f"--separator takes one character, 'tab' or 'space', not {quoted(value)}.")
    if name == "encoding":
        try:
            "".encode(value)
            name = codecs.lookup(value).name.removesuffix("-sig")  # a byte-order mark speaks for itself
            return f"{name}-le" if name in ("utf-16", "utf-32") else name
        except (LookupError, ValueError):
            raise SettingError(f"There is no encoding {quoted(value)}; try utf-8, cp1252 or shift_jis.") from None
    return value


def _as_tuple(value: Any) -> tuple[str, ...]:
    if value is None:
        return ()
    if isinstance(value, str):
        return tuple(part.strip() for part in _LIST_ENTRY.findall(value) if part.strip())
    return tuple(str(part).strip() for part in value) if isinstance(value, Iterable) else (str(value),)


NO_OPTIONS = ReadOptions()
