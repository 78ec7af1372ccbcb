"""What every stage starts from: the parameters, the places of its files, and its command line."""

import atexit
import copy
import gc
import hashlib
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML  # DVC's own parser; PyYAML would take 1e-3 for text

from ssol.errors import InputError, SettingError, SsolError

DATA = Path("data")
DOWNLOADS, PARTS, DEVICE = DATA / "downloads", DATA / "parts", DATA / "device.txt"


@lru_cache(maxsize=1)
def _parsed(text: str) -> Any:
    return YAML(typ="safe").load(text)


def param(name: str) -> Any:
    """The value at a dotted name in params.yaml. dvc.yaml must list each one that can change a stage's output."""
    value = _parsed(Path("params.yaml").read_text(encoding="utf-8"))
    for key in name.split("."):
        if not isinstance(value, dict) or key not in value:
            raise SettingError(f"params.yaml has no {name}; add it.")
        value = value[key]
    return copy.deepcopy(value)


def overlaid(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(name), Mapping)
        merged[name] = overlaid(base[name], value) if nested else value
    return merged


def budgeted(name: str) -> Any:
    return param(f"budgets.{param('budget')}.{name}")


def device_name() -> str:
    if not DEVICE.is_file():
        raise SettingError(f"{DEVICE} is missing; run: dvc repro device")
    return DEVICE.read_text(encoding="utf-8").strip()


def model_folder(data: str, run: str) -> Path:
    return Path("models", param("budget"), data, run)


def results_folder(budget: str | None = None) -> Path:
    return Path("metrics/results", budget or param("budget"))


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def run_stage(*commands: Callable[..., None]) -> None:
    """Call a function with the command line's words. Where there are several, the first word names it."""
    words = sys.argv[1:]
    named = commands if len(commands) == 1 else [one for one in commands if [one.__name__] == words[:1]]
    words = words if len(commands) == 1 else words[1:]
    try:
        inspect.signature(named[0]).bind(*words)
    except (IndexError, TypeError):
        print("pipeline: these are not this stage's arguments; dvc.yaml shows them.", file=sys.stderr)
        sys.exit(2)
    try:
        named[0](*words)
    except SsolError as error:
        print(f"pipeline: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
    atexit.register(gc.freeze)  # a last collection of all that torch made would take a second
