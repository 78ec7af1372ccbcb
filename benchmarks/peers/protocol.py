"""The tables, the windows that every model is scored on, and the scoring."""

from dataclasses import dataclass

import numpy as np
import torch

from benchmarks.peers.job import Job
from pipeline.scorer import ProtocolScorer
from ssol.training.rows import markov_mask, spread_indices

_TUNING_WINDOWS = 100


@dataclass(frozen=True)
class Table:
    label: str
    data_set: str
    """Its name in the pipeline's catalogue."""
    start: str
    freq: str
    cycle: int
    ends: tuple[int, int, int]
    """The rows at which training, validation and test end."""
    windows: int
    batch: int
    history: int = 0
    """The rows that ssol chooses to read before a forecast."""
    task: str = "forecast"
    length: int = 192
    stride: int | None = None
    """Without one, the windows are spread over the test rows and over the cycle."""
    from_end: bool = False
    """Whether the rows are the data set's last, not its first."""


_ETTH1 = ("ETTh1", "2016-07-01", "h", 24, (8640, 11520, 14400))
TABLES = {
    "etth1": Table("ETTh1", *_ETTH1, windows=113, batch=16, history=1008, stride=24),
    "weather": Table("Weather", "Weather", "2020-01-01 00:10", "10min", 144, (36887, 42157, 52696), 40, 10, 2688),
    "solar-end": Table(
        "The end of Solar", "Solar", "2006-10-19 08:00", "10min", 144, (7425, 8487, 10608), 10, 2, 2688, from_end=True
    ),
    "etth1-gaps": Table("Gaps in ETTh1", *_ETTH1, windows=3, batch=3, task="impute", length=48),
}


def origins_of(table: Table, *, tuning: bool = False) -> np.ndarray:
    first, stop = table.ends[:2] if tuning else table.ends[1:]
    if table.stride and not tuning:
        return first + table.stride * np.arange(table.windows)
    count = _TUNING_WINDOWS if tuning else table.windows
    return first + spread_indices(stop - first - table.length + 1, count).numpy()


def job_for(table: Table, values: np.ndarray, *, tuning: bool = False) -> Job:
    origins = origins_of(table, tuning=tuning)
    shape = (len(origins), values.shape[1], table.length)
    hidden = np.ones(shape, bool)
    if table.task == "impute":
        hidden = markov_mask(shape, 0.5, 3.0, torch.Generator().manual_seed(0)).numpy()
    values = values[-table.ends[2] :] if table.from_end else values[: table.ends[2]]
    return Job(
        values, origins, hidden.swapaxes(1, 2), table.start, table.freq, table.cycle, *table.ends[:2], table.batch
    )


def score(job: Job, answers: np.ndarray, *, has_paths: bool) -> dict[str, float]:
    """Scores in standardised units, of answers [window, sample or level, row, channel] in the data's.

    ssol keeps a channel that was never negative so. Every model's answers get that same floor here, and quantiles
    that cross are sorted.
    """
    floor = np.where((job.values[: job.validation_end] >= 0).all(0), 0, -np.inf)
    scorer = ProtocolScorer(bounds=(job.standard(floor), np.full(job.channels, np.inf)))
    truth = job.standard(np.where(job.hidden, job.values[job.window_rows(slice(None))], np.nan))
    for answer, observed in zip(answers, truth, strict=True):
        standard = job.standard(np.maximum(answer, floor))[None]
        if has_paths:
            scorer.update(standard, observed[None])
        else:
            scorer.update_quantiles(np.sort(np.moveaxis(standard, 1, -1)), observed[None])
    return scorer.scores()
