"""DeepAR (Salinas et al. 2020) from gluonts: one series a channel, with the channel as a static feature."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from gluonts.torch import DeepAREstimator
from gluonts.torch.model.predictor import PyTorchPredictor

from benchmarks.peers.entrants import Entrant
from benchmarks.peers.entrants.lightning import trainer_options
from benchmarks.peers.job import SAMPLES

_BATCHES_AN_EPOCH = 50
_VALIDATION_SERIES = 128
# gluonts picks lags of up to 1,200 rows by the frequency, and reads them before its context.
_LONGEST_LAG = 1200


class Forecaster(Entrant):
    trains = True

    def series(self, spans: list[tuple[int, int]]) -> list[dict[str, Any]]:
        job = self.job
        standard, stamps = job.standard(job.values), job.timestamps()
        return [
            {
                "start": pd.Period(stamps[max(0, first)], job.freq),
                "target": standard[max(0, first) : stop, channel],
                "feat_static_cat": np.array([channel]),
            }
            for first, stop in spans
            for channel in range(job.channels)
        ]

    def train(self) -> None:
        job, lookback = self.job, self.options["lookback"]
        estimator = DeepAREstimator(
            job.freq,
            job.length,
            context_length=lookback,
            num_feat_static_cat=1,
            cardinality=[job.channels],
            scaling=False,  # the channels are standardised already
            num_parallel_samples=SAMPLES,
            num_batches_per_epoch=_BATCHES_AN_EPOCH,
            trainer_kwargs={
                "max_epochs": self.options["steps"] // _BATCHES_AN_EPOCH,
                **trainer_options(job.device, self.folder),
            },
        )
        # gluonts validates on the last window of each series, and keeps the epoch that did best.
        count = max(2, _VALIDATION_SERIES // job.channels)
        ends = np.linspace(job.training_end + job.length, job.validation_end, count).astype(int)
        held_out = self.series([(end - job.length - lookback - _LONGEST_LAG, end) for end in ends])
        predictor = estimator.train(self.series([(0, job.training_end)]), held_out, cache_data=True)
        (self.folder / "model").mkdir(exist_ok=True)
        predictor.serialize(self.folder / "model")

    def load(self) -> None:
        self.predictor = PyTorchPredictor.deserialize(self.folder / "model", device=self.job.device)

    def request(self, windows: slice) -> Callable[[], Any]:
        rows = self.options["lookback"] + _LONGEST_LAG
        series = self.series([(origin - rows, origin) for origin in self.job.origins[windows]])
        return lambda: [forecast.samples for forecast in self.predictor.predict(series, num_samples=SAMPLES)]

    def collect(self, answer: Any) -> np.ndarray:
        job = self.job
        return job.restore(np.reshape(answer, (-1, job.channels, SAMPLES, job.length)).transpose(0, 2, 3, 1))
