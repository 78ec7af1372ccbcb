"""One model's own process: `python -m benchmarks.peers.worker ADAPTER FOLDER score|time`.

It reads FOLDER/job.npz, trains unless FOLDER holds a trained model, and writes measured.json and answers.npy there.
"""

import json
import pkgutil
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.memory import peak_mib
from benchmarks.peers.entrants import Entrant
from benchmarks.peers.job import Job

_REPEAT_SECONDS = 2.0
# A call this slow needs no warming up, and is not worth repeating.
_SLOW_SECONDS = 10.0


def timed(call: Callable[[], Any], job: Job) -> tuple[Any, float]:
    """CPU time on one thread, which other work on the machine disturbs least; otherwise the time that passes."""
    clock = time.process_time if job.device == "cpu" and job.threads == 1 else time.perf_counter
    started = clock()
    answer = call()
    if job.device != "cpu":
        torch.cuda.synchronize(job.device)
    return answer, clock() - started


def typical_seconds(call: Callable[[], Any], job: Job) -> float:
    """The median of the calls that follow one to warm up."""
    first, taken = timed(call, job)[1], [0.0]
    if first > _SLOW_SECONDS:
        return first
    while sum(taken) < _REPEAT_SECONDS and len(taken) < 1000:
        taken.append(timed(call, job)[1])
    return statistics.median(taken[1:])


def train_once(entrant: Entrant) -> dict[str, float]:
    record = entrant.folder / "training.json"
    if entrant.trains and not record.exists():
        seconds, unfinished = timed(entrant.train, entrant.job)[1], record.with_suffix(".part")
        unfinished.write_text(json.dumps({"training_seconds": seconds, "training_peak_mib": peak_mib()}))
        unfinished.replace(record)
    return json.loads(record.read_text()) if entrant.trains else {}


def answer_all(entrant: Entrant) -> dict[str, float]:
    job, answers, seconds = entrant.job, [], 0.0
    for first in range(0, len(job.origins), job.batch):
        answer, taken = timed(entrant.request(slice(first, first + job.batch)), job)
        answers.append(entrant.collect(answer).astype(np.float32))
        seconds += taken
    measured = {"batched_seconds": seconds / len(job.origins), "peak_mib": peak_mib()}
    np.save(entrant.folder / "answers.npy", np.concatenate(answers))
    return measured | ({} if job.device == "cpu" else {"gpu_peak_mib": torch.cuda.max_memory_allocated() / 2**20})


def work(adapter: str, folder: Path, mode: str) -> None:
    job = Job.load(folder / "job.npz")
    torch.set_num_threads(job.threads)
    torch.manual_seed(0)
    np.random.seed(0)
    entrant: Entrant = pkgutil.resolve_name(f"benchmarks.peers.entrants.{adapter}")(job, folder)
    measured: dict[str, Any] = {**train_once(entrant), "has_paths": entrant.has_paths}
    entrant.load()
    measured["single_seconds"] = typical_seconds(entrant.request(slice(1)), job)
    if mode == "score":
        torch.manual_seed(0)
        measured |= answer_all(entrant)
    elif measured["single_seconds"] < _SLOW_SECONDS:
        count = min(job.batch, len(job.origins))
        measured["batched_seconds"] = typical_seconds(entrant.request(slice(count)), job) / count
    (folder / "measured.json").write_text(json.dumps(measured | entrant.facts()))


if __name__ == "__main__":
    work(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
