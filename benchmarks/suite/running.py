"""From a fev task to one model's scores on it."""

import os
import pickle
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import datasets
import fev
import numpy as np

from benchmarks.peers.environment import ROOT, peers_python, worker_variables
from benchmarks.suite.windows import Exam, Series
from pipeline.download import MIRROR
from ssol.errors import DataError, TrainingError

_BAND = (0.1, 0.9)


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


def _columns(row: dict[str, Any], names: list[str], rows: int) -> np.ndarray:
    return np.array([row[name] for name in names], np.float64).reshape(len(names), rows).T


def exam_of(task: fev.Task) -> Exam:
    """Known columns that are not numbers, and those known only of the past, are shown to no model."""
    features = task.load_full_dataset(num_proc=1).features
    known = [name for name in task.known_dynamic_columns if "string" not in features[name].feature.dtype]

    def series(past: dict[str, Any], future: dict[str, Any]) -> Series:
        whole = {name: np.concatenate((past[name], future[name])) for name in (task.timestamp_column, *known)}
        stamps = whole[task.timestamp_column]
        targets = _columns(past, task.target_columns, len(stamps) - task.horizon)
        return Series(str(past[task.id_column]), stamps, targets, _columns(whole, known, len(stamps)))

    inputs = (window.get_input_data() for window in task.iter_windows(num_proc=1))
    windows = [[*map(series, *(part.with_format("numpy", dtype=None) for part in pair))] for pair in inputs]
    return Exam(windows, task.horizon, task.seasonality, sorted({*task.quantile_levels, 0.5, *_BAND}))


def answers_of(model: str, exam: Exam) -> tuple[list[np.ndarray], dict[str, float]]:
    python = sys.executable if model.startswith("ssol") else peers_python()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "exam.pickle").write_bytes(pickle.dumps(exam))
        command = [python, "-m", "benchmarks.suite.entrants", model, folder]
        done = subprocess.run(command, cwd=ROOT, env=worker_variables(1), capture_output=True, text=True, check=False)
        if done.returncode:
            raise TrainingError(f"{model} failed: {done.stderr.strip().splitlines()[-1:]}")
        return pickle.loads(Path(folder, "answers.pickle").read_bytes())


def scores_of(task: fev.Task, levels: list[float], answers: list[np.ndarray]) -> dict[str, float]:
    """fev's own, of the median and the quantiles; the WQL of all windows pooled; and the share inside the 80% band."""
    wanted = {"predictions": 0.5} | {str(level): level for level in task.quantile_levels}

    def predictions(answer: np.ndarray) -> datasets.DatasetDict:
        by_target = zip(task.target_columns, answer.astype(np.float64).transpose(2, 3, 0, 1), strict=True)
        tables = {name: {key: one[levels.index(level)] for key, level in wanted.items()} for name, one in by_target}
        return datasets.DatasetDict({name: datasets.Dataset.from_dict(table) for name, table in tables.items()})

    summary = task.evaluation_summary([predictions(answer) for answer in answers], model_name="")
    truths = (window.get_ground_truth().with_format("numpy") for window in task.iter_windows(num_proc=1))
    truth = np.concatenate([np.stack([one[name][:] for name in task.target_columns], -1) for one in truths])
    quantiles, truth = np.concatenate(answers)[~np.isnan(truth)], truth[~np.isnan(truth)].astype(np.float64)
    errors = truth[:, None] - quantiles
    low, high = (errors[:, levels.index(level)] for level in _BAND)
    return {
        **{name.lower(): summary[name] for name in ("MASE", "WQL", "SQL") if name in summary},
        "pooled_wql": 2 * float((errors * (np.array(levels) - (errors < 0))).mean() / np.abs(truth).mean()),
        "coverage": float(((low >= 0) & (high <= 0)).mean()),
    }
