"""`make gpu`: all that waits for a GPU. Data sets named after it take the place of the usual ones."""

import shutil
import subprocess
import sys
from collections.abc import Sequence

from pipeline.repro import dvc
from pipeline.stage import param, run_stage
from pipeline.workspace import ROOT, only, run_copy
from ssol.devices import choose_device
from ssol.errors import SsolError

RESULTS = "metrics/results/full"
CHANGES = {"budget": "full", "device": "cuda", "tracking": {"store": ".."}}


def at_full_budget(datasets: Sequence[str]) -> None:
    """`paper` and `scored`. What has finished is kept, even if a later stage fails."""
    folder, enabled = ROOT / ".gpu", only(datasets, recipes=["paper", "scored"])
    try:
        run_copy(folder, {**CHANGES, "enabled": enabled}, ["--keep-going", "evaluate"])
    finally:
        if (folder / RESULTS).is_dir():
            shutil.copytree(folder / RESULTS, ROOT / RESULTS, dirs_exist_ok=True)
            dvc(["repro", "--single-item", "report"], ROOT)


def gpu(*datasets: str) -> None:
    choose_device("cuda")
    jobs = {
        "the CUDA tests": ["pytest", "-k", "trained_on_cuda", "tests/model/test_fitting.py"],
        "the GPU benchmark": ["benchmarks.peers", "--device", "cuda"],
    }
    failed = [name for name, words in jobs.items() if subprocess.call([sys.executable, "-m", *words], cwd=ROOT)]
    at_full_budget(datasets or param("enabled.datasets"))
    if failed:
        raise SsolError(f"The rest is done, but {' and '.join(failed)} failed; see above.")


if __name__ == "__main__":
    run_stage(gpu)
