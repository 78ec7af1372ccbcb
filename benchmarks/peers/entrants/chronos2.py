"""Chronos-2 (Ansari et al. 2025), zero-shot, with all channels of a window as one multivariate series."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from chronos import Chronos2Pipeline

from benchmarks.peers.entrants import Entrant
from benchmarks.peers.job import LEVELS


class Forecaster(Entrant):
    has_paths = False

    def load(self) -> None:
        self.pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map=self.job.device)

    def request(self, windows: slice) -> Callable[[], Any]:
        history = self.job.values[self.job.history_rows(windows, self.options["lookback"])]
        inputs = torch.tensor(history, dtype=torch.float32).transpose(1, 2)
        return lambda: self.pipeline.predict_quantiles(inputs, self.job.length, LEVELS)[0]

    def collect(self, answer: Any) -> np.ndarray:
        return torch.stack(answer).permute(0, 3, 2, 1).cpu().numpy()
