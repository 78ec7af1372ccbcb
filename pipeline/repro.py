"""`dvc repro`, with any of its arguments, and with one Prefect server for all stages instead of one for each."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from pipeline.stage import run_stage
from ssol.ops.runtime import prefect_server, require


def dvc(words: Sequence[str], folder: Path = Path()) -> int:
    """Stages call `python`, which must be this one even if the environment is not active."""
    require("dvc")
    path = os.pathsep.join((str(Path(sys.executable).parent), os.environ.get("PATH", "")))
    return subprocess.call([sys.executable, "-m", "dvc", *words], cwd=folder, env=os.environ | {"PATH": path})


def repro(*words: str) -> None:
    with prefect_server():
        status = dvc(["repro", *words])
    sys.exit(status)


if __name__ == "__main__":
    run_stage(repro)
