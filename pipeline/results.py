"""A result: one JSON file in git that is enough for the results page and for MLflow."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.stage import device_name, results_folder, sha256_of
from ssol.errors import DataError
from ssol.files import write_text

if TYPE_CHECKING:
    from ssol.model.model import Model

FORMAT_VERSION = 1
HEADLINE = ("mse", "mae", "ncrps", "coverage")
Result = dict[str, Any]


def plain(value: Any, digits: int = 6) -> Any:
    """Arrays as lists, and numbers short. What is not finite becomes null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(entry, digits) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry, digits) for entry in value]
    if isinstance(value, float) and not value.is_integer():
        return float(f"{value:.{digits}g}") if math.isfinite(value) else None
    return value


def write_compact(path: Path, content: Mapping[str, Any]) -> None:
    """JSON with one line for each entry of a list."""

    def text(value: Any) -> str:
        if isinstance(value, list) and value:
            return "[\n" + ",\n".join(f"    {json.dumps(entry)}" for entry in value) + "\n  ]"
        return json.dumps(value)

    path.parent.mkdir(parents=True, exist_ok=True)
    entries = plain({"format_version": FORMAT_VERSION, **content}).items()
    write_text(path, "{\n" + ",\n".join(f"  {json.dumps(key)}: {text(value)}" for key, value in entries) + "\n}\n")


def losses(curves: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"loop": loop, **vars(check)} for loop, curve in curves.items() for check in curve]


def record_of(folder: Path) -> Path:
    """The file in git that stands for a model: what its training took, and its weights' checksum."""
    return folder.with_name(f"{folder.name}.json")


def load_trained(folder: Path, work: Result | None = None) -> tuple["Model", Result]:
    """A trained model, and what a result says of it. Without `work`, that of its training is read from its record."""
    from ssol.model.model import WEIGHTS, load

    model = load(folder / "model", device_name())
    work = work or json.loads(record_of(folder).read_text(encoding="utf-8"))
    if sha256_of(folder / "model" / WEIGHTS) != work["weights_sha256"]:
        raise DataError(f"{folder} holds another model than {record_of(folder)} names; run its stage `train` again.")
    settings = {"lookback": model.lookback, "channels": len(model.channels), **model.settings.to_json()}
    work = work | {"model": (folder / "model").as_posix(), "settings": settings}
    described = {"recipe": model.settings.recipe, "seed": model.record.seed, "work": [work]}
    return model, described | {"losses": losses(model.record.curves)}


def read_result(path: Path) -> Result:
    try:
        result = json.loads(path.read_text(encoding="utf-8"))
        version = result["format_version"]
    except (ValueError, LookupError, TypeError) as error:
        raise DataError(f"{path} is not a result; restore it from git, or remove it and run dvc repro.") from error
    if version != FORMAT_VERSION:
        raise DataError(f"{path} has format version {version}, not {FORMAT_VERSION}; update this checkout.")
    return result


def result_paths(budget: str | None = None) -> list[Path]:
    """Those of a budget, or of the chosen one. Hidden files are writes that a kill cut short."""
    return sorted(results_folder(budget).rglob("[!.]*.json"))
