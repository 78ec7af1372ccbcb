"""Every stage of dvc.yaml, with real Prefect and MLflow, but in this process, which spares each one its imports."""

import runpy
import shlex
import sys
import time
from pathlib import Path

import pytest

import ssol
from pipeline import stage as shared
from pipeline.results import read_result, result_paths
from pipeline.track import log_results
from pipeline.workspace import lay_out
from ssol.ops.runtime import prefect_server
from ssol.ops.tracking import Store

pytestmark = [pytest.mark.system, pytest.mark.filterwarnings("ignore:.*found in sys.modules")]

# The first is in every path that a stage names; the others change no result.
UNTRACKED = ("budget", "download", "tracking")


def run_here(command):
    """The names of the parameters that it read."""
    read, (_, _, module, *words) = set(), shlex.split(command)

    def watched(text, parsed=shared._parsed):
        read.add(sys._getframe(1).f_locals["name"])
        return parsed(text)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [module, *words])
        patch.setattr(shared, "_parsed", watched)
        runpy.run_module(module, run_name="__main__")
    return read


@pytest.fixture(scope="module")
def built(tmp_path_factory, bare_file, toy_params):
    import networkx
    from dvc.repo import Repo

    folder = tmp_path_factory.mktemp("stages")
    (folder / "toy.txt.gz").write_bytes(bare_file)
    lay_out(folder, toy_params("toy.txt.gz"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        with Repo() as repo:
            order = list(networkx.dfs_postorder_nodes(repo.index.graph))
        with prefect_server():
            yield {stage: run_here(stage.cmd) for stage in order}


def result(run):
    return read_result(Path(f"metrics/results/tiny/Toy/{run}.json"))


def test_every_stage_makes_its_outputs(built):
    assert len(built) > 20
    assert not [out.def_path for stage in built for out in stage.outs if not out.exists]
    rows = [line for line in Path("docs/results.md").read_text().splitlines() if "| Toy |" in line]
    assert len(rows) > 40 and not [row for row in rows if "not run" in row]


def test_every_parameter_that_a_stage_reads_can_make_it_stale(built):
    for stage, read in built.items():
        known = [f"{name}." for name in (*(name for dep in stage.params for name in dep.params), *UNTRACKED)]
        for name in read:
            # A section that is read whole must have each of its parts declared.
            whole = shared.param(name)
            names = [f"{name}.{part}." for part in whole] if isinstance(whole, dict) else [f"{name}."]
            assert all(one.startswith(tuple(known)) for one in names), (stage.addressing, name)


def test_compared_rows_share_their_windows_and_headlines_have_all(built):
    headline = result("default-24")
    assert (headline["windows"], headline["stride"]) == (860 - 720 - 24 + 1, 1)
    others = ("baselines-24/dlinear", "baselines-24/seasonal-naive", "nsdiff-24/one-call")
    assert {result(run)["windows"] for run in others} == {headline["cases"][0]["windows"]} == {12}
    assert headline["scores"]["mse"] < 0.5, "a clean daily cycle with unit variance is easy"


def test_variants_differ_in_one_thing(built):
    folder = Path("models/tiny/Toy/ablations")
    complete, fourier = (ssol.load(folder / name / "seed0/model") for name in ("complete", "fourier"))
    assert fourier.settings == complete.settings.changed({"denoiser": {"basis": "fourier"}}) != complete.settings
    assert complete.settings.recipe == "scored"
    runs = ("complete/complete-seed0", "complete/complete-seed1", "complete/no-composition-seed0")
    assert len({result(f"ablations/{run}")["scores"]["ncrps"] for run in (*runs, "score-only/score-only-seed0")}) == 4


def test_the_papers_ninety_percent_hides_three_quarters(built):
    hidden = [case["hidden"] for case in result("imputation")["cases"]]
    assert hidden == pytest.approx([0.1, 0.25, 0.5, 0.75, 0.75, 0.9], abs=0.1)
    assert hidden[-2] < 0.82 < hidden[-1]


def test_the_two_stages_are_tasks_of_a_flow(built):
    from prefect import get_client
    from prefect.client.schemas.filters import FlowRunFilter

    wanted, named = (
        {"conditioner", "stage 1: denoiser", "stage 2: operator", "calibration"},
        {"any_": ["Toy default-24"]},
    )
    with get_client(sync_client=True) as client:
        for _ in range(120):  # task runs reach the server in the background
            tasks = client.read_task_runs(flow_run_filter=FlowRunFilter(name=named))
            if (done := {task.name for task in tasks if task.state.is_completed()}) == wanted:
                break
            time.sleep(1)
    assert done == wanted


def test_mlflow_has_each_result_once_with_its_model_and_plots(built):
    client = Store().client
    runs = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
    groups = {run.info.run_id: run.info.run_name for run in runs if "group" in run.data.tags}
    assert len({run.info.run_name for run in runs}) == len(runs) == len(result_paths()) + len(groups)
    run = next(run for run in runs if run.info.run_name == "default-24 on Toy")
    assert groups[run.data.tags["mlflow.parentRunId"]] == "Toy forecasting"
    assert [given.dataset.name for given in client.get_run(run.info.run_id).inputs.dataset_inputs] == ["Toy"]
    took = sum(work["wall_seconds"] for work in result("default-24")["work"])
    assert run.info.end_time - run.info.start_time == pytest.approx(1000 * took, abs=2)
    assert client.get_experiment(run.info.experiment_id).tags["mlflow.experimentKind"] == "custom_model_development"
    assert run.data.metrics["ncrps"] == result("default-24")["scores"]["ncrps"]
    assert run.data.params["denoiser.width"] == "16"
    assert {"data": "Toy", "recipe": "default", "variant": "complete"}.items() <= run.data.tags.items()
    assert run.data.tags["data_sha256"] == shared.param("datasets.Toy.source.sha256") and run.data.tags["commit"]
    assert client.get_metric_history(run.info.run_id, "operator/training_loss")
    assert {file.path for file in client.list_artifacts(run.info.run_id)} == {"default-24.json", "model", "plots"}
    assert log_results(result_paths()) == 0


def test_a_run_that_a_kill_cut_short_is_logged_afresh(built):
    store, path = Store(), Path("metrics/results/tiny/Toy/paper-24.json")
    asked = [store.experiment("forecasting")], f"tags.result = '{shared.sha256_of(path)}'"
    store.client.update_run(store.client.search_runs(*asked)[0].info.run_id, "RUNNING")
    assert log_results([path]) == 1
    assert [run.info.status for run in store.client.search_runs(*asked)] == ["FINISHED"]
