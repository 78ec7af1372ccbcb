"""CSDI (Tashiro et al. 2021) from pypots, at the size and with the 50 steps of its paper."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pypots.imputation import CSDI

from benchmarks.peers.entrants import Entrant
from benchmarks.peers.job import SAMPLES

_BATCH = 16


class Imputer(Entrant):
    trains = True

    def build(self) -> CSDI:
        job = self.job
        return CSDI(
            job.length,
            job.channels,
            n_layers=4,
            n_heads=8,
            n_channels=64,
            d_time_embedding=128,
            d_feature_embedding=16,
            d_diffusion_embedding=128,
            batch_size=_BATCH,
            epochs=1,
            device=job.device,
            verbose=False,
        )

    def train(self) -> None:
        job, model = self.job, self.build()
        starts = np.random.default_rng(0).integers(job.training_end - job.length, size=self.options["steps"] * _BATCH)
        model.fit({"X": job.standard(job.values)[starts[:, None] + np.arange(job.length)]})
        model.save(str(self.folder / "model.pypots"), overwrite=True)

    def load(self) -> None:
        self.model = self.build()
        self.model.load(str(self.folder / "model.pypots"))

    def request(self, windows: slice) -> Callable[[], Any]:
        gaps = self.job.standard(self.job.with_gaps(windows))
        return lambda: self.model.predict({"X": gaps}, n_sampling_times=SAMPLES)["imputation"]

    def collect(self, answer: Any) -> np.ndarray:
        return self.job.restore(answer)
