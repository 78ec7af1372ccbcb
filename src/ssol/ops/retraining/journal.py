"""A feed's runs in MLflow: one at a time, each with its decision. They are all the state that a feed has."""

import contextlib
import logging
import os
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ssol.errors import SettingError
from ssol.messages import printable
from ssol.ops.retraining.decisions import Report
from ssol.ops.retraining.feeds import digest
from ssol.ops.retraining.registry import from_tag, to_tag
from ssol.ops.retraining.snapshot import Extent
from ssol.ops.runtime.watchdog import DECISION, REASONS, Watchdog, mark_killed
from ssol.ops.tracking import ARTIFACTS, Store, TrackedRun, sqlite_file

_ENTRY, _ISSUED, _OPEN, FLOW_RUN = "ssol.entry", "ssol.issued", "ssol.open", "prefect_flow_run"
_WARNINGS, _LONGEST_TAG = "warnings", 7000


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
            logging.getLogger("ssol").warning("Waiting for another run of %s to end.", self.name)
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
            mark_killed(self.client, run.info.run_id)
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
        texts = {DECISION: report.decision, REASONS: " ".join(report.reasons), "mlflow.note.content": page}
        texts |= {_WARNINGS: " ".join(report.warnings)} if report.warnings else {}
        self.client.log_batch(run.id, tags=[RunTag(key, text[:_LONGEST_TAG]) for key, text in texts.items()])
        self.client.log_text(run.id, page, "decision.md")
        run.log_scores(report.numbers())

    @contextlib.contextmanager
    def run(self, tags: dict[str, Any], watchdog: Watchdog | None = None) -> Iterator[TrackedRun]:
        """A run that shows as failed, and says why, unless the block ends well."""
        name = f"{self.name} {datetime.now(UTC):%Y-%m-%d %H:%M:%S}"
        with self.store.run(self.title, name, {"feed": self.name, _OPEN: self._place, **tags}) as run:
            if watchdog:
                watchdog.watch(run.id, self.store.uri)
            try:
                yield run
            except BaseException as error:
                with contextlib.suppress(Exception):  # the fault may be MLflow's own
                    self.record(run, Report.of_failure(self.name, error))
                    self.client.set_terminated(run.id, "FAILED")
                    self.client.delete_tag(run.id, _OPEN)
                raise
            finally:
                if watchdog:
                    watchdog.watch(run.id, None)
        self.client.delete_tag(run.id, _OPEN)
