"""`make schedule` from its start to Ctrl-C, with the Prefect server that it starts itself."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from ssol.ops.processes import LOOPBACK, guarded
from ssol.ops.retraining.journal import Journal
from ssol.ops.tracking import Store
from tests.ops.support import FIRST, SOON, alive, champion_of, eventually, is_champions_forecast, runs_of, text

pytestmark = [pytest.mark.system, pytest.mark.skipif(not shutil.which("make"), reason="needs make")]


def test_a_real_schedule_fires_never_overlaps_and_ends_whole_on_ctrl_c(
    prefect_home, empty_store, tmp_path, monkeypatch
):
    import httpx

    monkeypatch.chdir(empty_store(tmp_path))
    monkeypatch.setenv("PREFECT_HOME", str(prefect_home))
    monkeypatch.setenv("PREFECT_RUNNER_POLL_FREQUENCY", "2")
    for name in ("PREFECT_API_URL", "MLFLOW_TRACKING_URI"):
        monkeypatch.delenv(name, raising=False)
    Path(".venv").symlink_to(sys.prefix)
    Path("feed.csv").write_text(text(FIRST))
    log, journal = tmp_path / "log", Journal(Store(), "feed")
    command = ["make", "-f", Path(__file__).parents[2] / "Makefile", "-o", ".venv/.ready", "schedule", "DATA=feed.csv"]
    command += ["HORIZON=24", "NAME=feed", "EFFORT=0", f"CRON={SOON}", "TIMEZONE=Asia/Kolkata"]

    ours = {"deployments": {"name": {"like_": "feed-"}}}

    def said(words):
        assert guard.poll() is None, log.read_text()
        return log.read_text().partition(words)[2]

    def count(state):
        query = ours | {"flow_runs": {"state": {"type": {"any_": [state]}}}}
        return httpx.post(f"{url}/api/flow_runs/count", json=query, timeout=300, trust_env=False).json()

    with log.open("wb") as output, guarded(command, stdout=output, stderr=subprocess.STDOUT) as guard:
        with journal.turn():  # the first run waits for the feed, and so is still going when the next falls due
            url = eventually(lambda: said("Prefect's pages are at ")).partition(";")[0]
            eventually(lambda: said("Waiting for another run") and count("CANCELLED"))
            assert count("RUNNING") == 1
        [deployment] = httpx.post(f"{url}/api/deployments/filter", json=ours, timeout=300, trust_env=False).json()
        assert deployment["schedules"][0]["schedule"]["timezone"] == "Asia/Kolkata"
        eventually(lambda: said("Prefect") and count("COMPLETED"))

        with journal.turn():  # so that Ctrl-C comes in the middle of a run
            waits = log.read_text().count("Waiting for another run")
            eventually(lambda: said("Prefect").count("Waiting for another run") > waits)
            [make] = psutil.Process(guard.pid).children()
            family = make.children(recursive=True)
            sockets = [each for process in family for each in process.net_connections() if each.status == "LISTEN"]
            os.killpg(make.pid, signal.SIGINT)
            guard.wait(900)
            eventually(lambda: not alive(family), 20)
    assert {each.laddr.ip for each in sockets} == {LOOPBACK}
    assert "Stopped." in log.read_text()
    assert champion_of("feed") == 1 and is_champions_forecast("feed") and runs_of("feed")[-1].info.status == "FINISHED"
