"""From a fev task to one model's scores on it."""

import os
import pickle
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from subprocess import PIPE, Popen
from threading import Lock
from typing import IO, Any, cast

import datasets
import fev
import numpy as np
import pyarrow as pa

from benchmarks.peers.environment import ROOT, peers_python, worker_variables
from benchmarks.suite.entrants import is_peer
from benchmarks.suite.windows import Exam, Series, Sitting
from pipeline.download import MIRROR
from ssol.errors import DataError, TrainingError

_BAND = (0.1, 0.9)
_LINES_OF_AN_ERROR = 12
_BUILDING = Lock()


def load_tasks(path: Path) -> list[fev.Task]:
    datasets.disable_progress_bars()
    return fev.Benchmark.from_yaml(path).tasks


def _mirrored(task: fev.Task, mirror: str) -> fev.Task:
    """Its data is the file that has its name, where a lone target may go by fev's usual name and not its own."""
    path = f"{mirror.rstrip('/')}/{task.task_name}.parquet"
    columns = datasets.load_dataset("parquet", data_files=path, split="train").column_names
    target = task.target if task.is_multivariate or task.target in columns else "target"
    return replace(task, dataset_path=path, dataset_config=None, target=target)


def with_data(task: fev.Task) -> fev.Task:
    """Loaded from the mirror if one is set, and else from its own address."""
    mirror = os.environ.get(MIRROR)
    try:
        task = _mirrored(task, mirror) if mirror else task
        task.load_full_dataset(num_proc=1)
    except (RuntimeError, OSError) as error:
        cure = f"set {MIRROR} to a folder that holds {task.task_name}.parquet in fev's schema"
        source = mirror or task.dataset_path
        raise DataError(f"Cannot get the data of {task.task_name} from {source}; {cure}.") from error
    return task


def exam_of(task: fev.Task) -> Exam:
    """Columns of text that change with time are shown to no model."""
    features = task.load_full_dataset(num_proc=1).features
    known, past_only = (
        [name for name in names if "string" not in features[name].feature.dtype]
        for names in (task.known_dynamic_columns, task.past_dynamic_columns)
    )

    def series(past: dict[str, Any], future: dict[str, Any]) -> Series:
        whole = {name: np.concatenate((past[name], future[name])) for name in (task.timestamp_column, *known)}
        static = {name: past[name] for name in task.static_columns}
        return Series(
            str(past[task.id_column]),
            whole[task.timestamp_column],
            np.array([past[name] for name in task.target_columns], np.float64).T,
            {name: whole[name].astype(np.float64) for name in known},
            {name: past[name].astype(np.float64) for name in past_only},
            {name: str(one) if isinstance(one, str) else float(np.float64(one)) for name, one in static.items()},
        )

    inputs = (window.get_input_data() for window in task.iter_windows(num_proc=1))
    windows = [[*map(series, *(part.with_format("numpy", dtype=None) for part in pair))] for pair in inputs]
    levels = sorted({*task.quantile_levels, 0.5, *_BAND})
    return Exam(windows, task.target_columns, task.horizon, task.seasonality, levels)


class Worker:
    """A model's process. It sits one task after another, since to start takes longer than most of them do."""

    def __init__(self) -> None:
        self._model: str | None = None
        self._open = ExitStack()

    def answers(self, model: str, exam: Exam) -> Sitting:
        if model != self._model:
            self._start(model)
        try:
            self._exams.write(pickle.dumps(exam))
            self._exams.flush()
            return pickle.load(self._answers)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._model, status = None, self._process.wait()
            self._errors.seek(0)
            last = self._errors.read().decode(errors="replace").splitlines()[-_LINES_OF_AN_ERROR:]
            raise TrainingError("\n".join([f"its process ended with status {status}:", *last])) from None

    def _start(self, model: str) -> None:
        self.close()
        with _BUILDING:
            python = peers_python() if is_peer(model) else sys.executable
        self._errors = self._open.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        command, variables = [python, "-m", "benchmarks.suite.entrants", model], worker_variables(1)
        process = Popen(command, cwd=ROOT, env=variables, stdin=PIPE, stdout=PIPE, stderr=self._errors)
        self._process, self._model = self._open.enter_context(process), model
        self._exams, self._answers = cast("tuple[IO[bytes], IO[bytes]]", (process.stdin, process.stdout))

    def close(self) -> None:
        self._model = None
        with suppress(BrokenPipeError):  # it died before it had read its exam
            self._open.close()


def _dataset(columns: dict[str, np.ndarray]) -> datasets.Dataset:
    """Without a fingerprint of its own, `datasets` hashes it for longer than ssol takes to forecast."""
    return datasets.Dataset(pa.table({name: list(rows) for name, rows in columns.items()}), fingerprint="predictions")


def truths_of(task: fev.Task) -> list[np.ndarray]:
    """Each window's [series, row, target]."""
    truths = (window.get_ground_truth().with_format("numpy", dtype=None) for window in task.iter_windows(num_proc=1))
    return [np.stack([one[name][:] for name in task.target_columns], -1).astype(np.float64) for one in truths]


def scores_of(task: fev.Task, levels: list[float], answers: list[np.ndarray]) -> dict[str, float]:
    """fev's own, of the median and the quantiles; the WQL of all windows pooled; and the share inside the 80% band."""
    wanted = {"predictions": 0.5} | {str(level): level for level in task.quantile_levels}

    def predictions(answer: np.ndarray) -> datasets.DatasetDict:
        by_target = zip(task.target_columns, answer.astype(np.float64).transpose(2, 3, 0, 1), strict=True)
        tables = {name: {key: one[levels.index(level)] for key, level in wanted.items()} for name, one in by_target}
        return datasets.DatasetDict({name: _dataset(table) for name, table in tables.items()})

    summary = task.evaluation_summary([predictions(answer) for answer in answers], model_name="")
    truth = np.concatenate(truths_of(task))
    quantiles, truth = np.concatenate(answers)[~np.isnan(truth)], truth[~np.isnan(truth)]
    errors = truth[:, None] - quantiles
    low, high = (errors[:, levels.index(level)] for level in _BAND)
    return {
        **{name.lower(): summary[name] for name in ("MASE", "WQL", "SQL") if name in summary},
        "pooled_wql": 2 * float((errors * (np.array(levels) - (errors < 0))).mean() / np.abs(truth).mean()),
        "coverage": float(((low >= 0) & (high <= 0)).mean()),
    }
