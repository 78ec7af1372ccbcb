"""A feed's runs in MLflow: one at a time, each with its decision. They are all the state that a feed has.

Each issued forecast is kept with its run, and later scored against what then happened.
"""

import contextlib
import os
import socket
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from ssol.errors import SettingError
from ssol.messages import log, printable
from ssol.ops.retraining.decisions import PastForecast, Report
from ssol.ops.retraining.feeds import digest
from ssol.ops.retraining.registry import from_tag, to_tag
from ssol.ops.retraining.snapshot import Extent
from ssol.ops.tracking import ARTIFACTS, Store, TrackedRun, sqlite_file
from ssol.panel.items import Panel
from ssol.prepare.scaling import Scaling
from ssol.results.result import Result
from ssol.scoring.scorer import LEVELS, Scorer
from ssol.tables import write_table

_ENTRY, _ISSUED, _OPEN, FLOW_RUN = "ssol.entry", "ssol.issued", "ssol.open", "prefect_flow_run"
_LONGEST_TAG = 7000
KILLED = "The run was killed before it ended."
RECALLED = 30
_FORECAST_FOLDER, _FORECAST_FILE = "issued", "quantiles.parquet"


@dataclass(frozen=True)
class Entry:
    """What a run that issued a forecast leaves for the next."""

    run_id: str
    host: str
    fingerprint: str
    """Of the table and the settings."""
    extent: Extent
    version: int
    forecast_sha256: str

    @classmethod
    def from_tag(cls, text: str) -> "Entry":
        content = from_tag(text)
        return cls(extent=Extent(**content.pop("extent")), **content)


class Journal:
    def __init__(self, store: Store, name: str) -> None:
        self.store, self.client, self.name, self.title = store, store.client, name, f"retrain-{name}"
        self.experiment = store.experiment(self.title)
        self._check_not_moved()
        if database := sqlite_file(store.uri):
            self._lock, self._place = Path(f"{database}.{digest(name)}.lock"), "beside the store"
        else:
            cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
            self._lock = cache / "ssol" / f"{digest([store.uri.rstrip('/'), name])}.lock"
            self._place = digest([socket.gethostname(), str(self._lock)])

    def _check_not_moved(self) -> None:
        """MLflow records absolute paths, and would go on writing to the old folder in silence."""
        from mlflow.utils.file_utils import local_file_uri_to_path

        location = self.client.get_experiment(self.experiment).artifact_location
        if self.store.uri == self.store.local and location.startswith("file:"):
            folder = Path(local_file_uri_to_path(location)).parent
            if folder.name == ARTIFACTS and folder.resolve() != (self.store.root / ARTIFACTS).resolve():
                raise SettingError(
                    f"This MLflow store was made in {printable(folder.parent)}, and records absolute paths; "
                    "move it back, or make that path a link to this folder."
                )

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Wait until no other run on this machine has the feed. A lock ends with its process, however that ends."""
        lock = FileLock(self._lock)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            log.warning("Waiting for another run of %s to end.", self.name)
            lock.acquire()
        except OSError as error:
            raise SettingError(f"Cannot make {printable(self._lock)}: {error.strerror}; allow that.") from None
        try:
            yield
        finally:
            lock.release()

    def close_abandoned(self) -> list[str]:
        """In one's turn, a run that is still open was killed. Returns the Prefect flow runs of such runs."""
        runs = self.client.search_runs([self.experiment], f"tags.`{_OPEN}` = '{self._place}'")
        for run in runs:
            if run.info.status == "RUNNING":
                self.record(TrackedRun(self.client, run.info.run_id), Report(self.name, "failed", [KILLED]))
                self.client.set_terminated(run.info.run_id, "FAILED")
            self.client.delete_tag(run.info.run_id, _OPEN)
        return [run.data.tags[FLOW_RUN] for run in runs if FLOW_RUN in run.data.tags]

    def entries(self, count: int) -> list[Entry]:
        """The latest runs that issued a forecast, newest first."""
        wanted = f"attributes.status = 'FINISHED' and tags.`{_ISSUED}` = 'true'"
        runs = self.client.search_runs([self.experiment], wanted, max_results=count, order_by=["start_time DESC"])
        return [Entry.from_tag(run.data.tags[_ENTRY]) for run in runs]

    def enter(self, entry: Entry) -> None:
        self.client.set_tag(entry.run_id, _ENTRY, to_tag(entry))
        self.client.set_tag(entry.run_id, _ISSUED, "true")

    def withdraw_entry(self, run: TrackedRun) -> None:
        self.client.set_tag(run.id, _ISSUED, "false")

    def record(self, run: TrackedRun, report: Report) -> None:
        from mlflow.entities import RunTag

        page = report.markdown()
        texts = {"decision": report.decision, "reasons": " ".join(report.reasons), "mlflow.note.content": page}
        texts |= {"warnings": " ".join(report.warnings)} if report.warnings else {}
        self.client.log_batch(run.id, tags=[RunTag(key, text[:_LONGEST_TAG]) for key, text in texts.items()])
        self.client.log_text(run.id, page, "decision.md")
        run.log_scores(report.numbers())

    @contextlib.contextmanager
    def run(self, tags: dict[str, Any]) -> Iterator[TrackedRun]:
        """A run that shows as failed, and says why, unless the block ends well."""
        name = f"{self.name} {datetime.now(UTC):%Y-%m-%d %H:%M:%S}"
        with self.store.run(self.title, name, {"feed": self.name, _OPEN: self._place, **tags}) as run:
            try:
                yield run
            except BaseException as error:
                with contextlib.suppress(Exception):  # the fault may be MLflow's own
                    self.record(run, Report.of_failure(self.name, error))
                    self.client.set_terminated(run.id, "FAILED")
                    self.client.delete_tag(run.id, _OPEN)
                raise
        self.client.delete_tag(run.id, _OPEN)


def keep_forecast(run: TrackedRun, forecast: Result) -> None:
    """The forecast table, with the quantiles that CRPS needs as its last columns."""
    with run.new_file(f"{_FORECAST_FOLDER}/{_FORECAST_FILE}") as file:
        write_table(forecast.frames(LEVELS), file)


def recall(run: TrackedRun, entries: Sequence[Entry], panel: Panel) -> list[PastForecast]:
    """A forecast that was written twice counts once. One whose file was cleared away is left out."""
    past, truths = [], standard_values(panel)
    for entry in {(entry.extent.end, entry.version): entry for entry in entries}.values():
        if len(issued := issued_by(run, entry)) and (scores := score_issued(issued, truths)):
            past.append(PastForecast(entry.extent.end_shown, entry.version, scores))
    return past


def issued_by(run: TrackedRun, entry: Entry) -> pd.DataFrame:
    """Empty if the file was cleared away."""
    content = TrackedRun(run.client, entry.run_id).files(_FORECAST_FOLDER).get(_FORECAST_FILE)
    return pd.read_parquet(BytesIO(content)) if content else pd.DataFrame()


def standard_values(panel: Panel) -> dict[str | None, tuple[pd.DataFrame, Scaling]]:
    """Each item's values, and the scaling that brings them to standard deviations."""
    return {
        item.id: (pd.DataFrame(item.values, item.timestamps, list(panel.channels)), Scaling.fit(item.values))
        for item in panel.items
    }


def score_issued(issued: pd.DataFrame, truths: dict[str | None, tuple[pd.DataFrame, Scaling]]) -> dict[str, float]:
    """Empty if none of the forecast's values has come in."""
    quantiles, truth = [np.zeros((0, len(LEVELS)))], [np.zeros(0)]
    for item_id, part in issued.groupby("item_id") if "item_id" in issued else [(None, issued)]:
        if item_id not in truths:
            continue
        values, units = truths[item_id]
        rows, channels = values.index.get_indexer(part["timestamp"]), values.columns.get_indexer(part["channel"])
        found = (rows >= 0) & (channels >= 0)
        centre, scale = units.centre[channels[found]], units.scale[channels[found]]
        truth.append((values.to_numpy()[rows[found], channels[found]] - centre) / scale)
        quantiles.append((part.iloc[:, -len(LEVELS) :].to_numpy()[found] - centre[:, None]) / scale[:, None])
    scorer, cells = Scorer(), np.concatenate(truth)
    if np.isnan(cells).all():
        return {}
    scorer.update_quantiles(np.concatenate(quantiles)[None, :, None], cells[None, :, None])
    return scorer.scores()
