"""Running one model on one table in a process of its own, and storing the result."""

import hashlib
import json
import shutil
import subprocess
import sys
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.peers.environment import ROOT, peers_python, pinned_version, worker_variables
from benchmarks.peers.job import Job
from benchmarks.peers.protocol import TABLES, origins_of, score
from benchmarks.peers.roster import NHITS_CANDIDATES, ROSTER, Contender
from pipeline.cost import hardware
from ssol.errors import TrainingError
from ssol.files import write_json

FORMAT = 1
RESULTS = Path(__file__).with_name("results")
Result = dict[str, Any]


@dataclass(frozen=True)
class Bench:
    """One device and thread count. Each has results and trained models of its own."""

    device: str = "cpu"
    threads: int = 1
    results: Path = RESULTS
    work: Path = ROOT / "build" / "peers"
    started: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    """Marks the results that one run has timed."""

    @property
    def name(self) -> str:
        return f"cpu-{self.threads}" if self.device == "cpu" else "cuda"

    def path(self, table: str, model: str) -> Path:
        return self.results / self.name / table / f"{model}.json"

    def stored(self, table: str, model: str) -> Result | None:
        path = self.path(table, model)
        return json.loads(path.read_text()) if path.exists() else None

    def store(self, table: str, model: str, result: Result) -> None:
        self.path(table, model).parent.mkdir(parents=True, exist_ok=True)
        write_json(self.path(table, model), _rounded(result))

    def options(self, table: str, contender: Contender) -> dict[str, Any]:
        return contender.options_on(self.device, TABLES[table].history)

    def folder(self, table: str, contender: Contender) -> Path:
        """Named for the configuration, so that a changed one never meets an earlier model."""
        digest = hashlib.sha256(json.dumps([contender.adapter, self.options(table, contender)]).encode())
        return self.work / self.name / table / f"{contender.package}-{digest.hexdigest()[:8]}"

    def is_current(self, table: str, model: str) -> bool:
        result = self.stored(table, model) or {}
        wanted = FORMAT, self.options(table, ROSTER[model]), origins_of(TABLES[table]).tolist()
        return (result.get("format"), result.get("options"), result.get("origins")) == wanted

    def current(self, table: str) -> dict[str, Result]:
        """A table's results, without those of other windows or another configuration."""
        return {model: self.stored(table, model) or {} for model in ROSTER if self.is_current(table, model)}

    def forget(self, table: str, model: str) -> None:
        """The stored result stays until a new one replaces it."""
        shutil.rmtree(self.folder(table, ROSTER[model]), ignore_errors=True)

    def _work(self, table: str, contender: Contender, job: Job, mode: str) -> Result:
        folder = self.folder(table, contender)
        folder.mkdir(parents=True, exist_ok=True)
        options = self.options(table, contender)
        replace(job, device=self.device, threads=self.threads, options=options).save(folder / "job.npz")
        python = peers_python() if contender.is_peer else sys.executable
        command = [python, "-m", "benchmarks.peers.worker", contender.adapter, folder, mode]
        with (folder / "log.txt").open("w") as log:
            done = subprocess.run(command, cwd=ROOT, env=worker_variables(self.threads), stdout=log, stderr=log)
        if done.returncode:
            raise TrainingError(f"{contender.label} failed on {table}; see {folder / 'log.txt'}.")
        return json.loads((folder / "measured.json").read_text())

    def measure(self, table: str, contender: Contender, job: Job) -> Result:
        measured, answers = self._work(table, contender, job, "score"), self.folder(table, contender) / "answers.npy"
        scores = score(job, np.load(answers), has_paths=measured["has_paths"])
        answers.unlink()
        return {
            "format": FORMAT,
            "version": (pinned_version if contender.is_peer else version)(contender.package),
            "hardware": hardware(torch.device(self.device)),
            "options": self.options(table, contender),
            "scores": scores,
            **measured,
            "timed_together": self.started,
            "channels": job.channels,
            "origins": job.origins.tolist(),
        }

    def _to_time(self, table: str, contender: Contender) -> Contender:
        if (self.folder(table, contender) / "training.json").exists():
            return contender
        return replace(contender, options=self.options(table, contender) | contender.briefly, on_gpu={})

    def retime(self, pairs: list[tuple[str, str]], jobs: dict[str, Job]) -> None:
        """Time models one after another, and mark their results as timed together.

        A model too slow to be timed in a batch loses its earlier batched time, which is of another run.
        """
        timings = {(t, m): self._work(t, self._to_time(t, ROSTER[m]), jobs[t], "time") for t, m in pairs}
        for (table, model), measured in timings.items():
            times = {name: measured[name] for name in ("single_seconds", "batched_seconds") if name in measured}
            result = self.stored(table, model) or {}
            result.pop("batched_seconds", None)
            self.store(table, model, {**result, **times, "timed_together": self.started})

    def tune_nhits(self, job: Job) -> None:
        tried = []
        for options in NHITS_CANDIDATES:
            result = self.measure("etth1", replace(ROSTER["nhits"], options=options), job)
            tried.append({name: result[name] for name in ("options", "scores", "training_seconds")})
            self.store("tuning", "nhits", {"format": FORMAT, "candidates": tried})


def _rounded(content: Any) -> Any:
    if isinstance(content, dict):
        return {name: _rounded(value) for name, value in content.items()}
    if isinstance(content, list):
        return [_rounded(value) for value in content]
    return float(f"{content:.5g}") if isinstance(content, float) else content
