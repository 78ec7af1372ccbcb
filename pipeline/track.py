"""Logging results in MLflow. A result is known by its file's digest, so none is ever logged twice."""

import json
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.results import HEADLINE, Result, read_result, result_paths
from pipeline.stage import param, run_stage, sha256_of
from ssol.errors import SsolError
from ssol.files import write_text
from ssol.ops.tracking import Store, TrackedRun

LISTING = Path("mlruns/tracked.txt")
_TAGS = ("data", "study", "recipe", "variant", "budget", "hardware")
_SETTINGS = ("horizon", "seed", "windows", "stride", "samples")
_COSTS = ("wall_seconds", "cpu_seconds")
_VIEW = "scores"
# A shared view cannot open the groups, so it leaves them out.
_SIDE_BY_SIDE = {
    "searchFilter": "tags.study LIKE '%'",
    "orderByKey": "metrics.`mse`",
    "orderByAsc": True,
    "selectedColumns": ["attributes.`Dataset`", *(f"metrics.`{score}`" for score in HEADLINE)],
}


def _experiment_of(result: Result) -> str:
    return param("tracking.experiment") or result["study"]


def run_name(result: Result) -> str:
    """What differs comes first, since MLflow cuts a name short."""
    if result["study"] == "ablations":
        return f"{result['variant']}, seed {result['seed']} on {result['data']}"
    folder, _, name = result["run"].rpartition("/")
    return f"{folder + ' ' if result['study'] == 'references' else ''}{name} on {result['data']}"


def span(result: Result) -> tuple[int, int]:
    """In milliseconds: it ends when its last work did, and lasts as long as all its work."""
    finished = result["work"][-1].get("finished")  # The first results did not say.
    end = datetime.fromisoformat(finished).timestamp() if finished else time.time()
    return round(1000 * (end - sum(work["wall_seconds"] for work in result["work"]))), round(1000 * end)


def link(store: Store, experiment: str) -> str:
    """To the scores side by side, in `mlflow ui` as it starts by default."""
    server = store.uri if store.uri.startswith("http") else "http://127.0.0.1:5000"
    page = f"{server.rstrip('/')}/#/experiments/{store.experiment(experiment)}/runs"
    return f"{page}?viewStateShareKey={_VIEW}&workflowType=machine_learning"


def _group(store: Store, experiment: str, result: Result) -> str:
    """The run that holds one study's runs on one data set."""
    client, place = store.client, store.experiment(experiment)
    groups = {run.info.run_name: run.info.run_id for run in client.search_runs([place], "tags.group = 'True'")}
    words = result["data"], result["study"]
    if (name := " ".join(words if experiment == result["study"] else words[::-1])) in groups:
        return groups[name]
    client.set_experiment_tag(place, f"mlflow.sharedViewState.{_VIEW}", json.dumps(_SIDE_BY_SIDE))
    with store.run(experiment, name, {"group": True}, (span(result)[0],) * 2) as run:
        return run.id


def _is_logged(store: Store, experiment: str, digest: str) -> bool:
    """A run that was deleted by hand counts. One that a kill cut short is deleted, to be logged afresh."""
    from mlflow.entities import ViewType

    runs = store.client.search_runs([store.experiment(experiment)], f"tags.result = '{digest}'", ViewType.ALL)
    for run in runs:
        if run.info.status != "FINISHED" and run.info.lifecycle_stage == "active":
            store.client.delete_run(run.info.run_id)
    return any(run.info.status == "FINISHED" for run in runs)


def _log_dataset(run: TrackedRun, name: str, sha256: str) -> None:
    from mlflow.entities import Dataset, DatasetInput

    dataset = Dataset(name, sha256[:8], "code", json.dumps({"tags": {"sha256": sha256}}))
    run.client.log_inputs(run.id, [DatasetInput(dataset)])


def _log_numbers(run: TrackedRun, result: Result) -> None:
    settings = {name: result[name] for name in _SETTINGS if name in result}
    costs: dict[str, float] = defaultdict(float)
    for work in result["work"]:
        settings |= work.get("settings", {}) | {name: work[name] for name in ("effort", "threads") if name in work}
        for name in _COSTS:
            costs[f"{work['work']}/{name}"] += work[name]
        costs[f"{work['work']}/peak_mib"] = max(costs[f"{work['work']}/peak_mib"], work["peak_mib"])
    cases = {f"{c['case']}/{name}": score for c in result.get("cases", []) for name, score in c["scores"].items()}
    curves = defaultdict(list)
    for check in result.get("losses", []):
        curves[check["loop"]].append(check)
    run.log_settings(settings)
    run.log_scores(result["scores"] | costs | cases)
    run.log_curves(curves)


def _log_files(run: TrackedRun, result: Result, path: Path) -> None:
    """The model goes too, if the one on this disk is the one that was scored."""
    from pipeline.pictures import pictures_of, save

    run.log_file(path)
    with TemporaryDirectory() as folder:
        for name, figure in pictures_of(result):
            run.log_file(save(figure, Path(folder, f"{name}.png")), "plots")
    for work in (work for work in result["work"] if "model" in work):
        weights = Path(work["model"], "weights.safetensors")
        if weights.is_file() and sha256_of(weights) == work["weights_sha256"]:
            run.client.log_artifacts(run.id, work["model"], "model")


def _log_if_new(store: Store, path: Path) -> bool:
    result, digest = read_result(path), sha256_of(path)
    experiment, last = _experiment_of(result), result["work"][-1]
    tags = {name: result[name] for name in _TAGS} | {"result": digest, "data_sha256": last["data_sha256"]}
    tags |= {"commit": last["commit"], "mlflow.source.git.commit": last["commit"], "mlflow.source.name": "dvc repro"}
    with store.locked():
        if _is_logged(store, experiment, digest):
            return False
        tags["mlflow.parentRunId"] = _group(store, experiment, result)
        with store.run(experiment, run_name(result), tags, span(result)) as run:
            _log_dataset(run, result["data"], last["data_sha256"])
            _log_numbers(run, result)
            _log_files(run, result, path)
    return True


def log_results(paths: Sequence[Path], *, required: bool = True) -> int:
    """The number newly logged. Unless logging is `required`, a store that is down costs only a warning."""
    try:
        store = Store(param("tracking.store"))
        return sum(_log_if_new(store, path) for path in paths)
    except SsolError:
        raise
    except Exception as error:  # MLflow lets the errors of its many back ends through
        cause = " ".join(str(error).split())[:300]
        message = f"MLflow took no run ({cause}); mend that, then run: dvc repro --single-item track"
        if required:
            raise SsolError(message) from error
        print(f"pipeline: {message}", file=sys.stderr)
        return 0


def track() -> None:
    paths = result_paths()
    print(f"Logged {log_results(paths)} of {len(paths)} results; MLflow had the others. Start `mlflow ui` and open")
    store = Store(param("tracking.store"))
    for experiment in sorted({_experiment_of(read_result(path)) for path in paths}):
        print(f"    {experiment + ':':<13}{link(store, experiment)}")
    LISTING.parent.mkdir(exist_ok=True)
    write_text(LISTING, "".join(f"{sha256_of(path)}  {path.as_posix()}\n" for path in paths))


if __name__ == "__main__":
    run_stage(track)
