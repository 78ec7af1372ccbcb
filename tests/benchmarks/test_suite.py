"""The suite's stage at a toy budget, on a fev benchmark file of its own."""

import json
import shutil
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import ssol
from benchmarks.suite import page
from benchmarks.suite.__main__ import HERE, SUITES, main
from benchmarks.suite.entrants import ENTRANTS, panel_of
from benchmarks.suite.running import Worker, exam_of, load_tasks, scores_of, with_data
from benchmarks.suite.windows import Sitting
from ssol.errors import TrainingError

TASKS = """tasks:
  - {task_name: shops, dataset_path: absent/shops, horizon: 4, num_windows: 2, seasonality: 1, eval_metric: MASE,
     extra_metrics: [WQL], quantile_levels: [0.1, 0.5, 0.9], known_dynamic_columns: [price],
     past_dynamic_columns: [rain], static_columns: [kind]}
"""
ORDERS = ["own", "copula", "shuffle"]


@pytest.fixture
def file(tmp_path, monkeypatch):
    """Two items that rise by 1 and by 2 a day."""
    days, price = pd.date_range("2024-01-01", periods=60).to_numpy(), np.random.default_rng(0).normal(size=60)
    rows = [{"id": str(n), "timestamp": days, "target": 100 + n * np.arange(60.0), "price": price} for n in (1, 2)]
    rows = [row | {"rain": price[::-1], "kind": f"kind {row['id']}"} for row in rows]
    pd.DataFrame(rows).to_parquet(tmp_path / "shops.parquet")
    monkeypatch.setenv("SSOL_DATA_MIRROR", str(tmp_path))
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    (tmp_path / "tasks.yaml").write_text(TASKS)
    return tmp_path / "tasks.yaml"


def test_a_model_sees_no_future_and_the_last_value_scores_its_closed_form(file):
    task = with_data(*load_tasks(file))
    exam = exam_of(task)
    lengths = [(len(one.targets), len(one.past["rain"]), len(one.known["price"])) for one, _ in exam.windows]
    assert lengths == [(52, 52, 56), (56, 56, 60)]
    answers = [np.array([np.full((4, 1, 3), one.targets[-1]) for one in window]) for window in exam.windows]
    scores = scores_of(task, exam.levels, answers)
    assert (scores["mase"], scores["coverage"]) == pytest.approx((2.5, 0))


def test_each_entrant_gets_its_own_columns_under_their_names(file):
    whole = exam_of(with_data(*load_tasks(file)))
    plain, extra, walks = (
        [panel_of(window, whole) for window in ENTRANTS[model].exam(whole).windows]
        for model in ("ssol", "ssol-extra", "ssol-walks")
    )
    assert [(one.channels, one.targets, one.known, one.static) for one in (plain[0], extra[0], walks[0])] == [
        (("target",), ("target",), ("price",), ()),
        (("target", "rain"), ("target",), ("price",), ("kind",)),
        (("target",), ("target",), ("price", *(f"walk_{n}" for n in range(1, 7))), ()),
    ]
    assert [item.static for item in extra[0].items] == [{"kind": "kind 1"}, {"kind": "kind 2"}]
    (early, other), later = walks[0].items, walks[1].items[0]
    pd.testing.assert_frame_equal(pd.concat([early.known, early.ahead]), later.known, check_freq=False)
    assert (early.known["walk_1"] != other.known["walk_1"]).all()


def test_a_gap_at_the_end_of_a_window_does_not_move_its_origin(file):
    exam = exam_of(with_data(*load_tasks(file)))
    one = exam.windows[0][0]
    one.targets[:3] = one.targets[-3:] = np.nan
    item = panel_of(exam.windows[0], exam).items[0]
    assert item.ahead.index.tolist() == pd.date_range("2024-02-22", periods=4).tolist()
    np.testing.assert_array_equal(item.ahead["price"], one.known["price"][52:])
    assert item.known.loc["2024-01-11", "price"] == one.known["price"][10]


def test_a_worker_tells_why_it_failed_and_sits_the_next_task(file):
    exam = exam_of(with_data(*load_tasks(file)))
    with closing(Worker()) as worker:
        with pytest.raises(TrainingError, match="IndexError"):
            worker.answers("ssol-0", exam._replace(windows=[]))
        first, second = (worker.answers("ssol-0", exam)[0] for _ in range(2))
    assert np.shape(first) == (2, 2, 4, 1, 3) and np.array_equal(first, second)


def test_every_task_of_the_suites_has_one_reference_score():
    names = [task.task_name for file in SUITES.values() for task in load_tasks(file)]
    assert len(set(names)) == 45 and sorted(names) == sorted(pd.read_csv(HERE / "chronos-2.csv")["task"])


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


def test_the_summary_in_closed_form(tmp_path):
    """bakery_1d has past-only columns, orange_juice_1w only static ones, and buildings_1h neither."""
    names, reference = (
        ("bakery_1d", "orange_juice_1w", "buildings_1h"),
        pd.read_csv(HERE / "chronos-2.csv", index_col=0),
    )
    shares = {"ssol": (1, 8, 1), "chronos-2": (2, 2, 2), "ssol-extra": (3, 9), "chronos-2-extra": (16,)}
    for model, own in (shares | {"ssol-0": (1, 1), "autoets": (1, 1, 1)}).items():
        (tmp_path / model).mkdir()
        for name, share in zip(names, own, strict=False):
            figures = {score: share * reference.loc[name, score] for score in ("mase", "wql")} | {"coverage": 0.8}
            figures |= {"fit_seconds": share, "forecast_seconds": 2, "hardware": "old" if model == "autoets" else "new"}
            page.result_path(tmp_path, model, name).write_text(json.dumps(figures))
    tasks = [task for task in load_tasks(SUITES["wider"]) if task.task_name in names]
    scores = page.relative_scores(tmp_path, tasks)
    assert page.by_suite(scores, {"wider": tasks}, []).endswith("reference scores | 0.500 / 0.500 |")
    found = page.summary(scores)
    means = {"ssol": 1, "chronos-2": 1, "ssol-extra": 1.5, "chronos-2-extra": 2, "autoets": 0.5}
    assert found["mase"].to_dict() == pytest.approx(means)  # and none for ssol-0, which lacks a task
    assert found.loc["ssol", ["worst_wql_task", "longest_fit", "time_share"]].tolist() == [
        "orange_juice_1w",
        8,
        "1.333",
    ]
    assert found.loc["autoets", "time_share"] == "not timed beside it"


@pytest.mark.parametrize(
    ("part", "setting"), [("structure", "structure"), ("logs", "logarithms"), ("leaders", "leaders")]
)
def test_an_entrant_without_a_part_fits_without_that_part_alone(part, setting, file, monkeypatch):
    exam, models, fit = exam_of(with_data(*load_tasks(file))), [], ssol.fit
    monkeypatch.setattr(ssol, "fit", lambda *given, **named: models.append(fit(*given, **named)))
    ENTRANTS[f"ssol-0-no-{part}"].prepare(exam)()
    assert [name for name in ("structure", "logarithms", "leaders") if not getattr(models[0].settings, name)] == [
        setting
    ]


def test_what_parts_earn_and_walks_cost_in_closed_form(tmp_path):
    """Only ms_ingress_1t has several targets, so it alone is run without leaders."""
    names = ("ms_ingress_1t", "bakery_1d", "buildings_1h")
    shares = {"ssol": (1, 1, 1), "ssol-0": (1, 2, 4), "ssol-0-no-structure": (2, 8, 4), "ssol-0-no-leaders": (1.331,)}
    for model, own in (shares | {"ssol-0-walks": (1, 2, 4), "ssol-walks": (1, 1.21)}).items():
        (tmp_path / model).mkdir()
        for name, share in zip(names, own, strict=False):
            figures = {
                "mase": float(share),
                "wql": 1 / share,
                "coverage": 0.8,
                "fit_seconds": 1.0,
                "forecast_seconds": 1.0,
            }
            page.result_path(tmp_path, model, name).write_text(json.dumps(figures | {"hardware": "new"}))
    tasks = [task for task in load_tasks(SUITES["wider"]) if task.task_name in names]
    page.write_page(tmp_path, {"wider": tasks}, tmp_path / "p.md")
    text = (tmp_path / "p.md").read_text(encoding="utf-8")
    for row in (
        "Structure | 3 | +100.0% / -50.0% | 2 | +182.8% / -64.6% | +300.0% / -75.0%, bakery_1d",
        "Logarithms | 0 | not run",
        "Leading channels | 3 | +10.0% / -9.1% | 1 | +33.1% / -24.9% | +33.1% / -24.9%, ms_ingress_1t",
        "Trees, fine-tuning and calibration | 3 | +100.0% / -50.0% | 2 | +182.8% / -64.6% | "
        "+300.0% / -75.0%, buildings_1h",
        "0 | 3 | +0.0% / +0.0% | 0",
        "1 | 2 | +10.0% / -9.1% | 1 | +21.0% / -17.4% | +21.0% / -17.4%, bakery_1d",
    ):
        assert f"\n| {row} |" in text
    assert "no structure" not in text and "no leaders" not in text


def test_any_benchmark_file_gives_results_a_page_and_a_picture_though_tasks_fail(file, tmp_path, capsys):
    out, task = tmp_path / "out", TASKS.removeprefix("tasks:\n")
    shutil.copy(tmp_path / "shops.parquet", tmp_path / "odd.parquet")
    file.write_text(
        "tasks:\n" + task.replace("shops", "absent") + task.replace("shops", "odd").replace("price", "x") + task
    )
    words = ["--file", str(file), "--out", str(out), "--models", "ssol-toy", "--jobs", "2"]
    assert main(words) == 1 and "holds absent.parquet" in capsys.readouterr().err
    assert "| absent | not run |\n| odd | not run |" in (out / "suite.md").read_text()
    assert main([*words, "--tasks", "shops"]) == 0 and "shops" not in capsys.readouterr().err  # it was stored
    result = json.loads((out / "results" / "ssol-toy" / "shops.json").read_text())
    assert result["mase"] < 0.5 and [order for order, own in result["paths"].items() if own["sum"] < 0.5] == ORDERS
    assert "| shops |" in (out / "suite.md").read_text() and (out / "images" / "suite.png").stat().st_size


def test_a_peer_is_scored_again_from_its_kept_quantiles_unless_the_data_has_changed(file, tmp_path, monkeypatch):
    sat, result = [], tmp_path / "out" / "results" / "chronos-2" / "shops.json"

    def last_value(worker, model, exam):
        sat.append(model)
        quantiles = [np.array([np.full((4, 1, 3), one.targets[-1]) for one in window]) for window in exam.windows]
        return Sitting(quantiles, exam.levels, {"fit_seconds": 0.0, "forecast_seconds": len(sat)}, [])

    def run(flag):
        assert main(["--file", str(file), "--out", str(tmp_path / "out"), "--models", "chronos-2", flag]) == 0
        return json.loads(result.read_text())

    monkeypatch.setattr(Worker, "answers", last_value)
    monkeypatch.setattr("benchmarks.suite.__main__.KEPT", tmp_path / "kept")
    monkeypatch.setattr("benchmarks.suite.__main__.write_page", lambda *given: None)
    first = run("--rescore")
    assert first["paths"] == {"copula": {"sum": 2.5, "sum_coverage": 0, "peak": 4, "peak_coverage": 0}}
    assert run("--rescore") == first and run("--again")["forecast_seconds"] == 2
    file.write_text(TASKS.replace("num_windows: 2", "num_windows: 1"))
    assert run("--rescore")["forecast_seconds"] == 3


def test_the_table_of_sums_peaks_and_totals_in_closed_form(tmp_path):
    """Only bakery_1d has a total, and effort 0 lacks a task."""
    tasks = [task for task in load_tasks(SUITES["wider"]) if task.task_name in ("bakery_1d", "vic_elec_30t")]
    for model, order, shares in (("chronos-2", "copula", (2, 2)), ("ssol", "own", (1, 16)), ("ssol-0", "own", (1,))):
        (tmp_path / model).mkdir()
        for name, share in zip(("bakery_1d", "vic_elec_30t"), shares, strict=False):
            own = {"sum": share, "peak": 2 / share, "sum_coverage": 1 / share, "peak_coverage": 0.9}
            own |= {"total": share, "total_coverage": 0.7} if name == "bakery_1d" else {}
            figures = dict.fromkeys(("mase", "wql", "coverage", "fit_seconds", "forecast_seconds"), 1.0)
            about = {"paths": {order: own}, "levels": 21, "hardware": "new"}
            page.result_path(tmp_path, model, name).write_text(json.dumps(figures | about))
    page.write_page(tmp_path, {"wider": tasks}, tmp_path / "p.md")
    text = (tmp_path / "p.md").read_text(encoding="utf-8")
    assert "| ssol | Its own | 2.000 | 0.500 | 0.500 | 0.53 | 0.90 | 0.70 |" in text
    assert "| ssol, effort 0 | Its own | incomplete |" in text and "of 2 tasks, and totals of 1." in text


def test_the_committed_page_is_that_of_the_committed_results(tmp_path):
    page.write_page(HERE / "results", {name: load_tasks(file) for name, file in SUITES.items()}, tmp_path / "p.md")
    assert (tmp_path / "p.md").read_text(encoding="utf-8") == page.PAGE.read_text(encoding="utf-8")
