"""A peer's quantiles, kept so that it can be scored again without being run."""

import hashlib
import json
from pathlib import Path

import numpy as np

from benchmarks.suite.windows import Exam, Sitting
from ssol.files import atomic_path


def _fingerprint(exam: Exam) -> str:
    digest = hashlib.sha256(repr((exam.targets, exam.horizon, exam.levels)).encode())
    for one in (one for window in exam.windows for one in window):
        for column in (one.targets, *one.known.values(), *one.past.values()):
            digest.update(column.tobytes())
    return digest.hexdigest()


def keep(path: Path, exam: Exam, sitting: Sitting, hardware: str) -> None:
    about = {"exam": _fingerprint(exam), "levels": sitting.levels, "seconds": sitting.seconds, "hardware": hardware}
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as temporary:
        np.savez(temporary, *sitting.quantiles, about=json.dumps(about))


def kept(path: Path, exam: Exam) -> tuple[Sitting, str] | None:
    """With the hardware that it was timed on; None if there is none for these very windows."""
    if not path.exists():
        return None
    with np.load(path, allow_pickle=False) as archive:
        about = json.loads(archive["about"].item())
        if about["exam"] != _fingerprint(exam):
            return None
        quantiles = [archive[f"arr_{number}"] for number in range(len(exam.windows))]
    return Sitting(quantiles, about["levels"], about["seconds"], []), about["hardware"]
