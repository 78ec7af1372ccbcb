"""A feed that release 0.1.0 left in MLflow, with a champion of format 1, goes on."""

import json
import shutil
import socket
from pathlib import Path

import pandas as pd
import pytest

import ssol
from benchmarks.feeds import retrain
from ssol.model.fitting import Fitting
from ssol.ops.retraining import contest
from ssol.ops.retraining.feeds import Feed
from ssol.ops.retraining.registry import load_registered
from ssol.ops.retraining.steps import roll_back
from ssol.ops.tracking import Store
from ssol.results.item_paths import ticks
from ssol.scoring import LEVELS
from tests.ops.support import champion_of, is_champions_forecast
from tests.release.cases import SHOPS, STORED, TABLE

DESIGN = "0c54773d27888bb3"
"""The release's digest of the settings `effort: 0.01`."""


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory, empty_store):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(empty_store(tmp_path_factory.mktemp("upgraded")))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        yield


def as_released(name, rows, time, **settings):
    """One run on `rows` that made the stored model `name` the champion, with the release's tags and files."""
    store, model = Store(), ssol.load(STORED / name)
    feed = Feed.of(name, {"data": f"{name}.csv", "horizon": model.horizon, "effort": 0.01, **settings})
    rows.to_csv(feed.data, index=False)
    end = pd.Timestamp(rows.dropna()[time].max())
    extent = {"end": end.value // 1000, "end_shown": str(end), "rows": len(rows.dropna()), "ends_its_line": True}
    lineage = {"format_version": 1, "design": DESIGN, "cold_rows": len(rows), "judged_until": None}
    files = Path(f"{name}-run")
    shutil.copytree(STORED / name, files / "model/data/model")
    (files / "issued").mkdir()
    model.forecast(feed.data).to_frame(LEVELS).to_parquet(files / "issued/quantiles.parquet")
    (files / "feed.json").write_text(json.dumps(feed.settings()))
    with store.run(f"retrain-{name}", name, {"feed": name, "decision": "first", "ssol.issued": "true"}) as run:
        entry = {"format_version": 1, "run_id": run.id, "host": socket.gethostname(), "fingerprint": "0" * 16}
        entry |= {"extent": extent, "version": 1, "forecast_sha256": "0" * 64}
        store.client.set_tag(run.id, "ssol.entry", json.dumps(entry))
        store.client.log_artifacts(run.id, str(files))
        store.client.create_registered_model(name)
        store.client.create_model_version(name, f"runs:/{run.id}/model", run.id, {"ssol.lineage": json.dumps(lineage)})
        store.client.set_registered_model_alias(name, "champion", "1")
    return feed


def test_it_is_guarded_challenged_fairly_and_rolled_back_to(monkeypatch):
    table, old = pd.read_csv(TABLE), ssol.load(STORED / "table")
    feed = as_released("table", table[:260], "time")
    table[:272].assign(load=table.load.where(table.index < 260, table.load * 1000)).to_csv(feed.data, index=False)
    with pytest.raises(ssol.DataError, match=r"is held.*'load'"):
        retrain(feed)
    table[:272].to_csv(feed.data, index=False)
    kept = retrain(feed)
    assert (kept.decision, kept.warnings, kept.past[0].version) == ("kept", [], 1) and is_champions_forecast("table")

    table.to_csv(feed.data, index=False)
    monkeypatch.setattr("ssol.ops.retraining.steps.judge", lambda *_: (True, ["It is taken to win."]))
    report, new = retrain(feed), load_registered("models:/table/2")
    assert (report.decision, champion_of("table")) == ("promoted", 2)
    assert "an earlier release's design" in report.reasons[-1]
    assert new.network.parts == Fitting(table, horizon=6, effort=0.01).model.network.parts
    # Neither saw the last ten horizons, and the old model's score is the one that it gets alone.
    assert new.record.seen_until == pd.Timestamp(table.time.iloc[-61])
    panel = old.schema.read(TABLE)
    alone = contest.score_together({"old": old}, panel, ticks(panel.items[0].timestamps)[-60], feed.seed)["old"]
    assert report.scores["champion"] == pytest.approx(alone)
    assert report.scores["challenger"]["cells"] == alone["cells"]

    assert roll_back("table").champion == 1
    written = pd.read_csv("forecasts/table.csv")["mean"]
    assert written.to_numpy() == pytest.approx(old.forecast(TABLE).to_frame()["mean"].to_numpy())


def test_an_item_that_vanishes_at_the_first_run_after_the_upgrade_is_named():
    def until(day):
        shops = pd.read_csv(SHOPS).query("shop >= 'shop 5'")
        shops.loc[shops.day >= day, ["sales", "callers"]] = None
        return shops

    feed = as_released("shops", until("2024-05-20"), "day", id="shop", known="offer")
    until("2024-05-22").query("shop != 'shop 7'").to_csv(feed.data, index=False)
    assert retrain(feed).warnings == ["The table has lost 1 item, and so has the forecast: 'shop 7'."]
