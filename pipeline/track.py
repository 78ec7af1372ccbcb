"""Logging results in MLflow. A result is known by its file's digest, so none is ever logged twice."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.results import Result, read_result, result_paths
from pipeline.stage import param, run_stage, sha256_of
from ssol.errors import SsolError
from ssol.files import write_text
from ssol.ops.tracking import Store, TrackedRun

LISTING = Path("mlruns/tracked.txt")
_TAGS = ("data", "study", "recipe", "variant", "budget", "hardware")
_SETTINGS = ("horizon", "seed", "windows", "stride", "samples")
_COSTS = ("wall_seconds", "cpu_seconds")


def _is_logged(store: Store, experiment: str, digest: str) -> bool:
    """A run that was deleted by hand counts. One that a kill cut short is deleted, to be logged afresh."""
    from mlflow.entities import ViewType

    runs = store.client.search_runs([store.experiment(experiment)], f"tags.result = '{digest}'", ViewType.ALL)
    for run in runs:
        if run.info.status != "FINISHED" and run.info.lifecycle_stage == "active":
            store.client.delete_run(run.info.run_id)
    return any(run.info.status == "FINISHED" for run in runs)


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
    experiment, last = param("tracking.experiment") or result["study"], result["work"][-1]
    tags = {name: result[name] for name in _TAGS} | {"result": digest, "data_sha256": last["data_sha256"]}
    tags |= {"commit": last["commit"], "mlflow.source.git.commit": last["commit"], "mlflow.source.name": "dvc repro"}
    with store.locked():
        if _is_logged(store, experiment, digest):
            return False
        with store.run(experiment, f"{result['data']} {result['run'].replace('/', ' ')}", tags) as run:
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
    print(f"Logged {log_results(paths)} of {len(paths)} results; MLflow had the others. See them with: mlflow ui")
    LISTING.parent.mkdir(exist_ok=True)
    write_text(LISTING, "".join(f"{sha256_of(path)}  {path.as_posix()}\n" for path in paths))


if __name__ == "__main__":
    run_stage(track)
