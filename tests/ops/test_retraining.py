"""Whole runs against MLflow's real local store, without Prefect."""

import json
import os
import re
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest

import ssol
from benchmarks.feeds import retrain
from pipeline.panels import panel_of_array
from ssol.backtesting.origins import first_unseen
from ssol.cli.main import main
from ssol.ops.processes import LOOPBACK, free_port
from ssol.ops.retraining.contest import Lineage, Outcome, run_contest
from ssol.ops.retraining.feeds import take_snapshot
from ssol.ops.retraining.journal import Entry, Journal, Report, score_issued, standard_values
from ssol.ops.retraining.registry import Registry, from_tag, load_registered
from ssol.ops.retraining.steps import feed_run, roll_back
from ssol.ops.tracking import Store
from tests.ops.support import (
    BROKEN_TABLES,
    FIRST,
    GROWN,
    WEEK,
    champion_of,
    changed,
    feed_in,
    is_champions_forecast,
    runs_of,
    table,
    text,
)

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory, empty_store):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := empty_store(tmp_path_factory.mktemp("operator")))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        yield folder


@pytest.fixture(scope="module")
def trained(folder):
    """A first champion and its challenger, trained once. Tests give them the scores that they need."""
    feed = feed_in(folder, "trained", FIRST)
    with feed_run(feed) as (run, _):
        first = run_contest(run.prepare())
        run.conclude(first)
    with feed_run(feed_in(folder, "trained", GROWN)) as (run, _):
        return first, run_contest(run.prepare())


@pytest.fixture
def run_with(trained):
    def run_with(name, content, crps=None, **settings):
        """One run. `crps` is the challenger's, against the champion's 1."""
        first, second = trained
        with feed_run(feed_in(".", name, content, **settings)) as (run, _):
            if run.prepare() is None:
                return run.conclude(None)
            if crps is None:
                return run.conclude(first)
            scores = second.scores["champion"] | {"coverage": 0.9}
            both = {"champion": scores | {"crps": 1.0}, "challenger": scores | {"crps": crps}}
            return run.conclude(Outcome(second.challenger, both))

    return run_with


def written(name):
    return Path(f"forecasts/{name}.csv").read_bytes()


def test_a_feeds_life(run_with):
    assert (run_with("life", FIRST).decision, champion_of("life")) == ("first", 1)
    assert is_champions_forecast("life")

    before = Path("forecasts/life.csv").stat().st_mtime_ns
    assert run_with("life", table(FIRST)[::-1]).decision == "unchanged"
    assert Path("forecasts/life.csv").stat().st_mtime_ns == before
    Path("forecasts/life.csv").unlink()
    assert run_with("life", FIRST).decision == "unchanged" and is_champions_forecast("life")

    issued, kept = pd.read_csv("forecasts/life.csv"), run_with("life", FIRST + 24)
    assert (kept.decision, kept.challenger) == ("kept", None) and is_champions_forecast("life")
    truth = table(FIRST + 24)[FIRST:].drop(columns="time").to_numpy().ravel()
    [past] = kept.past
    assert past.scores["cells"] == 48
    assert past.scores["coverage"] == ((issued["0.05"] <= truth) & (truth <= issued["0.95"])).mean()

    assert (run_with("life", GROWN, crps=1.1).decision, champion_of("life")) == ("rejected", 1)
    assert run_with("life", GROWN).decision == "unchanged" and is_champions_forecast("life")
    assert (run_with("life", GROWN + 1, crps=0.9).decision, champion_of("life")) == ("promoted", 3)
    assert is_champions_forecast("life")
    logged = runs_of("life")[0]
    assert (logged.info.status, logged.data.tags["decision"], logged.data.tags["start"]) == (
        "FINISHED",
        "promoted",
        "warm",
    )
    assert "0.9000, is better than the champion's 1.0000" in logged.data.tags["reasons"]
    assert "How past forecasts fared" in logged.data.tags["mlflow.note.content"]
    assert (logged.data.metrics["challenger.crps"], logged.data.metrics["past.cells"]) == (0.9, 48 + 48 + 2)

    promoted = written("life")
    assert main(["rollback", "life"]) == 0
    assert champion_of("life") == 1 and written("life") != promoted and is_champions_forecast("life")
    assert (run_with("life", GROWN + 24, crps=0.5).decision, champion_of("life")) == ("kept", 1)
    with pytest.raises(ssol.SettingError, match="was the first champion"):
        roll_back("life")
    with pytest.raises(ssol.ModelError, match="no version 9"):
        roll_back("life", 9)
    Path("life.csv").write_text("")
    assert (roll_back("life", 3).forecast, champion_of("life")) == (None, 3)
    assert run_with("life", GROWN + 24).forecast and is_champions_forecast("life")


@pytest.fixture
def failing(run_with):
    """Checks that a run fails with this cause and harms nothing."""
    if champion_of("faults") is None:
        run_with("faults", FIRST)

    def failing(kind, cause, content, **settings):
        before = written("faults")
        with pytest.raises(kind, match=cause) as raised:
            run_with("faults", content, crps=0.5, **settings)
        run = runs_of("faults")[0]
        assert (run.info.status, run.data.tags["decision"]) == ("FAILED", "failed")
        assert run.data.tags["reasons"] == str(raised.value) and "/ssol-" not in str(raised.value)
        assert (champion_of("faults"), written("faults")) == (1, before)
        assert not list(Path("forecasts").glob(".*"))

    return failing


@pytest.mark.parametrize("fault", BROKEN_TABLES)
def test_a_broken_table_fails_the_run_and_the_next_recovers(fault, failing, run_with):
    content, cause = BROKEN_TABLES[fault]
    failing(ssol.DataError, cause, content())
    assert run_with("faults", FIRST).decision == "unchanged"


def test_another_horizon_fails(failing):
    failing(ssol.SettingError, "forecasts 24 steps, not 48", GROWN, horizon="2d")


@pytest.mark.parametrize("out", ["absent/f.csv", "faults.csv", "forecasts", "f.txt"])
def test_an_output_that_cannot_be_written_fails_before_training(out, failing):
    failing(ssol.OutputError, "Cannot", GROWN, out=out)
    assert "start" not in runs_of("faults")[0].data.tags


@pytest.mark.parametrize("moment", ["writing", "renaming"])
def test_a_disk_that_fills_after_a_win_leaves_the_old_champion(moment, failing, monkeypatch):
    rename = Path.replace

    def full(source, target):
        if str(target).endswith("/faults.csv" if moment == "renaming" else "-faults.csv"):
            raise OSError(28, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", full)
    failing(ssol.OutputError, "No space left", GROWN)


def test_a_champion_that_changed_during_the_run_is_not_overruled(failing):
    registry = Registry(Store(), "faults")
    with pytest.raises(ssol.SsolError, match="was changed during this run"):
        registry.promote(registry.require(), over=None)


def test_an_unreachable_mlflow_gets_one_sentence_without_its_password(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@{LOOPBACK}:{free_port()}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(ssol.SsolError, match=r"^Cannot use MLflow at http://127.*does not answer") as raised:
        retrain(feed_in(".", "unreachable", FIRST))
    assert "secret" not in str(raised.value)


def test_a_run_left_open_is_marked_failed_and_its_leftovers_go(run_with, failing):
    journal = Journal(Store(), "faults")
    abandoned = journal.client.create_run(journal.experiment, tags={"ssol.open": journal._place}).info.run_id
    Path("forecasts/.0123456789ab-faults.csv").touch()
    Path("forecasts/faults.csv").unlink()
    run_with("faults", FIRST)
    killed = journal.client.get_run(abandoned)
    assert (killed.info.status, killed.data.tags["decision"]) == ("FAILED", "failed")
    assert not list(Path("forecasts").glob(".*"))


def test_a_hold_is_remembered_from_run_to_run_until_the_change_has_lasted(run_with, caplog):
    run_with("held", FIRST)
    before, frame = written("held"), changed(FIRST + 96, lambda load: load * 1000)
    frame.loc[FIRST:, "CO(GT)"] = np.nan
    for rows, to_go in ((FIRST + 24, 72), (FIRST + 72, 24)):
        with pytest.raises(ssol.DataError, match=f"lasts for {to_go} more rows"):
            run_with("held", frame[:rows])
        assert (runs_of("held")[0].data.tags["gate"], written("held")) == ("held", before)
        with pytest.raises(ssol.DataError, match="is empty"):
            run_with("held", "")
    assert "has been empty" in runs_of("held")[1].data.tags["mlflow.note.content"]
    warnings, tags = run_with("held", frame).warnings, runs_of("held")[0].data.tags
    assert (tags["gate"], tags["warnings"]) == ("warned", " ".join(warnings)) and f"held: {warnings[-1]}" in caplog.text
    assert "accepted as it has lasted" in tags["mlflow.note.content"] and is_champions_forecast("held")


def test_a_mistyped_year_is_not_published_and_the_mended_file_just_works(run_with):
    run_with("typo", FIRST)
    frame = table(802)
    frame.loc[801, "time"] += pd.DateOffset(years=1)
    assert "left out" in run_with("typo", frame).warnings[-1]
    assert pd.read_csv("forecasts/typo.csv").timestamp[0] == str(table(802).time[801])
    assert not run_with("typo", 810).warnings and is_champions_forecast("typo")


def test_a_bad_day_in_the_past_reaches_neither_the_forecast_nor_the_contest(run_with):
    def feed(rows):
        return feed_in(".", "glitch", changed(rows, lambda load: load * 1000, slice(GROWN - 72, GROWN - 49)))

    run_with("glitch", FIRST)
    report = retrain(feed(GROWN))
    assert "count as gaps" in report.warnings[0] and report.scores["challenger"]["crps"] < 1
    assert not retrain(feed(GROWN + 24)).warnings
    assert pd.read_csv("forecasts/glitch.csv").query("channel == 'load'")["0.95"].between(35, 70).all()


def test_a_feed_writes_the_whole_workbook(run_with):
    run_with("sheets", FIRST, out="sheets.xlsx")
    assert list(pd.read_excel("sheets.xlsx", None, engine="openpyxl")) == ["table", "Summary", "Forecast", "Ranges"]


def test_an_item_that_is_left_out_of_the_forecast_is_named_in_the_run():
    rows = table(124).assign(price=np.arange(124) % 5.0)
    rows.loc[100:, ["load", "CO(GT)"]] = np.nan
    sites = pd.concat([rows.assign(site="a"), rows[:-1].assign(site="b")])
    retrain(feed_in(".", "lacking", sites, id="site", known="price"))
    assert "Item 'b' is not forecast" in runs_of("lacking")[0].data.tags["warnings"]


def test_bad_rows_within_the_test_promote_nobody(run_with, caplog):
    run_with("absurd", FIRST)
    report = retrain(feed_in(".", "absurd", changed(GROWN, lambda load: load * 1000, slice(850, 852))), accept=True)
    assert (report.decision, champion_of("absurd")) == ("rejected", 1)
    assert "'load' is" in report.warnings[0] and "is absurd" in report.warnings[1] and "is absurd" in caplog.text


def test_accepting_other_columns_trains_a_new_champion(run_with):
    run_with("renamed", FIRST)
    report = retrain(feed_in(".", "renamed", text(FIRST).replace("load", "demand")), accept=True)
    assert (report.decision, champion_of("renamed")) == ("replaced", 2) and "lost 'load'" in report.warnings[0]


def test_a_meant_change_needs_replace(run_with):
    run_with("meant", FIRST)
    other = feed_in(".", "meant", text(2 * WEEK).replace("load", "demand"), horizon=12)
    assert retrain(other, replace=True).decision == "replaced"
    assert load_registered("models:/meant@champion").channels == ["demand", "CO(GT)"]
    assert load_registered("models:/meant/1").horizon == 24
    assert retrain(feed_in(".", "meant", text(3 * WEEK).replace("load", "demand"), horizon=12, min_unseen=999)).past


def test_a_store_that_has_moved_says_so(trained, tmp_path, monkeypatch):
    (tmp_path / "mlflow.db").write_bytes(Path("mlflow.db").read_bytes())
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ssol.SettingError, match="move it back"):
        retrain(feed_in(".", "trained", GROWN))


def test_forecast_takes_a_registered_model(trained, capsys):
    assert main(["forecast", "trained.csv", "--model", "models:/trained@champion", "--out", "f.csv"]) == 0
    assert len(pd.read_csv("f.csv")) == 48
    assert main(["forecast", "trained.csv", "--model", "models:/absent@champion"]) == 2
    assert "no version called 'champion' of 'absent'" in capsys.readouterr().err


def test_a_writer_that_never_ends_its_last_line_is_no_fault(tmp_path):
    extent = take_snapshot(feed_in(tmp_path, content=text(FIRST).rstrip())).extent
    assert take_snapshot(feed_in(tmp_path, content=text(GROWN).rstrip()), last=extent).extent.rows == GROWN
    with pytest.raises(ssol.DataError, match="half written"):
        take_snapshot(feed_in(tmp_path, content=text(GROWN)[:-12]))


def test_a_clock_change_in_new_rows_is_no_fault(tmp_path):
    def zoned(rows):
        return table(rows).assign(time=pd.date_range("2024-03-01", periods=rows, freq="h", tz="Europe/Berlin"))

    winter = take_snapshot(feed_in(tmp_path, content=zoned(FIRST)))
    model = ssol.fit(winter.panel, horizon=24, effort=0, quiet=True)
    spring = take_snapshot(feed_in(tmp_path, content=zoned(725)), model.schema, winter.extent)
    assert first_unseen(spring.panel.items[0], spring.panel.grid, [model]) == FIRST


def test_names_stay_text_on_the_page():
    page = Report("a_b", "failed", ["lost '<img src=x>', '[a](http://b)' and '|\x1b'"]).markdown()
    assert r"\<img src=x\>" in page and r"\[a\](http\://b)" in page and "\x1b" not in page


def test_the_first_stored_formats_still_read():
    tags = json.loads((FIXTURES / "tags-1.json").read_text())
    assert msgspec.convert(from_tag(json.dumps(tags["ssol.entry"])), Entry).extent.rows == 672
    assert Lineage(**from_tag(json.dumps(tags["ssol.lineage"]))).cold_rows == 672
    with pytest.raises(ssol.ModelError, match="upgrade"):
        from_tag('{"format_version": 99}')
    # The quantile at level q is 20 q, then 100 more. The values 10 and 0 have a deviation of 5; the third is absent.
    panel = panel_of_array([[10.0], [0.0], [np.nan]], ["load"], "2024-01-01", "h")
    scores = score_issued(pd.read_parquet(FIXTURES / "quantiles-1.parquet"), standard_values(panel))
    assert (scores["cells"], scores["coverage"], scores["mae"]) == (2, 0.5, (0 + 110) / 2 / 5)


def test_a_folder_of_any_name_holds_its_own_store(run_with, tmp_path, monkeypatch):
    (folder := tmp_path / "a?b x%20y #ü%").mkdir()
    monkeypatch.chdir(folder)
    assert run_with("odd", FIRST).decision == "first" and is_champions_forecast("odd")
    assert run_with("odd", FIRST + 24).past
    assert list(tmp_path.iterdir()) == [folder] and Path("mlflow.db").is_file()


def test_a_separate_registry_takes_new_feeds_and_leaves_old_ones_whole(run_with, tmp_path, monkeypatch, caplog):
    run_with("before", FIRST)
    shutil.copy("mlflow.db", tmp_path / "registry.db")  # quicker than building the tables
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"sqlite:///{tmp_path}/registry.db")
    Store().registry().delete_registered_model("before")
    assert run_with("apart", FIRST).decision == "first" and run_with("apart", GROWN, crps=0.5).decision == "promoted"
    assert roll_back("apart").champion == 1 and is_champions_forecast("apart")
    assert "MLFLOW_REGISTRY_URI" not in caplog.text
    assert run_with("before", FIRST + 24).decision == "kept" and "MLFLOW_REGISTRY_URI is not used" in caplog.text
    monkeypatch.delenv("MLFLOW_REGISTRY_URI")
    assert champion_of("apart") is None


def test_the_manuals_way_to_free_space_works(run_with):
    from mlflow.cli import gc

    for rows, crps in ((FIRST, None), (GROWN, 1.1), (GROWN + 1, 0.9), (GROWN + 24, None)):
        run_with("space", rows, crps)
    manual = (Path(__file__).parents[2] / "docs/operations.md").read_text(encoding="utf-8")
    code = re.search(r"## Freeing space.*?```python\n(.*?)```", manual, re.S)[1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", os.environ | {"MLFLOW_TRACKING_URI": Store().uri})
        exec(code.replace('"load", 4, 30', '"space", 1, 1'), {})
        gc(["--backend-store-uri", Store().uri], standalone_mode=False)
    assert len(list(Path("mlruns/retrain-space").rglob("weights.safetensors"))) == 1
    with pytest.raises(ssol.SettingError, match="Version 1, the champion before, was deleted"):
        roll_back("space")
    assert run_with("space", GROWN + 48).decision == "kept" and is_champions_forecast("space")


def test_a_feed_with_a_gap_writes_tomorrow_alone():
    def morning(days):
        """Up to 09:00, with a future file for the next day."""
        whole = table(24 * (days + 2)).assign(tariff=lambda rows: np.where(rows.time.dt.hour < 8, "low", "high"))
        whole[-24:][["time", "tariff"]].to_csv("tomorrow.csv", index=False)
        settings = {"horizon": "1d", "gap": "14h", "known": "tariff", "future": "tomorrow.csv", "min_unseen": 48}
        with feed_run(feed_in(".", "ahead", whole[:-38], **settings)) as (run, _):
            report = run.conclude(run_contest(run.prepare()))
        return report, whole.time[-24:].repeat(2).tolist()

    for days in (12, 15):
        report, tomorrow = morning(days)
        assert pd.read_csv("forecasts/ahead.csv", parse_dates=["timestamp"]).timestamp.tolist() == tomorrow
    assert report.scores and load_registered(f"models:/ahead/{report.challenger}").schema.gap == "14h"


def test_a_feed_forecasts_an_item_that_is_only_in_its_future_file():
    rng, time = np.random.default_rng(0), pd.date_range("2024-01-01", periods=67)
    rows = [{"time": time, "item": f"i{n}", "kind": "ab"[n % 2], "sold": rng.poisson(9, 67)} for n in range(9)]
    whole = pd.concat(map(pd.DataFrame, rows), ignore_index=True)
    whole[whole.time >= time[60]].drop(columns="sold").to_csv("next.csv", index=False)
    past = whole[(whole.time < time[60]) & (whole.item != "i8")]
    settings = {"horizon": 7, "id": "item", "static": "kind", "future": "next.csv", "effort": 0}
    with feed_run(feed_in(".", "launch", past, **settings)) as (run, _):
        run.conclude(run_contest(run.prepare()))
    assert (pd.read_csv("forecasts/launch.csv") == "i8").any(axis=1).sum() == 7
