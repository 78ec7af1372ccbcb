"""The pipeline's stage `peer`: one of the paper's baselines, from a library, on the windows that comparisons share."""

import json
import math
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks.peers.environment import peers_python, worker_variables
from benchmarks.peers.job import Job
from pipeline.cost import Meter
from pipeline.parts import Parts
from pipeline.protocol import PlainWindows, origins_of_test, scored, window_facts
from pipeline.publishing import publish
from pipeline.stage import budgeted, device_name, param, run_stage
from ssol.config import check_choice
from ssol.devices import choose_device
from ssol.errors import TrainingError

ADAPTERS = {"patchtst": "PatchTST", "itransformer": "ITransformer", "timesnet": "TimesNet", "csdi": "Diffusion"}
_BATCH = 10


def _work(adapter: str, job: Job) -> tuple[np.ndarray, dict]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        job.save(folder / "job.npz")
        command = [peers_python(), "-m", "benchmarks.peers.worker", f"published:{adapter}", folder, "score"]
        done = subprocess.run(command, env=worker_variables(job.threads), capture_output=True, text=True, check=False)
        if done.returncode:
            raise TrainingError(f"{adapter} failed: {done.stderr.strip().splitlines()[-1:]}")
        return np.load(folder / "answers.npy"), json.loads((folder / "measured.json").read_text())


def peer(data: str, model: str, horizon: str) -> None:
    check_choice("peer", model, tuple(ADAPTERS))
    parts, device, steps, lookback = Parts.load(data), choose_device(device_name()), int(horizon), param("lookback")
    windows, effort = PlainWindows(parts, lookback, steps, torch.device("cpu")), budgeted("peer")
    origins = origins_of_test(parts, steps, budgeted("windows.compared"))
    options = {"lookback": lookback, "steps": math.ceil(param(f"peer_steps.{model}") * effort)}
    hidden = np.ones((len(origins), steps, 1), bool)
    timeline = str(parts.item.timestamps[0]), parts.panel.grid.freq, 1
    job = Job(windows.filled, origins, hidden, *timeline, *parts.ends[:2], _BATCH, str(device), options=options)
    answers, measured = _work(ADAPTERS[model], job)
    scorer = scored(parts, map(windows.batch, origins, answers))
    scores = scorer.scores()

    def reading(work: str, seconds: float, peak: float) -> dict:
        """The worker takes one time: the processor's, or on a GPU the time that passes."""
        spent = {"cpu_seconds": seconds, "wall_seconds": seconds, "peak_mib": round(peak)}
        return Meter().reading(work, device) | spent | {"threads": job.threads}

    scoring = measured["batched_seconds"] * len(origins)
    training = reading("training", measured["training_seconds"], measured["training_peak_mib"])
    content = {
        "study": "forecasting",
        "recipe": "peer",
        "variant": model,
        **window_facts(parts, steps, origins),
        "samples": answers.shape[1],
        # A point forecast has no bands to score.
        "scores": scores if answers.shape[1] > 1 else {name: scores[name] for name in ("mse", "mae", "rmse")},
        "work": [training | {"effort": effort, "settings": options}],
    }
    publish(parts, f"{model}-{steps}", content, reading("scoring", scoring, measured["peak_mib"]))


if __name__ == "__main__":
    run_stage(peer)
