"""One adapter for each model. An adapter's module imports its library, so only its own process imports it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peers.job import Job


class Entrant(ABC):
    has_paths = True
    """Without paths, the second axis of a result holds the quantiles at LEVELS."""
    trains = False

    def __init__(self, job: Job, folder: Path) -> None:
        self.job, self.folder, self.options = job, folder, job.options

    def train(self) -> None:  # noqa: B027
        """Learn from the rows before `validation_end`, and leave the model in `folder`."""

    def load(self) -> None:  # noqa: B027
        pass

    @abstractmethod
    def request(self, windows: slice) -> Callable[[], Any]:
        """The library's public call, with its input made beforehand. Only the call is timed."""

    def collect(self, answer: Any) -> np.ndarray:
        """What the call gave, as [window, sample, row, channel] in the data's units."""
        return np.asarray(answer)

    def facts(self) -> dict[str, Any]:
        return {}
