import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import ssol
from pipeline.report import ablations
from pipeline.report.__main__ import report
from pipeline.report.page import COMPARED, text
from pipeline.results import plain, read_result, write_compact
from pipeline.workspace import ROOT

VERSION_1 = Path(__file__).with_name("result_version_1.json")


def seeds(**by_metric):
    count = len(next(iter(by_metric.values())))
    usual = {name: 0.9 if name.startswith("coverage") else 1.0 for name in COMPARED}
    return {n: {"scores": usual | {name: values[n] for name, values in by_metric.items()}} for n in range(count)}


@pytest.mark.parametrize(
    ("mse", "mae", "verdict"),
    [
        ([1.10, 1.11, 1.09], [1.05, 1.06, 1.05], "**supported**"),
        ([1.10, 1.11, 1.09], [1.0, 1.0, 1.0], "**partly supported**"),
        ([1.30, 0.95, 1.10], [1.30, 0.95, 1.10], "**not supported**"),  # large, but within the seeds' noise
        ([1.002, 1.002, 1.002], [1.002, 1.002, 1.002], "**not supported**"),  # sure, but too small to matter
        ([0.90, 0.91, 0.89], [1.0, 1.0, 1.0], "**contradicted**"),
        ([2.0], [2.0], "too few seeds to tell"),
    ],
)
def test_the_verdict_follows_the_figures(mse, mae, verdict):
    assert ablations.verdict(seeds(mse=[1.0] * len(mse)), seeds(mse=mse, mae=mae)) == verdict


def test_coverage_is_judged_by_its_distance_from_nominal():
    complete = seeds(coverage=[0.89] * 3, coverage_time_sum=[0.7] * 3)
    variant = seeds(coverage=[0.99] * 3, coverage_time_sum=[0.8] * 3)
    assert (
        ablations.finding(complete, variant) == "worse in cell coverage by 0.080; better in 24-step coverage by 0.100"
    )


def test_a_page_with_no_results_says_so(project):
    report()
    page = Path("docs/results.md").read_text()
    assert "No stage has finished" in page and "| Toy | not run |" in page


def test_the_page_shows_a_stored_result_and_the_rest_as_not_run(project):
    Path("metrics/results/tiny/Toy").mkdir(parents=True)
    shutil.copy(VERSION_1, "metrics/results/tiny/Toy/default-24.json")
    report()
    page, scores = Path("docs/results.md").read_text(), read_result(VERSION_1)["scores"]
    assert f"| Toy | {scores['mse']:.3f} | {scores['mae']:.3f} |" in page
    assert "| Toy | DLinear | not run |" in page
    assert Path("docs/results/forecast.png").stat().st_size > 1000


def test_the_committed_page_is_what_the_committed_results_give(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "metrics", tmp_path / "metrics")
    shutil.copy(ROOT / "params.yaml", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pipeline.report.page.save", lambda figure, path: path)
    report()
    assert Path("docs/results.md").read_text() == (ROOT / "docs/results.md").read_text()


def test_results_are_plain_json(tmp_path):
    write_compact(tmp_path / "r.json", {"scores": {"a": np.float32(1 / 3), "b": np.nan}, "rows": [np.arange(2), 5e6]})
    expected = {"format_version": 1, "scores": {"a": 0.333333, "b": None}, "rows": [[0, 1], 5e6]}
    assert json.loads((tmp_path / "r.json").read_text()) == expected
    assert plain(123456789.0) == 123456789


@pytest.mark.parametrize(("content", "cause"), [("{", "not a result"), ('{"format_version": 2}', "format version 2")])
def test_a_damaged_or_newer_result_is_named(tmp_path, content, cause):
    (tmp_path / "r.json").write_text(content)
    with pytest.raises(ssol.DataError, match=cause):
        read_result(tmp_path / "r.json")


def test_a_name_stays_text():
    assert text("a|<b>*") == r"a\|\<b\>\*"
