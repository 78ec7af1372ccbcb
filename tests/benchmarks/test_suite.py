"""The suite's stage at a toy budget, on a fev benchmark file of its own."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from benchmarks.suite import page
from benchmarks.suite.__main__ import HERE, main
from benchmarks.suite.running import exam_of, load_tasks, scores_of, with_data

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
    task = with_data(*load_tasks(file))
    exam = exam_of(task)
    assert [(len(window[0].targets), len(window[0].known)) for window in exam.windows] == [(52, 56), (56, 60)]
    answers = [np.array([np.full((4, 1, 3), one.targets[-1]) for one in window]) for window in exam.windows]
    scores = scores_of(task, exam.levels, answers)
    assert (scores["mase"], scores["coverage"]) == pytest.approx((2.5, 0))


@pytest.mark.parametrize(("source", "column"), [("mirror", "target"), ("mirror", "T1"), ("hub", "T1")])
def test_the_river_loads_from_a_mirror_and_in_the_layout_of_hugging_face(source, column, file, tmp_path, monkeypatch):
    """There its column is T1, in a folder that is named after the configuration."""
    (task,) = (task for task in load_tasks(HERE / "tasks.yaml") if task.task_name == "saugeen_daily")
    path, days = tmp_path / "saugeen_daily.parquet", pd.date_range("2000-01-01", periods=700).to_numpy()
    if source == "hub":
        monkeypatch.delenv("SSOL_DATA_MIRROR")
        monkeypatch.setenv("FEV_DATASETS_PREFIX", str(tmp_path))
        path = tmp_path / "monash_saugeenday" / "train-00000-of-00001.parquet"
        path.parent.mkdir()
    pd.DataFrame([{"id": "T000000", "timestamp": days, column: np.arange(700.0)}]).to_parquet(path)
    windows = exam_of(with_data(task)).windows
    assert len(windows) == 20 and windows[-1][0].targets[:, 0].tolist() == list(range(670))


def test_a_model_gains_nothing_by_failing_a_hard_task(tmp_path):
    results = shutil.copytree(HERE / "results", tmp_path / "results")
    (results / "ssol" / "hospital.json").unlink()
    both, easy = (page.summary(page.relative_scores(results, tasks)) for tasks in (["hospital", "ett_1d"], ["ett_1d"]))
    pd.testing.assert_frame_equal(both, easy)


def test_any_benchmark_file_gives_results_a_page_and_a_picture_though_tasks_fail(file, tmp_path, capsys):
    out, task = tmp_path / "out", TASKS.removeprefix("tasks:\n")
    shutil.copy(tmp_path / "shops.parquet", tmp_path / "odd.parquet")
    file.write_text(
        "tasks:\n" + task.replace("shops", "absent") + task.replace("shops", "odd").replace("price", "x") + task
    )
    words = ["--file", str(file), "--out", str(out), "--models", "ssol-toy"]
    assert main(words) == 1 and "holds absent.parquet" in capsys.readouterr().err
    assert "| absent | not run |\n| odd | not run |" in (out / "suite.md").read_text()
    assert main([*words, "--tasks", "shops"]) == 0
    assert json.loads((out / "results" / "ssol-toy" / "shops.json").read_text())["mase"] < 0.5
    assert "| shops |" in (out / "suite.md").read_text() and (out / "images" / "suite.png").stat().st_size


def test_the_committed_page_is_that_of_the_committed_results(tmp_path):
    page.write_page(HERE / "results", [task.task_name for task in load_tasks(HERE / "tasks.yaml")], tmp_path / "p.md")
    assert (tmp_path / "p.md").read_text(encoding="utf-8") == page.PAGE.read_text(encoding="utf-8")
