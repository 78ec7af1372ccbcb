"""The pipeline as a researcher meets it: real DVC in a git repository. The tests follow one another in one project."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pipeline import demo
from pipeline.workspace import ROOT, lay_out, overlaid
from ssol.ops.runtime.server import prefect_server
from ssol.ops.tracking import Store

pytestmark = pytest.mark.system

RESULT = "metrics/results/tiny/Toy/default-24.json"


def environment():
    who = {f"GIT_{role}_{what}": "test@example.org" for role in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    return os.environ | who | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def call(folder, *words, status=0):
    done = subprocess.run(words, cwd=folder, env=environment(), capture_output=True, text=True, timeout=1800)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def stages_run(output):
    """A set, since DVC orders independent stages by Python's hash seed."""
    return set(re.findall(r"Running stage '(.+?)'", output))


def run_names(folder):
    client = Store(folder).client
    runs = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
    return sorted(run.info.run_name for run in runs)


def commit_all(folder):
    shutil.copy(ROOT / ".gitignore", folder)
    shutil.copy(ROOT / ".dvc/.gitignore", folder / ".dvc")
    (folder / ".dvc/config.local").unlink(missing_ok=True)
    for words in (["init"], ["add", "."], ["commit", "--allow-empty", "-m", "So far"]):
        call(folder, "git", *words)


@pytest.fixture(scope="module")
def server():
    with prefect_server():
        yield


@pytest.fixture(scope="module")
def clone(tmp_path_factory, _publisher, bare_file, toy_params):
    """`Toy` is served whole, `Cut` breaks off, and `Wrong` is another file. Only training needs the server."""
    folder, changes = tmp_path_factory.mktemp("clone"), toy_params(f"{_publisher.url}/toy.txt.gz")
    for name in ("Cut", "Wrong"):
        address = {"source": {"address": f"{_publisher.url}/{name}.txt.gz"}}
        changes["datasets"][name] = overlaid(changes["datasets"]["Toy"], address)
    changes["enabled"] = {study: [] for study in changes["enabled"]} | {"datasets": ["Toy", "Cut", "Wrong"]}
    _publisher.answers |= {
        "/toy.txt.gz": [bare_file],
        "/Cut.txt.gz": [lambda handler: handler.send(bare_file[:500], len(bare_file))],
        "/Wrong.txt.gz": [b"other bytes"],
    }
    lay_out(folder, changes)
    commit_all(folder)
    return folder


def test_a_bare_dvc_repro_needs_no_server(clone):
    assert "PREFECT_API_URL" not in os.environ
    needed = {"training_code", "scoring_code", "download@Toy", "split@Toy", "train@Toy", "evaluate@Toy"}
    assert stages_run(call(clone, "dvc", "repro", "evaluate@Toy")) == needed
    assert run_names(clone) == ["Toy default-24"]


def test_failed_downloads_leave_a_report_of_the_rest(clone, server):
    output = call(clone, "dvc", "repro", "--keep-going", status=255)
    assert re.search(r"Cut\.txt\.gz .*Connection broken", output)
    assert re.search(r"Wrong\.txt\.gz .*does not match", output)
    assert not {"train@Toy", "evaluate@Toy", "report", "split@Cut"} & stages_run(output)
    call(clone, "dvc", "repro", "--single-item", "report", "track")
    page, mse = (clone / "docs/results.md").read_text(), json.loads((clone / RESULT).read_text())["scores"]["mse"]
    assert f"| Toy | {mse:.3f} |" in page and "| Cut | not run |" in page and "| Wrong | not run |" in page
    assert len(run_names(clone)) == 4


def test_a_second_run_does_nothing_even_after_a_change_to_other_source(clone):
    with (clone / "src/ssol/cli/main.py").open("a") as file:
        file.write("# changed\n")
    assert not stages_run(call(clone, "dvc", "repro", "evaluate@Toy", "evaluate_paper@Toy", "baselines@Toy"))


def test_a_fresh_clone_fills_mlflow_from_the_committed_results(clone, tmp_path):
    commit_all(clone)
    assert not re.search(r"^(data|models|mlruns)/", call(clone, "git", "ls-files"), re.MULTILINE)
    call(tmp_path, "git", "clone", str(clone), ".")
    call(tmp_path, "dvc", "repro", "--single-item", "track")
    assert run_names(tmp_path) == run_names(clone)
    assert not call(tmp_path, "git", "status", "--porcelain")


def test_an_experiment_reruns_only_what_its_setting_touches(clone):
    output = call(clone, "dvc", "exp", "run", "evaluate@Toy", "-S", "scoring.samples=10")
    assert stages_run(output) == {"evaluate@Toy"}
    shown = json.loads(call(clone, "dvc", "metrics", "show", "--json", RESULT))[""]["data"][RESULT]["data"]
    assert shown["samples"] == 10 and shown["scores"]["ncrps"] > 0
    call(clone, "dvc", "plots", "show", RESULT, "-x", "level", "-y", "observed")
    assert "observed" in (clone / "dvc_plots/index.html").read_text()


def test_a_killed_run_resumes(clone, server):
    params = (clone / "params.yaml").read_text()
    (clone / "params.yaml").write_text(re.sub(r"forecast: 5\b", "forecast: 600", params))
    command = ["dvc", "repro", "train_paper@Toy"]
    first = subprocess.Popen(command, cwd=clone, env=environment(), start_new_session=True)
    try:
        while not list((clone / "models/checkpoints").rglob("operator.npz")):
            assert first.poll() is None
            time.sleep(0.02)
    finally:
        os.killpg(first.pid, signal.SIGKILL)
        first.wait()
    assert not (clone / "models/tiny/Toy/paper-24/model").exists()
    call(clone, *command)
    assert json.loads((clone / "models/tiny/Toy/paper-24/work.json").read_text())[0]["resumed"]
    assert not list((clone / "models/checkpoints").rglob("*.npz"))


def test_the_demo_leaves_runs_to_compare_and_git_clean(server, tmp_path, monkeypatch, capsys):
    lay_out(tmp_path, {})
    commit_all(tmp_path)
    brief = {
        "effort": dict.fromkeys(("forecast", "ablation", "baseline"), 0.01),
        "windows": {"default": 5, "compared": 5},
    }
    monkeypatch.setattr(demo, "CHANGES", overlaid(demo.CHANGES, {"budgets": {"demo": brief}}))
    monkeypatch.setattr(demo, "ROOT", tmp_path)
    monkeypatch.setenv("PREFECT_LOGGING_LEVEL", "WARNING")
    demo.demo()
    assert "mlflow ui" in capsys.readouterr().out
    assert sum("ablation" in name for name in run_names(tmp_path)) == 4
    assert len(list((tmp_path / "metrics/results/demo").rglob("*.json"))) == len(run_names(tmp_path)) == 7
    assert not call(tmp_path, "git", "status", "--porcelain")
