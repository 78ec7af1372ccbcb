"""NHITS (Challu et al. 2023) from neuralforecast, with the quantile loss at the scorer's levels."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import MQLoss
from neuralforecast.models import NHITS

from benchmarks.peers.entrants import Entrant
from benchmarks.peers.entrants.lightning import trainer_options
from benchmarks.peers.job import LEVELS

# neuralforecast copies every window of a batch's series at each step: 4 GB on Weather. Cut into overlapping pieces,
# the series hold the same windows, and a step copies few of them.
_WINDOWS_A_PIECE = 128
PIECES_A_BATCH = 24


class Forecaster(Entrant):
    has_paths, trains = False, True

    def long_table(self, rows: np.ndarray) -> pd.DataFrame:
        """One series for each window and channel, from rows [window, row]."""
        job = self.job
        series = job.standard(job.values[rows]).transpose(0, 2, 1)
        stamps = job.timestamps()[rows.repeat(job.channels, 0).ravel()]
        ids = np.arange(len(rows) * job.channels).repeat(rows.shape[1])
        return pd.DataFrame({"unique_id": ids, "ds": stamps, "y": series.ravel()})

    def network(self) -> Any:
        job, options = self.job, self.options
        return NHITS(
            h=job.length,
            input_size=options["lookback"],
            loss=MQLoss(quantiles=LEVELS),
            scaler_type=options["scaler"],
            max_steps=options["steps"],
            batch_size=PIECES_A_BATCH,
            windows_batch_size=256,
            training_data_availability_threshold=1.0,
            enable_checkpointing=False,
            **trainer_options(job.device, self.folder),
        )

    def train(self) -> None:
        job, options = self.job, self.options
        model = NeuralForecast([self.network()], freq=job.freq)
        rows = options["lookback"] + job.length + _WINDOWS_A_PIECE - 1
        firsts = np.arange(0, job.training_end - rows + _WINDOWS_A_PIECE, _WINDOWS_A_PIECE)
        model.fit(self.long_table(firsts.clip(max=job.training_end - rows)[:, None] + np.arange(rows)))
        model.save(str(self.folder / "model"), save_dataset=False, overwrite=True)

    def load(self) -> None:
        self.model = NeuralForecast.load(str(self.folder / "model"))

    def request(self, windows: slice) -> Callable[[], Any]:
        table = self.long_table(self.job.history_rows(windows, self.options["lookback"]))
        return lambda: self.model.predict(table)

    def collect(self, answer: Any) -> np.ndarray:
        job = self.job
        quantiles = answer.sort_values(["unique_id", "ds"]).drop(columns=["unique_id", "ds"]).to_numpy()
        return job.restore(quantiles.reshape(-1, job.channels, job.length, len(LEVELS)).transpose(0, 3, 2, 1))
