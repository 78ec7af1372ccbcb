"""`ssol retrain` with real servers: one Prefect server for all, MLflow's, and a Dask scheduler with two workers."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import psutil
import pytest

from ssol.cli.main import main
from ssol.ops.processes import LOOPBACK, free_port, guarded, wait_until_serving
from ssol.ops.retraining import steps as retraining
from ssol.ops.retraining.registry import load_registered
from tests.ops.support import (
    BROKEN_TABLES,
    FIRST,
    GROWN,
    SOON,
    SSOL,
    alive,
    champion_of,
    eventually,
    is_champions_forecast,
    runs_of,
    text,
)

pytestmark = pytest.mark.system
RESTARTS_AT_ONCE = """
import sys
from ssol.cli.main import main
from ssol.ops import running
running._RESTART_SECONDS = 0
sys.exit(main(sys.argv[1:]))
"""
KILLED_AT = """
import os, signal, sys
from ssol.cli.main import main
from ssol.ops.retraining.registry import Registry
from ssol.methods.forecaster.trainer import ForecasterTrainer
{} = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
main(sys.argv[1:])
"""


@pytest.fixture(scope="module", autouse=True)
def prefect(tmp_path_factory, prefect_home, empty_store):
    """The server's API. Tests work in one folder, with a feed each."""
    import httpx

    home, url = prefect_home, f"http://{LOOPBACK}:{(port := free_port())}/api"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(empty_store(tmp_path_factory.mktemp("driver")))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        for name, value in {"PREFECT_HOME": home, "PREFECT_API_URL": url, "XDG_CACHE_HOME": home}.items():
            patch.setenv(name, str(value))
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        command = ["prefect", "server", "start", "--host", LOOPBACK, "--port", port, "--no-ui", "--analytics-off"]
        with guarded(command) as server, httpx.Client(base_url=url, timeout=300, trust_env=False) as client:
            assert wait_until_serving(f"{url}/health", server)
            yield client
            from ssol.ops.runtime import _send_what_is_queued

            _send_what_is_queued()


def words(name, content=None, *more, effort="0"):
    if content is not None:
        Path(f"{name}.csv").write_text(content)
    return ["retrain", f"{name}.csv", "--name", name, "--horizon", "24", "--effort", effort, *more]


def flow_of(prefect, run):
    return prefect.get(f"/flow_runs/{run.data.tags['prefect_flow_run']}").json()


def page_of(prefect, name):
    return prefect.get(f"/artifacts/retrain-{name}/latest").json()["data"]


@pytest.fixture
def first_champion():
    """The feed `faults`, which no test lets get past its first champion."""
    if champion_of("faults") is None:
        assert main(words("faults", text(FIRST))) == 0
    before = Path("forecasts/faults.csv").read_bytes()
    yield
    assert champion_of("faults") == 1 and Path("forecasts/faults.csv").read_bytes() == before
    assert main(words("faults", text(FIRST))) == 0 and is_champions_forecast("faults")


@pytest.mark.parametrize("fault", ["empty", "cut within a line", "error page", "lost column", "other step", "output"])
def test_a_fault_fails_the_command_and_both_runs(fault, prefect, first_champion, capsys):
    if fault == "output":
        status = main(words("faults", text(GROWN), "--out", "absent/f.csv"))
    else:
        status = main(words("faults", BROKEN_TABLES[fault][0]()))
    run = runs_of("faults")[0]
    assert (status, run.info.status, flow_of(prefect, run)["state_type"]) == (2, "FAILED", "FAILED")
    assert capsys.readouterr().err.endswith(f"ssol: {run.data.tags['reasons']}\n")
    assert "faults: failed" in page_of(prefect, "faults")


def test_a_hold_says_why_everywhere_and_its_flag_lets_the_change_through(prefect, capsys):
    assert main(words("units", text(FIRST))) == 0
    assert main(words("units", BROKEN_TABLES["other units"][0](), "--quiet")) == 2
    run = runs_of("units")[0]
    why, state = run.data.tags["reasons"], flow_of(prefect, run)["state"]
    assert "is held" in why and why in capsys.readouterr().err and why in state["message"] and state["type"] == "FAILED"
    assert main(words("units", None, "--quiet", "--accept")) == 0 and is_champions_forecast("units")
    assert "accepted on request" in capsys.readouterr().err and "accepted on request" in page_of(prefect, "units")


def test_a_passing_fault_is_retried(prefect, first_champion, monkeypatch):
    take_snapshot = retraining.take_snapshot

    def then_the_writer_finishes(*arguments):
        try:
            return take_snapshot(*arguments)
        finally:
            Path("faults.csv").write_text(text(FIRST))

    monkeypatch.setattr(retraining, "take_snapshot", then_the_writer_finishes)
    assert main(words("faults", "", "--retries", "1", "--retry-delay", "0")) == 0
    second, first = runs_of("faults")[:2]
    assert (first.info.status, second.info.status) == ("FAILED", "FINISHED")
    assert (flow_of(prefect, first)["run_count"], flow_of(prefect, first)["state_type"]) == (2, "COMPLETED")


def test_kills_in_training_and_before_promoting_leave_the_champion_and_the_next_run_recovers(prefect):
    assert main(words("killed", text(FIRST), effort="0.01")) == 0
    before = Path("forecasts/killed.csv").read_bytes()
    # With --replace the challenger is sure to be promoted, however it scores.
    for moment, more, versions in (("ForecasterTrainer.calibration", [], 1), ("Registry.promote", ["--replace"], 2)):
        command = [sys.executable, "-c", KILLED_AT.format(moment), *words("killed", text(GROWN), *more, effort="0.01")]
        assert subprocess.run(command, timeout=1800).returncode == -signal.SIGKILL
        assert champion_of("killed") == 1 and Path("forecasts/killed.csv").read_bytes() == before
        assert load_registered(f"models:/killed/{versions}").record == load_registered("models:/killed/latest").record

    assert main(words("killed", effort="0.01")) == 0 and is_champions_forecast("killed")
    run, *killed = runs_of("killed")[:3]
    assert [flow_of(prefect, each)["state_type"] for each in (run, *killed)] == ["COMPLETED", "CRASHED", "CRASHED"]
    assert [(each.info.status, each.data.tags["decision"]) for each in killed] == [("FAILED", "failed")] * 2
    assert not list(Path("forecasts").glob(".*"))
    scores, page = run.data.metrics, page_of(prefect, "killed")
    assert champion_of("killed") == {"promoted": 3, "rejected": 1}[run.data.tags["decision"]]
    assert all(f"{scores[name]:.4f}" in page for name in ("champion.crps", "challenger.crps", "past.crps"))


def test_two_runs_at_once_behind_a_proxy_create_one_store_and_one_champion(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The proxy is a closed port, which must not come between the commands and Prefect on loopback.
    monkeypatch.setenv("http_proxy", f"http://{LOOPBACK}:{free_port()}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "elsewhere.invalid")
    command = [*SSOL, *words("twice", text(FIRST))]
    with guarded(command, stderr=subprocess.PIPE) as one, guarded(command) as other, one.stderr:
        assert b"Traceback" not in one.stderr.read()
        assert (one.wait(), other.wait()) == (0, 0)
    assert [run.data.tags["decision"] for run in runs_of("twice")] == ["unchanged", "first"]
    assert champion_of("twice") == 1 and is_champions_forecast("twice")


def test_a_shared_mlflow_server_holds_everything_and_its_champion_serves(
    prefect, empty_store, tmp_path, monkeypatch, capsys
):
    import httpx

    monkeypatch.chdir(tmp_path)
    empty_store(Path("server"))
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0")
    port, model_port = free_port(), free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"http://{LOOPBACK}:{port}")
    assert main(words("shared", text(FIRST))) == 1
    assert f"Cannot use MLflow at {uri} (it does not answer)" in capsys.readouterr().err
    assert prefect.post("/flow_runs/filter", json={"sort": "START_TIME_DESC"}).json()[0]["state_type"] == "FAILED"

    command = ["mlflow", "server", "--host", LOOPBACK, "--port", port, "--workers", 1]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    del environment["MLFLOW_TRACKING_URI"]
    with guarded([*command, "--backend-store-uri", "sqlite:///mlflow.db"], cwd="server", env=environment) as server:
        assert wait_until_serving(f"{uri}/health", server)
        assert main(words("shared")) == 0
        assert main(words("shared", text(GROWN), "--replace")) == 0 and champion_of("shared") == 2
        assert main(["rollback", "shared"]) == 0 and champion_of("shared") == 1 and is_champions_forecast("shared")
        assert {path.name for path in Path().iterdir()} == {"server", "shared.csv", "forecasts"}

        command = ["mlflow", "models", "serve", "-m", "models:/shared@champion", "--env-manager", "local"]
        with guarded([*command, "--host", LOOPBACK, "--port", model_port]) as serving:
            assert wait_until_serving(f"http://{LOOPBACK}:{model_port}/ping", serving)

            def post(body):
                url, kind = f"http://{LOOPBACK}:{model_port}/invocations", {"Content-Type": "text/csv"}
                return httpx.post(url, content=body, headers=kind, timeout=300, trust_env=False)

            with ThreadPoolExecutor(8) as clients:
                answers = list(clients.map(post, [text(GROWN)] * 16))
            assert {(answer.status_code, answer.text) for answer in answers} == {(200, answers[0].text)}
            expected = pd.read_csv("forecasts/shared.csv").iloc[:, 1:]
            pd.testing.assert_frame_equal(pd.DataFrame(answers[0].json()["predictions"]).iloc[:, 1:], expected)
            for body, cause in ((text(2), "has 2 rows"), (text(100_001), "too large"), ("a,b\n1,2\n", "missing")):
                assert (refusal := post(body)).status_code == 400 and cause in refusal.json()["message"]

    before = Path("forecasts/shared.csv").read_bytes()
    assert main(words("shared", text(GROWN + 24))) == 1 and Path("forecasts/shared.csv").read_bytes() == before


def test_dask_workers_give_the_serial_results_without_the_drivers_disk_and_survive_a_kill(
    empty_store, tmp_path, monkeypatch
):
    from distributed import Client

    address, folders = (
        f"tcp://{LOOPBACK}:{(port := free_port())}",
        [empty_store(tmp_path / name) for name in ("serial", "fanned")],
    )
    environment = os.environ | {"DRIVERS_FOLDER": str(folders[1]), "WORKERS_NOTES": str(tmp_path)}
    environment["DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL"] = "1 hour"  # a busy machine is not a dead worker
    environment["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"
    unseen = ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
    worker = ["dask", "worker", address, *unseen, "--no-nanny", "--nthreads", 1, "--resources", "GPU=1"]
    worker += ["--death-timeout", 900, "--preload", Path(__file__).with_name("worker_hooks.py")]

    efforts = {"a": 0.01, "b": 0, "c": 0}

    def retrain_all(folder, rows, *more):
        monkeypatch.chdir(folder)
        feeds = ", ".join(
            f"{name}: {{data: {name}.csv, horizon: 24, lookback: 24, effort: {efforts[name]}}}" for name in efforts
        )
        Path("params.yaml").write_text(f"feeds: {{{feeds}}}")
        for seed, name in enumerate("abc"):
            Path(f"{name}.csv").write_text(text(rows, seed=seed) if name != "b" else "")
        assert main(["retrain", *more]) == 2  # b is empty, and sinks neither of the others
        metrics = [{k: v for k, v in runs_of(name)[0].data.metrics.items() if "seconds" not in k} for name in "ac"]
        return metrics, [(champion_of(name), Path(f"forecasts/{name}.csv").read_bytes()) for name in "ac"]

    with ExitStack() as stack:
        options = {"cwd": tmp_path, "env": environment}
        stack.enter_context(guarded(["dask", "scheduler", "--port", port, *unseen], **options))
        workers = [stack.enter_context(guarded(worker, **options)) for _ in range(2)]
        with Client(address, timeout=900, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=900)
        assert retrain_all(folders[0], FIRST) == retrain_all(folders[1], FIRST, "--dask", address)
        (tmp_path / "kill one").touch()
        serial = retrain_all(folders[0], GROWN)
        assert serial == retrain_all(folders[1], GROWN, "--dask", address) and "challenger.crps" in serial[0][0]
        assert {process.poll() for process in workers} == {None, 128 + signal.SIGKILL}
    pids, free_gpus = zip(*map(str.split, (tmp_path / "fits").read_text().splitlines()), strict=True)
    assert (len(pids), len(set(pids)), set(map(float, free_gpus))) == (2 + 2 + 1, 2, {0})


def test_dvc_repro_fires_on_the_users_server_outlives_its_runner_and_leaves_no_process(prefect, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(".dvc").mkdir()
    Path(".dvc/config").write_text(f"[core]\nno_scm = true\ncheck_update = false\nsite_cache_dir = {tmp_path}/site\n")
    stages = ", ".join(f"{name}: {{cmd: 'echo made > {name}.txt', outs: [{name}.txt]}}" for name in "ab")
    Path("dvc.yaml").write_text(f"stages: {{{stages}}}")
    finished = {"flows": {"name": {"any_": ["ssol-repro"]}}, "flow_runs": {"state": {"type": {"any_": ["COMPLETED"]}}}}
    monkeypatch.setenv("PREFECT_RUNNER_POLL_FREQUENCY", "2")
    with guarded([sys.executable, "-c", RESTARTS_AT_ONCE, "schedule", "--cron", SOON, "--repro", "a"]) as guard:

        def completed():
            assert guard.poll() is None
            return prefect.post("/flow_runs/count", json=finished).json()

        eventually(completed)
        [command] = psutil.Process(guard.pid).children()
        [runner] = command.children()[0].children()
        # As after a power cut: the slot against overlaps is taken, and no lease will ever give it back.
        [limit] = prefect.post("/v2/concurrency_limits/filter").json()
        runner.suspend()
        eventually(lambda: prefect.patch(f"/v2/concurrency_limits/{limit['id']}", json={"active_slots": 1}).is_success)
        runner.kill()
        before = completed()
        eventually(lambda: completed() > before)
        family = command.children(recursive=True)
        command.kill()
        eventually(lambda: not alive(family))
    assert Path("a.txt").read_text() == "made\n" and not Path("b.txt").exists()
    assert prefect.get("/health").json() is True
