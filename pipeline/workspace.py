"""A copy of the pipeline with other parameters. With its own dvc.lock and no git, it leaves the checkout clean."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

ROOT = Path(__file__).resolve().parents[1]


def overlaid(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(name), Mapping)
        merged[name] = overlaid(base[name], value) if nested else value
    return merged


def lay_out(folder: Path, changes: Mapping[str, Any]) -> None:
    """Make the copy, or bring it up to date. What it has already built stays, for DVC to judge."""
    for source in ("pipeline", "src/ssol", "metrics/published", "metrics/channels"):
        shutil.rmtree(folder / source, ignore_errors=True)
        shutil.copytree(ROOT / source, folder / source, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / ".dvc").mkdir(exist_ok=True)
    for name in ("dvc.yaml", ".dvcignore", ".dvc/config"):
        shutil.copyfile(ROOT / name, folder / name)
    (folder / ".dvc/config.local").write_text("[core]\n    no_scm = true\n", encoding="utf-8")
    yaml = YAML(typ="safe")
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(overlaid(yaml.load(ROOT / "params.yaml"), changes), folder / "params.yaml")
