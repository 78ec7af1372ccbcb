"""Baselines of the paper that a library has, at sizes that a processor can train."""

from collections.abc import Callable
from typing import Any

import numpy as np
from neuralforecast import NeuralForecast, models
from neuralforecast.core import MODEL_FILENAME_DICT
from neuralforecast.losses.pytorch import MSE

from benchmarks.peers.entrants import Entrant, nhits
from benchmarks.peers.entrants.lightning import trainer_options

_SMALL_BATCH, _PATHS = 2, 8


class _Point(nhits.Forecaster):
    """Trained by squared error, as published, with a learning rate that halves as it goes."""

    def common(self) -> dict[str, Any]:
        return {
            "h": self.job.length,
            "input_size": self.options["lookback"],
            "loss": MSE(),
            "max_steps": self.options["steps"],
            "num_lr_decays": 4,
            "training_data_availability_threshold": 1.0,
            "enable_checkpointing": False,
            **trainer_options(self.job.device, self.folder),
        }

    def collect(self, answer: Any) -> np.ndarray:
        points = answer.sort_values(["unique_id", "ds"]).drop(columns=["unique_id", "ds"]).to_numpy()
        return self.job.restore(points.reshape(-1, 1, self.job.channels, self.job.length).swapaxes(2, 3))


class PatchTST(_Point):
    def network(self) -> Any:
        size = {"hidden_size": 64, "linear_hidden_size": 128, "n_heads": 4, "encoder_layers": 2}
        batches = {"batch_size": nhits.PIECES_A_BATCH, "windows_batch_size": 128}
        return models.PatchTST(**size, **batches, **self.common(), learning_rate=1e-3, revin_subtract_last=False)


class StandardisingTimesNet(models.TimesNet):
    """Standardises each window within the network, as published.

    The library's own scaler takes the loss in the window's units, where one nearly flat window outweighs all others.
    """

    def forward(self, windows_batch: dict[str, Any]) -> Any:
        past = windows_batch["insample_y"]
        mean, scale = past.mean(1, keepdim=True), (past.var(1, keepdim=True, correction=0) + 1e-5).sqrt()
        return super().forward(windows_batch | {"insample_y": (past - mean) / scale}) * scale + mean


MODEL_FILENAME_DICT[StandardisingTimesNet.__name__.lower()] = StandardisingTimesNet


class TimesNet(_Point):
    def network(self) -> Any:
        size = {"hidden_size": 16, "conv_hidden_size": 16, "top_k": 3, "num_kernels": 3, "encoder_layers": 1}
        batches = {"batch_size": nhits.PIECES_A_BATCH, "windows_batch_size": 32}
        return StandardisingTimesNet(**size, **batches, **self.common(), learning_rate=3e-3, scaler_type="identity")


class ITransformer(_Point):
    """It reads all channels of one window at once."""

    def train(self) -> None:
        job = self.job
        size = {"n_series": job.channels, "hidden_size": 128, "d_ff": 128, "windows_batch_size": 32}
        model = NeuralForecast([models.iTransformer(**size, **self.common(), learning_rate=5e-4)], freq=job.freq)
        model.fit(self.long_table(np.arange(job.training_end)[None]))
        model.save(str(self.folder / "model"), save_dataset=False, overwrite=True)

    def request(self, windows: slice) -> Callable[[], Any]:
        tables = [self.long_table(rows[None]) for rows in self.job.history_rows(windows, self.options["lookback"])]
        return lambda: [self.model.predict(table) for table in tables]

    def collect(self, answer: Any) -> np.ndarray:
        return np.concatenate([_Point.collect(self, one) for one in answer])


class Diffusion(Entrant):
    """pypots's CSDI forecaster, with one narrow layer and ten steps."""

    trains = True

    def build(self) -> Any:
        from pypots.forecasting import CSDI
        from pypots.optim import Adam

        job, embeddings = self.job, {"d_time_embedding": 16, "d_feature_embedding": 8, "d_diffusion_embedding": 16}
        shape = self.options["lookback"], job.channels, job.length, job.channels
        size = {"n_layers": 1, "n_heads": 1, "n_channels": 16, "n_diffusion_steps": 10, "beta_end": 0.9, **embeddings}
        training = {"batch_size": _SMALL_BATCH, "epochs": 1, "optimizer": Adam(lr=5e-3)}
        return CSDI(*shape, **size, **training, device=job.device, verbose=False)

    def train(self) -> None:
        job, lookback, model = self.job, self.options["lookback"], self.build()
        count = self.options["steps"] * _SMALL_BATCH
        starts = np.random.default_rng(0).integers(job.training_end - lookback - job.length, size=count)
        windows = job.standard(job.values)[starts[:, None] + np.arange(lookback + job.length)]
        model.fit({"X": windows[:, :lookback], "X_pred": windows[:, lookback:]})
        model.save(str(self.folder / "model.pypots"), overwrite=True)

    def load(self) -> None:
        self.model = self.build()
        self.model.load(str(self.folder / "model.pypots"))

    def request(self, windows: slice) -> Callable[[], Any]:
        histories = self.job.standard(self.job.values[self.job.history_rows(windows, self.options["lookback"])])
        # pypots insists on a future, of which it reads nothing.
        given = {"X": histories, "X_pred": np.zeros((len(histories), self.job.length, self.job.channels), np.float32)}
        return lambda: self.model.predict(given, n_sampling_times=_PATHS)["forecasting"]

    def collect(self, answer: Any) -> np.ndarray:
        return self.job.restore(answer[:, :, -self.job.length :])
