"""A copy of the pipeline with other parameters. With its own dvc.lock and no git, it leaves the checkout clean."""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from pipeline.repro import dvc
from pipeline.stage import overlaid
from ssol.errors import SsolError
from ssol.ops.runtime import prefect_server

ROOT = Path(__file__).resolve().parents[1]
STUDIES = ("checks", "peers", "horizons", "ablations", "imputation", "references")


def only(datasets: Sequence[str], **studies: Sequence[str]) -> dict[str, list[str]]:
    """The `enabled` of a copy that forecasts these data sets, and takes no study but those named."""
    lists = {"tables": datasets, "datasets": datasets, **dict.fromkeys(STUDIES, ()), **studies}
    return {name: list(entries) for name, entries in lists.items()}


def lay_out(folder: Path, changes: Mapping[str, Any]) -> None:
    """Make the copy, or bring it up to date. What it has already built stays, for DVC to judge."""
    for source in ("pipeline", "benchmarks", "src/ssol", "metrics/published", "metrics/benchmarks"):
        shutil.rmtree(folder / source, ignore_errors=True)
        shutil.copytree(ROOT / source, folder / source, ignore=shutil.ignore_patterns("__pycache__", "cpu-*", "cuda"))
    (folder / ".dvc").mkdir(exist_ok=True)
    for name in ("dvc.yaml", ".dvcignore", ".dvc/config"):
        shutil.copyfile(ROOT / name, folder / name)
    (folder / ".dvc/config.local").write_text("[core]\n    no_scm = true\n", encoding="utf-8")
    yaml = YAML(typ="safe")
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(overlaid(yaml.load(ROOT / "params.yaml"), changes), folder / "params.yaml")


def run_copy(folder: Path, changes: Mapping[str, Any], words: Sequence[str]) -> None:
    """`dvc repro` with these words, in a copy."""
    lay_out(folder, changes)
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "WARNING")
    print("Starting Prefect, which takes half a minute the first time.", file=sys.stderr)
    with prefect_server():
        if dvc(["repro", *words], folder):
            raise SsolError("A stage failed; mend what it says above and run this again, which resumes.")
