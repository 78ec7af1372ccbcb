"""The pipeline as a researcher meets it: real DVC in a git repository. The tests follow one another in one project."""

import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from pipeline import demo, gpu
from pipeline.stage import overlaid
from pipeline.workspace import ROOT, lay_out, only
from ssol.ops.runtime import prefect_server
from ssol.ops.tracking import Store

pytestmark = pytest.mark.system

RESULT = "metrics/results/tiny/Toy/default-24.json"
OF_TOY = ("evaluate@Toy-default", "evaluate@Toy-paper", "baselines@Toy")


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
    return sorted(run.info.run_name for run in runs if "group" not in run.data.tags)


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
    changes["enabled"] = only(["Toy", "Cut", "Wrong"], recipes=["default", "paper"])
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
    needed = {"device", "split@Toy", "train@Toy-default", "evaluate@Toy-default"}
    assert stages_run(call(clone, "dvc", "repro", "evaluate@Toy-default")) == needed
    assert run_names(clone) == ["default-24 on Toy"]


def test_failed_downloads_leave_a_report_of_the_rest(clone, server):
    output = call(clone, "dvc", "repro", "--keep-going", status=255)
    assert re.search(r"Cut\.txt\.gz .*Connection broken", output)
    assert re.search(r"Wrong\.txt\.gz .*does not match", output)
    assert not {"train@Toy-default", "evaluate@Toy-default", "report", "train@Cut-default"} & stages_run(output)
    assert not (clone / "docs/results.md").exists()
    output = call(clone, "python", "-m", "pipeline.available")
    assert stages_run(output) == {"device", "report", "track"} and "cannot be had: Cut, Wrong." in output
    page, mse = (clone / "docs/results.md").read_text(), json.loads((clone / RESULT).read_text())["scores"]["mse"]
    assert f"| Toy | {mse:.3f} |" in page and "| Cut | not run |" in page and "| Wrong | not run |" in page
    assert len(run_names(clone)) == 4


def test_a_second_run_only_looks_for_the_device_even_after_a_change_to_the_source(clone):
    with (clone / "src/ssol/config.py").open("a") as file:
        file.write("CHANGED = True\n")
    assert stages_run(call(clone, "dvc", "repro", *OF_TOY)) == {"device"}


def test_a_change_to_the_reader_retrains_nothing(clone):
    with (clone / "src/ssol/tables/__init__.py").open("a") as file:
        file.write("CHANGED = True\n")
    assert stages_run(call(clone, "dvc", "repro", *OF_TOY)) == {"device", "split@Toy"}


def test_a_revision_makes_its_own_recipe_stale_and_another_device_makes_all(clone, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    params, trained = clone / "params.yaml", ("train@Toy-default", "train@Toy-paper", "baselines@Toy")
    usual = params.read_text()

    def stale_after(changes):
        params.write_text(json.dumps(overlaid(YAML(typ="safe").load(usual), changes)))
        call(clone, "dvc", "repro", "device")
        return set(json.loads(call(clone, "dvc", "status", "--json", *trained)))

    assert stale_after({"device": "cpu:0"}) == set(trained)
    assert stale_after({"device": "auto", "revisions": {"paper": 0}}) == {"train@Toy-paper"}
    params.write_text(usual)


def test_a_fresh_clone_fills_mlflow_from_the_committed_results(clone, tmp_path):
    commit_all(clone)
    assert not re.search(r"^mlruns/|^(data|models)/.*\.(parquet|safetensors|gz)$", call(clone, "git", "ls-files"), re.M)
    call(tmp_path, "git", "clone", str(clone), ".")
    call(tmp_path, "dvc", "repro", "--single-item", "track")
    assert run_names(tmp_path) == run_names(clone)
    assert not call(tmp_path, "git", "status", "--porcelain")


@pytest.fixture
def checkout(tmp_path):
    """The files of this project that git has or would take."""
    for name in call(ROOT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        if (ROOT / name).is_file() and not name.startswith("tests/"):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / name)
    commit_all(tmp_path)
    return tmp_path


def test_in_a_fresh_clone_the_plan_and_the_scores_show_and_a_setting_changes_one_line(checkout):
    seven = ("ETTh1", "ETTm1", "ETTm2", "Weather", "Electricity", "Solar", "Traffic")
    assert {f"train@{data}-scored" for data in seven} <= stages_run(call(checkout, "dvc", "repro", "--dry"))
    shown = call(checkout, "dvc", "metrics", "show").splitlines()
    rows = [row.split() for row in shown if row.startswith("metrics/")]
    assert len(rows) == 21 and max(map(len, shown)) <= 80 and all("metrics/laptop/" in row[0] for row in rows)
    assert all((row[1] == "-") != (checkout / row[0]).exists() for row in rows)
    call(checkout, "dvc", "exp", "run", "device", "-S", "seed=1")
    assert call(checkout, "git", "diff", "HEAD", "--numstat", "params.yaml").split()[:2] == ["1", "1"]


def test_an_experiment_reruns_only_what_its_setting_touches(clone):
    output = call(clone, "dvc", "exp", "run", "evaluate@Toy-default", "-S", "scoring.samples=10")
    assert stages_run(output) == {"device", "evaluate@Toy-default"}
    scores = "metrics/tiny/Toy-default.json"
    shown = json.loads(call(clone, "dvc", "metrics", "show", "--json", scores))[""]["data"][scores]
    result = json.loads((clone / RESULT).read_text())
    assert result["samples"] == 10 and shown["data"]["ncrps"] == pytest.approx(result["scores"]["ncrps"], abs=1e-4)
    call(clone, "dvc", "plots", "show", RESULT, "-x", "level", "-y", "observed")
    assert "observed" in (clone / "dvc_plots/index.html").read_text()


def test_a_killed_run_resumes(clone, server):
    params = (clone / "params.yaml").read_text()
    (clone / "params.yaml").write_text(params.replace("effort: 0.01", "effort: 0.4"))
    command = ["dvc", "repro", "train@Toy-paper"]
    first = subprocess.Popen(command, cwd=clone, env=environment(), start_new_session=True)
    try:
        while not list((clone / "models/checkpoints").rglob("operator.safetensors")):
            assert first.poll() is None
            time.sleep(0.02)
    finally:
        os.killpg(first.pid, signal.SIGKILL)
        first.wait()
    assert not (clone / "models/tiny/Toy/paper-24/model").exists()
    call(clone, *command)
    assert json.loads((clone / "models/tiny/Toy/paper-24.json").read_text())["resumed"]
    assert not list((clone / "models/checkpoints").rglob("*.safetensors"))


def test_the_demo_leaves_runs_to_compare_and_git_clean(server, tmp_path, monkeypatch, capsys):
    lay_out(tmp_path, {})
    commit_all(tmp_path)
    brief = {study: {"effort": 0.01} for study in ("forecast", "ablation")}
    brief |= {"baseline": 0.01, "windows": {"headline": 5, "compared": 5}}
    monkeypatch.setattr(demo, "CHANGES", overlaid(demo.CHANGES, {"budgets": {"demo": brief}}))
    monkeypatch.setattr(demo, "ROOT", tmp_path)
    monkeypatch.setenv("PREFECT_LOGGING_LEVEL", "WARNING")
    demo.demo()
    assert "/runs?viewStateShareKey=scores" in capsys.readouterr().out
    assert len({name[:10] for name in run_names(tmp_path)}) == 7, "names begin with what differs"
    assert len(list((tmp_path / demo.RESULTS).rglob("*.json"))) == len(run_names(tmp_path)) == 7
    assert not call(tmp_path, "git", "status", "--porcelain")


def test_the_run_for_a_gpu_fills_the_rows_of_the_full_budget(server, tmp_path, monkeypatch, bare_file, toy_params):
    """On the CPU here, and for one epoch."""
    (tmp_path / "toy.txt.gz").write_bytes(bare_file)
    toy = toy_params(tmp_path / "toy.txt.gz")
    lay_out(tmp_path, toy)
    brief = {"device": "cpu", "budgets": {"full": {"forecast": {"epochs": 1}}}}
    monkeypatch.setattr(gpu, "CHANGES", overlaid(overlaid(toy, gpu.CHANGES), brief))
    monkeypatch.setattr(gpu, "ROOT", tmp_path)
    gpu.at_full_budget(["Toy"])
    assert re.search(r"\| `scored` \| full \| Toy \| \d", (tmp_path / "docs/results.md").read_text())
    work = json.loads((tmp_path / gpu.RESULTS / "Toy/paper-24.json").read_text())["work"][0]
    assert work["settings"]["operator"]["steps"] == math.ceil((600 - 48 - 24 + 1) / 32)
