"""The suite's stage at a toy budget, on a fev benchmark file of its own."""

import json

import numpy as np
import pandas as pd
import pytest

from benchmarks.suite import page
from benchmarks.suite.__main__ import HERE, main
from benchmarks.suite.running import exam_of, load_tasks, scores_of

TASKS = """tasks:
  - {task_name: shops, dataset_path: absent/shops, horizon: 4, num_windows: 2, seasonality: 1, eval_metric: MASE,
     extra_metrics: [WQL], quantile_levels: [0.1, 0.5, 0.9], known_dynamic_columns: [price]}
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    """Two items that rise by 1 and by 2 a day."""
    days, price = pd.date_range("2024-01-01", periods=60).to_numpy(), np.random.default_rng(0).normal(size=60)
    rows = [{"id": str(n), "timestamp": days, "target": 100 + n * np.arange(60.0), "price": price} for n in (1, 2)]
    pd.DataFrame(rows).to_parquet(tmp_path / "shops.parquet")
    monkeypatch.setenv("SSOL_DATA_MIRROR", str(tmp_path))
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    (tmp_path / "tasks.yaml").write_text(TASKS)
    return tmp_path / "tasks.yaml"


def test_a_model_sees_no_future_and_the_last_value_scores_its_closed_form(file):
    (task,) = load_tasks(file)
    exam = exam_of(task)
    assert [(len(window[0].targets), len(window[0].known)) for window in exam.windows] == [(52, 56), (56, 60)]
    answers = [np.array([np.full((4, 1, 3), one.targets[-1]) for one in window]) for window in exam.windows]
    scores = scores_of(task, exam.levels, answers)
    assert (scores["mase"], scores["coverage"]) == pytest.approx((2.5, 0))


def test_any_benchmark_file_gives_results_a_page_and_a_picture(file, tmp_path):
    out = tmp_path / "out"
    assert main(["--file", str(file), "--out", str(out), "--models", "ssol-toy"]) == 0
    assert json.loads((out / "results" / "ssol-toy" / "shops.json").read_text())["mase"] < 0.5
    assert "| shops |" in (out / "suite.md").read_text() and (out / "images" / "suite.png").stat().st_size


def test_the_committed_page_is_that_of_the_committed_results(tmp_path):
    page.write_page(HERE / "results", [task.task_name for task in load_tasks(HERE / "tasks.yaml")], tmp_path / "p.md")
    assert (tmp_path / "p.md").read_text(encoding="utf-8") == page.PAGE.read_text(encoding="utf-8")
