"""Seasonal naive, with paths resampled from its own past errors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.peers.entrants import Entrant
from benchmarks.peers.job import SAMPLES
from ssol.scoring import naive_paths


class Forecaster(Entrant):
    def request(self, windows: slice) -> Callable[[], Any]:
        job = self.job
        return lambda: [
            naive_paths(job.values[:origin], job.length, job.cycle, SAMPLES, np.random.default_rng(origin))
            for origin in job.origins[windows]
        ]
