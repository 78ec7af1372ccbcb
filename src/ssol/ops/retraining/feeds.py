"""A feed: a table that keeps growing, and how it is retrained. Flags and `params.yaml` give the same settings.

A run works on a snapshot: one steady copy of the table, whole, and read as the champion would read it.
"""

import csv
import hashlib
import io
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ssol.config import check_effort, preset, whole_number
from ssol.errors import DataError, InputError, OutputError, SettingError
from ssol.files import PathLike, check_output, same_file
from ssol.inference.timing import Timing
from ssol.limits import MAX_TEXT_BYTES, check_samples
from ssol.members.chronos import whole_name
from ssol.messages import listed, printable, quoted
from ssol.methods.choice import method_for
from ssol.methods.method import Method
from ssol.panel.grid import Grid
from ssol.panel.items import Panel, log_notes
from ssol.prepare.schema import Schema, item_rows
from ssol.results.item_paths import ticks
from ssol.results.result import DEFAULT_QUANTILES, check_quantiles
from ssol.tables import TABLE_SUFFIXES, ReadOptions, future_known, read_future, read_panel

FORECASTS = "forecasts"
PATHS = ("data", "future", "out")
_FITTING = ("lookback", "validation", "recipe", "effort", "holidays", "bounds", "season", "member", "gap")
_READING = tuple(option.name for option in fields(ReadOptions))
_TEXTS = (*PATHS, "device", "cron", "cron_timezone", "holidays", "member")
_DAY_MICROS, _NUMBERED_DAY, _LASTING_DAYS = 86_400e6, 8, 3
_LEAP_FACTOR = 10


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def check_name(name: str) -> str:
    """A name stands in `models:/NAME@champion` and in a file's name."""
    if not re.fullmatch(r"\w(?:[\w.\- ]{0,78}\w)?", name):
        raise SettingError(
            f"Cannot name a feed {quoted(name)}; use up to 80 letters, digits and '_', with '-', '.' or spaces inside."
        )
    return name


@dataclass(frozen=True)
class Feed:
    """Paths are absolute. `fitting` has keywords of `ssol.fit`, and `reading` those of `ssol.read`."""

    name: str
    data: str
    horizon: int | str
    out: str
    future: str | None = None
    min_unseen: int | str | None = None
    samples: int = 100
    quantiles: tuple[float, ...] = DEFAULT_QUANTILES
    seed: int = 0
    device: str = "auto"
    cron: str | None = None
    cron_timezone: str | None = None
    fitting: dict[str, Any] = field(default_factory=dict)
    reading: dict[str, Any] = field(default_factory=dict)
    hold_for: int | str | None = None

    @classmethod
    def of(cls, name: str, settings: Mapping[str, Any], folder: PathLike = ".") -> "Feed":
        """Checks all that can be checked without the table. Relative paths start from `folder`."""
        given = {str(key).replace("-", "_"): value for key, value in settings.items() if value is not None}
        check_name(name)
        _check_keys(given)
        given.setdefault("out", f"{FORECASTS}/{name}.csv")
        given |= {key: str((Path(folder) / Path(given[key]).expanduser()).absolute()) for key in PATHS if key in given}
        if "member" in given:
            given["member"] = whole_name(given["member"], folder)
        fitting = {key: given.pop(key) for key in _FITTING if key in given}
        reading = ReadOptions().merged(**{key: given.pop(key) for key in _READING if key in given}).to_json()
        given["quantiles"] = check_quantiles(given.get("quantiles", DEFAULT_QUANTILES))
        feed = cls(name, **given, fitting=fitting, reading=reading)
        check_samples(feed.samples)
        whole_number("seed", feed.seed, 0)
        feed.method.for_effort(preset(), check_effort(fitting.get("effort", 1)))
        return feed

    def settings(self) -> dict[str, Any]:
        """What `Feed.of` takes."""
        own = {key: getattr(self, key) for key in _OWN}
        return {key: value for key, value in own.items() if value is not None} | self.fitting | self.reading

    @property
    def method(self) -> type[Method]:
        return method_for(preset(self.fitting.get("recipe", "default")))

    @property
    def timing(self) -> Timing:
        return Timing(self.horizon, self.fitting.get("gap", 0))

    @property
    def inputs(self) -> list[str]:
        return [path for path in (self.data, self.future) if path]

    def check_out(self) -> None:
        """Raise if the forecast cannot be written. Only the default folder is made, since another may be a slip."""
        folder = Path(self.out).parent
        if folder.name == FORECASTS:
            try:
                folder.mkdir(exist_ok=True)
            except OSError as error:
                raise OutputError(f"Cannot make {folder}: {error.strerror}; choose another --out.") from error
        check_output(self.out, inputs=self.inputs, suffixes=TABLE_SUFFIXES)


_OWN = tuple(setting.name for setting in fields(Feed) if setting.name not in ("name", "fitting", "reading"))
KEYS = (*_OWN, *_FITTING, *_READING)


def _check_keys(given: Mapping[str, Any]) -> None:
    if unknown := [key for key in given if key not in KEYS]:
        raise SettingError(f"There is no setting {listed(unknown)}; choose from {', '.join(KEYS)}.")
    if "data" not in given:
        raise SettingError("There is no table to read; give its path as data.")
    if "horizon" not in given:
        raise SettingError("There is no horizon; give one, such as 24 or 2d.")
    for key in _TEXTS:
        if key in given and not (isinstance(given[key], str) and given[key]):
            raise SettingError(f"{key} is {quoted(given[key])}; give it as text.")
    if "-" in (given["data"], given.get("future")):
        raise SettingError("A feed is read again at every run, so it cannot be standard input; give a file.")


def read_feeds(path: PathLike, overrides: Mapping[str, Any], only: str | None = None) -> list[Feed]:
    """The section `feeds` of a YAML file: settings by name, each of which `overrides` may replace."""
    shown, entries = printable(path), _feeds_section(Path(path))
    if only is not None:
        if only not in entries:
            raise SettingError(f"{shown} lists no feed {quoted(only)}; choose from {listed(entries)}, or give DATA.")
        entries = {only: entries[only]}
    feeds = []
    for name, settings in entries.items():
        try:
            if not isinstance(settings, Mapping):
                raise SettingError("It has no settings; give at least data and horizon.")
            feeds.append(Feed.of(name, {**settings, **overrides}, Path(path).parent))
        except InputError as error:
            raise SettingError(f"The feed {quoted(name)} in {shown}: {error}") from None
    _check_outputs_apart(feeds)
    return feeds


def _feeds_section(path: Path) -> dict[str, Any]:
    # DVC's own parser, since DVC reads the same file. To PyYAML, the country NO is false and the bounds 1:30 are 90.
    from ruamel.yaml import YAML, YAMLError

    shown = printable(path)
    try:
        content = YAML(typ="safe", pure=True).load(path.read_text(encoding="utf-8"))
    except OSError as error:
        raise SettingError(f"Cannot read {shown}: {error.strerror}; give DATA, or list feeds in that file.") from None
    except (YAMLError, ValueError) as error:
        raise SettingError(f"{shown} is not YAML ({quoted(' '.join(str(error).split()), 200)}); mend it.") from None
    entries = content.get("feeds") if isinstance(content, Mapping) else None
    if not entries or not isinstance(entries, Mapping):
        raise SettingError(f"{shown} lists no feeds; give DATA, --horizon and --name, or list them by name in `feeds`.")
    return {str(name): settings for name, settings in entries.items()}


def _check_outputs_apart(feeds: Sequence[Feed]) -> None:
    taken = {Path(path).resolve(): feed for feed in feeds for path in feed.inputs}
    for feed in feeds:
        other = taken.setdefault(Path(feed.out).resolve(), feed)
        if other is not feed or any(same_file(feed.out, path) for path in feed.inputs):
            raise OutputError(
                f"The feed {quoted(feed.name)} would write over {printable(feed.out)}, which {quoted(other.name)} "
                "uses; give it another out."
            )


def valued_ticks(panel: Panel) -> np.ndarray:
    """The times, ascending, at which any item has a value."""
    return np.unique(np.concatenate([ticks(item.timestamps)[~np.isnan(item.values).all(1)] for item in panel.items]))


def day_rows(grid: Grid) -> int:
    """At least one."""
    return _NUMBERED_DAY if grid.freq is None else max(1, round(_DAY_MICROS / grid.step.length))


def lasting_rows(grid: Grid) -> int:
    """A change that goes on for so many rows is no slip."""
    return _LASTING_DAYS * day_rows(grid)


@dataclass(frozen=True)
class Extent:
    """What the next run must know of a table to see that it was cut short."""

    end: int
    end_shown: str
    rows: int
    ends_its_line: bool


@dataclass(frozen=True, eq=False)
class Snapshot:
    content: bytes
    panel: Panel
    reading: ReadOptions
    extent: Extent
    misfit: str | None = None
    """Why the champion cannot read this table."""
    left_out: str | None = None
    """A sentence on the stray rows that `panel` lacks."""
    future: Panel | None = None
    """The future table, which may also hold new items."""


@dataclass(frozen=True)
class Leap:
    """The table's last `rows` times begin at `stamp`, after `gap` rows with no value."""

    stamp: Any
    gap: int
    rows: int

    def describe(self) -> str:
        return f"The table leaps over {self.gap:,} empty rows to {self.stamp}, and has {self.rows:,} from there on"


def find_leap(panel: Panel, last: Extent | None) -> Leap | None:
    """A new gap that dwarfs both what follows it and the table's usual gaps, as a mistyped date makes."""
    stamps = [item.timestamps[~np.isnan(item.values).all(1)] for item in panel.items]
    times = stamps[0].append(stamps[1:]).unique().sort_values()
    gaps = np.diff(panel.grid.clock(times)) - 1
    following = np.arange(len(gaps), 0, -1)
    for at in np.flatnonzero((gaps > _LEAP_FACTOR * following) & (gaps >= day_rows(panel.grid))):
        usual = np.sort(np.r_[0, 0, gaps[:at]])[-2]
        if gaps[at] > 2 * usual and (last is None or ticks(times)[at + 1] > last.end):
            return Leap(times[at + 1], int(gaps[at]), int(following[at]))
    return None


def take_snapshot(
    feed: Feed, known_to: Schema | None = None, last: Extent | None = None, keep_strays: bool = False
) -> Snapshot:
    """`known_to` is the champion's schema, and `last` describes the table at the last good run."""
    shown, content = printable(feed.data), _steady_bytes(Path(feed.data))
    if content[:1000].lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype", b"<html", b"<head", b"<?xml")):
        raise DataError(f"{shown} is an HTML or XML page, not a table; check whatever downloads it.")
    reading = (known_to.reading if known_to else ReadOptions()).merged(**feed.reading)
    with TemporaryDirectory(prefix="ssol-") as folder:
        copy = Path(folder) / Path(feed.data).name
        copy.write_bytes(content)
        try:
            panel = read_panel(copy, reading)
            _check_last_line(panel, shown, last)
            if known_to and _reads_otherwise(panel, known_to):
                panel = read_panel(copy, reading, expect=known_to.expected)
            misfit = _other_columns(panel, known_to) if known_to else None
            if known_to and not misfit:
                panel, misfit = _as_champion_reads(panel, copy, reading, known_to)
        except DataError as error:
            raise DataError(str(error).replace(printable(copy), shown)) from None
    log_notes(panel)
    panel, left_out = (panel, None) if keep_strays else without_strays(panel, last)
    future = read_future(panel, feed.future, reading)
    whole = _with_future(panel, future, feed, reading)
    return Snapshot(content, whole, reading, extent_of(panel), misfit, left_out, future)


def _reads_otherwise(panel: Panel, schema: Schema) -> bool:
    """Whether the champion has channels that the reader sets aside."""
    return not set(schema.channels).isdisjoint(panel.origin.set_aside)


def _as_champion_reads(panel: Panel, path: Path, reading: ReadOptions, schema: Schema) -> tuple[Panel, str | None]:
    """In its zone, and with the channels in its order; or else `panel`, and why not."""
    try:
        # A code for a gap that the champion does not know is a fault, which the gate must see.
        return read_panel(path, reading, expect=schema.expected, keep_sentinels=True), None
    except DataError:
        if panel.grid.freq == schema.grid.freq:
            raise
        return panel, f"The step has changed: rows were {schema.grid.describe()}, and are {panel.grid.describe()}."


def without_strays(panel: Panel, last: Extent | None) -> tuple[Panel, str | None]:
    """A few rows beyond a leap are left out, so that a slip which nobody mends does not stop the feed."""
    leap = find_leap(panel, last)
    if leap is None or leap.rows >= lasting_rows(panel.grid):
        return panel, None
    items = []
    for item in panel.items:
        kept = np.flatnonzero((item.timestamps < leap.stamp) & ~np.isnan(item.values).all(1))
        if item.timestamps[-1] < leap.stamp:
            items.append(item)
        elif len(kept):
            ahead = None if item.known is None else item.known.iloc[kept[-1] + 1 :]
            items.append(replace(item_rows(item, slice(kept[-1] + 1)), ahead=ahead))
    cure = "they are left out; mend their dates or, if they are right, run `ssol retrain` once with --accept"
    return replace(panel, items=tuple(items)), f"{leap.describe()}, so {cure}."


def _steady_bytes(path: Path) -> bytes:
    shown = printable(path)
    try:
        before = path.stat()
        if not path.is_file():
            raise DataError(f"{shown} is not an ordinary file; give the path of a table.")
        if before.st_size > MAX_TEXT_BYTES:
            raise DataError(f"{shown} is larger than the limit of {MAX_TEXT_BYTES:,} bytes; keep a part of it.")
        content, after = path.read_bytes(), path.stat()
    except OSError as error:
        raise DataError(f"Cannot read {shown}: {error.strerror}; give the path of a table.") from None
    if (before.st_mtime_ns, len(content)) != (after.st_mtime_ns, after.st_size):
        raise DataError(f"{shown} is being written; run again when that is done.")
    return content


def extent_of(panel: Panel) -> Extent:
    ends = panel.items[0].timestamps[-1:].append([item.timestamps[-1:] for item in panel.items[1:]])
    rows = sum(int((~np.isnan(item.values).all(1)).sum()) for item in panel.items)
    text = panel.origin and panel.origin.table.text
    return Extent(int(ticks(ends).max()), str(ends.max()), rows, bool(text and text.content.endswith(("\n", "\r"))))


def _check_last_line(panel: Panel, shown: str, last: Extent | None) -> None:
    """Some writers never end their last line. It is suspect only if this one used to, or if the line lacks cells."""
    text = panel.origin and panel.origin.table.text
    if not text or text.content.endswith(("\n", "\r")):
        return
    tail = io.StringIO(text.content[-100_000:], newline="").readlines()[-2:]
    widths = [len(next(csv.reader([line], delimiter=text.separator, skipinitialspace=True), ())) for line in tail]
    if (last is not None and last.ends_its_line) or widths[-1] < widths[0]:
        raise DataError(
            f"{shown} stops within its last line, so it looks half written; "
            "run again when it is whole and ends with a line break."
        )


def _other_columns(panel: Panel, schema: Schema) -> str | None:
    now, then = (*panel.channels, *panel.known), (*schema.channels, *schema.reading.known)
    lost, new = [name for name in then if name not in now], [name for name in now if name not in then]
    changes = [f"{verb} {listed(names)}" for verb, names in (("lost", lost), ("gained", new)) if names]
    if not changes and (set(panel.targets), set(panel.known)) != (set(schema.targets), set(schema.reading.known)):
        changes = ["other columns to forecast, or known in advance"]
    if panel.has_ids != schema.layout.pooled:
        changes.append("gained an id column" if panel.has_ids else "lost its id column")
    return f"The columns have changed: the table has {' and '.join(changes)}." if changes else None


def _with_future(panel: Panel, future: Panel | None, feed: Feed, reading: ReadOptions) -> Panel:
    """The known columns over the horizon become rows ahead, so that a hole in them shows before any training."""
    if future is None and not panel.known:
        return panel
    ahead, _ = future_known(panel, future, reading, feed.timing.steps_by_end(panel))
    return replace(panel, items=tuple(replace(item, ahead=ahead.get(item.id)) for item in panel.items))
