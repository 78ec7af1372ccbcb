"""A feed: a table that keeps growing, and how it is retrained. Flags and `params.yaml` give the same settings."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from ssol.config import check_effort, preset, whole_number
from ssol.errors import InputError, OutputError, SettingError
from ssol.files import PathLike, check_output, same_file
from ssol.limits import check_samples
from ssol.messages import listed, printable, quoted
from ssol.methods.choice import method_for
from ssol.methods.method import Method
from ssol.results.result import DEFAULT_QUANTILES, check_quantiles
from ssol.tables import TABLE_SUFFIXES, ReadOptions

FORECASTS = "forecasts"
PATHS = ("data", "future", "out")
_FITTING = ("lookback", "validation", "recipe", "effort", "holidays", "bounds", "season")
_READING = tuple(option.name for option in fields(ReadOptions))
_TEXTS = (*PATHS, "device", "cron", "cron_timezone", "holidays")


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
