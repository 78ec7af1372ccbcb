"""The benchmark's own logic. No peer is needed: seasonal naive and ssol go through the same processes."""

import shutil
from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pytest

from benchmarks.peers import __main__ as command
from benchmarks.peers import page
from benchmarks.peers.entrants import ours
from benchmarks.peers.environment import pinned_version
from benchmarks.peers.job import LEVELS, Job
from benchmarks.peers.protocol import TABLES, Table, job_for, origins_of, score
from benchmarks.peers.roster import NHITS_CANDIDATES, ROSTER
from benchmarks.peers.running import RESULTS, Bench
from ssol import scoring
from ssol.errors import DataError

TINY = Table("Tiny", "ETTh1", "2020-01-01", "h", 24, (300, 400, 500), windows=3, batch=2, length=24)
DAYS = np.tile(np.random.default_rng(0).normal(0, [1, 10], (24, 2)), (21, 1)) + np.array([-5, 1000])


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setitem(TABLES, "etth1", TINY)
    monkeypatch.setattr(command, "values_of", lambda *_: DAYS)
    return Bench(results=tmp_path / "results", work=tmp_path / "work")


@pytest.mark.parametrize("name", TABLES)
def test_windows_lie_in_the_test_rows_and_tuning_stays_before_them(name):
    table = TABLES[name]
    origins, tuning = origins_of(table), origins_of(table, tuning=True)
    assert len(set(origins)) == table.windows
    assert table.ends[1] <= origins.min() and origins.max() + table.length <= table.ends[2]
    assert table.ends[0] <= tuning.min() and tuning.max() + table.length <= table.ends[1]


def test_a_job_survives_its_file_and_shows_no_model_the_answer(tmp_path):
    job_for(replace(TINY, task="impute"), DAYS).save(tmp_path / "job.npz")
    job = Job.load(tmp_path / "job.npz")
    assert (job.history_rows(slice(None), 96).max(1) == job.origins - 1).all()
    assert (np.isnan(job.with_gaps(slice(None))) == job.hidden).all()
    assert 0.3 < job.hidden.mean() < 0.7


def test_quantiles_are_scored_in_the_training_rows_units_and_in_any_order():
    assert pytest.approx(scoring.LEVELS) == LEVELS
    job, normal = job_for(TINY, DAYS), np.array([NormalDist().inv_cdf(level) for level in LEVELS])
    truth = job.values[job.window_rows(slice(None))]
    answers = truth[:, None] + (0.5 + normal[::-1, None, None]) * DAYS[:300].std(0)
    scores = score(job, answers, has_paths=False)
    assert (scores["mae"], scores["mse"], scores["coverage"]) == pytest.approx((0.5, 0.25, 1), abs=1e-4)
    assert "coverage_time_sum" not in scores


def test_every_model_gets_the_floor_of_a_channel_that_was_never_negative():
    job = job_for(TINY, DAYS.clip(0)[:, :1])
    assert score(job, np.full((3, 10, 24, 1), -3.0), has_paths=True)["mse"] == 0


def test_a_run_stores_its_result_resumes_and_notices_other_windows(bench, monkeypatch):
    words = ["--tables", "etth1", "--models", "seasonal-naive"]
    assert command.run(command.parse(words), bench) == 0
    result = bench.current("etth1")["seasonal-naive"]
    assert result["scores"]["mse"] == pytest.approx(0, abs=1e-9)
    assert result["scores"]["cells"] == 3 * 24 * 2
    shutil.rmtree(bench.work)
    assert command.run(command.parse(words), bench) == 0
    assert not bench.work.exists()
    monkeypatch.setitem(TABLES, "etth1", replace(TINY, windows=2))
    assert bench.current("etth1") == {}


def test_a_table_that_cannot_be_had_is_reported_once(bench, monkeypatch, capsys):
    def refuse(*_):
        raise DataError("No file.")

    monkeypatch.setattr(command, "values_of", refuse)
    assert command.run(command.parse(["--tables", "etth1"]), bench) == 2
    assert capsys.readouterr().err.count("No file.") == 1


@pytest.mark.parametrize(
    "words", [["--device", "cuda:99"], ["--threads", "0"], ["--tables", "weather", "--models", "csdi"]]
)
def test_bad_arguments_get_status_2(words):
    assert command.main(words) == 2


@pytest.mark.parametrize(("task", "adapter"), [("forecast", ours.Forecaster), ("impute", ours.Imputer)])
def test_ssol_answers_a_batch_in_the_order_of_its_windows(task, adapter, tmp_path):
    job = replace(job_for(replace(TINY, task=task), DAYS.copy()), options={"effort": 0.01})
    entrant = adapter(job, tmp_path)
    entrant.train()
    job.values[job.origins[0] + (24 if task == "impute" else 0) :] += [3, 30]
    entrant.load()
    batch = entrant.collect(entrant.request(slice(2))())
    singles = np.concatenate([entrant.collect(entrant.request(slice(n, n + 1))()) for n in range(2)])
    assert batch.shape == (2, 100, 24, 2)
    levels = [np.median(paths, axis=1).mean(1) for paths in (batch, singles)]
    assert np.abs(levels[0] - levels[1]).sum() < np.abs(levels[0] - levels[1][::-1]).sum() / 2


def result(bench, model, ncrps, seconds, **more):
    scores = dict.fromkeys(("mse", "mae", "ncrps", "ncrps_sum"), ncrps)
    scores |= dict.fromkeys(("coverage", "coverage_channel_sum", "coverage_time_sum"), 0.9)
    options = bench.options("etth1", ROSTER[model])
    content = {"format": 1, "options": options, "origins": origins_of(TINY).tolist(), "scores": scores}
    content |= {"single_seconds": seconds, "training_seconds": 1.0, "hardware": "one processor"}
    bench.store("etth1", model, content | more)


def test_losses_are_named_and_only_times_of_one_run_are_divided(bench):
    result(bench, "ssol", 0.44, 0.01, timed_together="a")
    result(bench, "nhits", 0.40, 0.25, timed_together="a")
    result(bench, "deepar", 0.50, 0.001, timed_together="b")
    result(bench, "chronos-2", 0.50, 0.001, hardware="another processor")
    assert "nCRPS is 10.0% above NHITS's" in page.losses(bench)
    assert "Chronos-2 forecasts faster" not in page.losses(bench)
    assert "DeepAR forecasts faster" in page.losses(bench)
    assert "| ssol, own lookback | NHITS | 25 |" in page.ratios(bench)
    assert "| ssol, own lookback | DeepAR | not run |" in page.ratios(bench)


def test_the_page_shows_the_stored_results(tmp_path):
    (tmp_path / "images").mkdir()
    page.write_page(RESULTS, shutil.copy(page.PAGE, tmp_path / "page.md"))
    assert (tmp_path / "page.md").read_text() == page.PAGE.read_text(), "run python -m benchmarks.peers --page"


def test_peers_are_pinned_and_nhits_has_its_best_candidate():
    assert all(pinned_version(contender.package) for contender in ROSTER.values() if contender.is_peer)
    tried = Bench().stored("tuning", "nhits")["candidates"]
    assert [one["options"] for one in tried] == NHITS_CANDIDATES
    assert min(tried, key=lambda one: one["scores"]["ncrps"])["options"] == ROSTER["nhits-512"].options


@pytest.mark.parametrize("table", [name for name, table in TABLES.items() if table.task == "forecast"])
def test_peers_read_as_many_rows_as_ssol_chose(table):
    bench = Bench()
    given = {bench.options(table, ROSTER[model])["lookback"] for model in ("chronos-2", "nhits")}
    assert given == {bench.stored(table, "ssol")["lookback"]}


def test_timing_keeps_no_time_of_another_run_and_no_brief_training_for_scores(bench, monkeypatch):
    timed = []
    monkeypatch.setattr(Bench, "_work", lambda _, table, one, *rest: timed.append(one) or {"single_seconds": 20.0})
    result(bench, "deepar", 0.5, 1.0, batched_seconds=0.5)
    bench.retime([("etth1", "deepar")], {"etth1": job_for(TINY, DAYS)})
    stored = bench.current("etth1")["deepar"]
    assert (stored["single_seconds"], stored["timed_together"]) == (20, bench.started)
    assert "batched_seconds" not in stored
    assert bench.folder("etth1", timed[0]) != bench.folder("etth1", ROSTER["deepar"])
