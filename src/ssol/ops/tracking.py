"""Recording runs in MLflow: in the store that MLFLOW_TRACKING_URI names, or else the one a bare `mlflow ui` opens."""

import math
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from ssol.files import PathLike
from ssol.ops.runtime import require

if TYPE_CHECKING:
    from mlflow import MlflowClient

    from ssol.model.model import Model

DATABASE, ARTIFACTS = "mlflow.db", "mlruns"
_LONGEST_KEY, _LONGEST_VALUE = 250, 6000
_KIND = {"mlflow.experimentKind": "custom_model_development"}  # Or the page opens on language models' traces.


def safe_key(name: str) -> str:
    """A name that MLflow accepts; one that it does not would lose the whole batch."""
    parts = re.sub(r"[^\w /.\-]", "_", name)[:_LONGEST_KEY].split("/")
    # A key must also be a plain relative path.
    return "/".join(re.sub(r"^(\.\.|\.$|$)", lambda dots: "_" * max(1, len(dots[0])), part) for part in parts)


def flattened(content: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one, under safe dotted keys. Names that would fall together are numbered."""
    flat: dict[str, Any] = {}
    for name, value in content.items():
        entries = flattened(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {f"{prefix}{name}": value}
        for key, leaf in entries.items():
            free, number = safe_key(key), 1
            while free in flat:
                number += 1
                free = f"{safe_key(key)[: _LONGEST_KEY - 8]}_{number}"
            flat[free] = leaf
    return flat


@dataclass(frozen=True)
class TrackedRun:
    client: "MlflowClient"
    id: str

    def log_settings(self, settings: Mapping[str, Any]) -> None:
        from mlflow.entities import Param

        params = [Param(key, str(value)[:_LONGEST_VALUE]) for key, value in flattened(settings).items()]
        self.client.log_batch(self.id, params=params)

    def log_scores(self, scores: Mapping[str, Any]) -> None:
        """The numbers among nested `scores`."""
        self.log_points((key, value, 0) for key, value in flattened(scores).items())

    def log_points(self, points: Iterable[tuple[str, Any, int]]) -> None:
        """Points (name, value, step). What is not a finite number is left out."""
        from mlflow.entities import Metric

        now = int(1000 * time.time())
        metrics = [
            Metric(safe_key(name), float(value), now, step)
            for name, value, step in points
            if isinstance(value, int | float) and math.isfinite(value)
        ]
        self.client.log_batch(self.id, metrics=metrics)

    def log_curves(self, curves: Mapping[str, Iterable[Mapping[str, Any]]]) -> None:
        """Loss curves by loop, as `TrainingRecord.to_json` gives them."""
        self.log_points(
            (f"{loop}/{kind}", check[kind], check["step"])
            for loop, curve in curves.items()
            for check in curve
            for kind in ("training_loss", "validation_loss")
        )

    def log_model(self, model: "Model") -> None:
        """A model's settings, loss curves and held-out scores."""
        record = model.record.to_json()
        shape = {"task": model.task, "horizon": model.horizon, "lookback": model.lookback, "seed": record["seed"]}
        self.log_settings({**shape, "channels": len(model.channels), **model.settings.to_json()})
        self.log_curves(record["curves"])
        self.log_scores({"seconds": record["seconds"], "held_out": (record["held_out"] or {}).get("models", {})})

    def log_file(self, path: PathLike, folder: str | None = None) -> None:
        self.client.log_artifact(self.id, os.fspath(path), folder)

    @contextmanager
    def new_file(self, path: str) -> Iterator[Path]:
        """Yield where to write the run's file `path`, which lies in a folder."""
        with TemporaryDirectory(prefix="ssol-") as scratch:
            yield (file := Path(scratch, Path(path).name))
            self.log_file(file, path.rpartition("/")[0])

    def files(self, folder: str) -> dict[str, bytes]:
        """Those in one of the run's folders, by name; none if it was cleared away."""
        from mlflow import artifacts

        # Asked by the run's id, MLflow would also search its logged models, which takes most of the time.
        uri, store = f"{self.client.get_run(self.id).info.artifact_uri}/{folder}", self.client.tracking_uri
        if not artifacts.list_artifacts(uri, tracking_uri=store):
            return {}
        with TemporaryDirectory(prefix="ssol-") as scratch:
            return read_files(Path(artifacts.download_artifacts(uri, dst_path=scratch, tracking_uri=store)))


def read_files(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def sqlite_file(uri: str) -> str | None:
    """The file of an SQLite store, as SQLAlchemy will open it."""
    from sqlalchemy import make_url

    return make_url(uri).database if uri.startswith("sqlite:///") else None


def _locked(uri: str) -> AbstractContextManager[Any]:
    """Two processes that create the same database, or the same entry in it, would crash one."""
    file = sqlite_file(uri)
    return nullcontext() if file is None else FileLock(f"{file}.lock", is_singleton=True)


class Store:
    """An MLflow store, opened. Without MLFLOW_TRACKING_URI it is the local one in `root`, made on first use."""

    def __init__(self, root: PathLike = ".") -> None:
        require("mlflow")
        from mlflow import MlflowClient
        from sqlalchemy import URL

        self.root, chosen = Path(root).resolve(), os.environ.get("MLFLOW_TRACKING_URI")
        self.local = URL.create("sqlite", database=(self.root / DATABASE).as_posix()).render_as_string()
        self.uri = chosen or self.local
        self.registry_uri = os.environ.get("MLFLOW_REGISTRY_URI") or self.uri
        with self.locked():
            self.client = MlflowClient(self.uri, self.uri)

    def locked(self) -> AbstractContextManager[Any]:
        return _locked(self.uri)

    def registry(self) -> "MlflowClient":
        """A client whose models are those of MLFLOW_REGISTRY_URI, if that is set."""
        from mlflow import MlflowClient

        if self.registry_uri == self.uri:
            return self.client
        with _locked(self.registry_uri):
            client = MlflowClient(self.uri, self.registry_uri)
            client.search_registered_models(max_results=1)  # the first call creates the database
        return client

    def experiment(self, name: str) -> str:
        """The id of the experiment of this name, which is made, or brought back from the bin, if need be."""
        with self.locked():
            found = self.client.get_experiment_by_name(name)
            if found is None:
                folder = self.root / ARTIFACTS / re.sub(r"[^\w\-]", "_", name)[:100]
                return self.client.create_experiment(name, folder.as_uri() if self.uri == self.local else None, _KIND)
            if found.lifecycle_stage != "active":
                self.client.restore_experiment(found.experiment_id)
            return found.experiment_id

    @contextmanager
    def run(
        self, experiment: str, name: str, tags: Mapping[str, Any] | None = None, span: tuple[int, int] | None = None
    ) -> Iterator[TrackedRun]:
        """A new run, which ends as FINISHED only if the block does. `span` dates work done earlier, in milliseconds."""
        start, end = span or (None, None)
        texts = {key: str(value)[:_LONGEST_VALUE] for key, value in flattened(tags or {}).items()}
        run_id = self.client.create_run(self.experiment(experiment), start, texts, name).info.run_id
        status = "FAILED"
        try:
            yield TrackedRun(self.client, run_id)
            status = "FINISHED"
        finally:
            self.client.set_terminated(run_id, status, end)
