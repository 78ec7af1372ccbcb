"""Running a measurement in a process of its own, so that the peak memory is its own too."""

import multiprocessing
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

RELEASE, _COMMIT = "0.3.0", "1d84a9d"


def afresh(task: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(task, *arguments).result()


@contextmanager
def released_source() -> Iterator[str]:
    """A folder with the last release's package, from git's history."""
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "release.zip")
        subprocess.run(["git", "archive", "-o", archive, f"{_COMMIT}:src"], cwd=Path(__file__).parents[1], check=True)
        shutil.unpack_archive(archive, folder)
        yield folder


def as_released(task: Callable[..., Any], *arguments: object) -> Any:
    """With that release in place of this ssol: a spawned process starts with its parent's path."""
    with released_source() as folder, patch.object(sys, "path", [folder, *sys.path]):
        return afresh(task, *arguments)
