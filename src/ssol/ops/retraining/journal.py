"""A feed's runs in MLflow: one at a time, each with what it decided and why. They are all the state that a feed has.

Each issued forecast is kept with its run, and later scored against what then happened.
"""

import contextlib
import os
import re
import socket
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from ssol.errors import DataError, SettingError, SsolError
from ssol.messages import log, printable
from ssol.ops.retraining.feeds import Extent, digest
from ssol.ops.retraining.registry import from_tag, to_tag
from ssol.ops.tracking import ARTIFACTS, Store, TrackedRun, sqlite_file
from ssol.panel.items import Panel
from ssol.prepare.scaling import Scaling
from ssol.results.result import Result
from ssol.scoring import LEVELS, Scorer
from ssol.tables import write_table

_TITLES = {"crps": "CRPS", "mae": "MAE", "coverage": "90% band covers", "cells": "Values"}
_ENTRY, _ISSUED, _OPEN, FLOW_RUN = "ssol.entry", "ssol.issued", "ssol.open", "prefect_flow_run"
_LONGEST_TAG = 7000
KILLED = "The run was killed before it ended."
RECALLED = 30
_FORECAST_FOLDER, _FORECAST_FILE = "issued", "quantiles.parquet"


class HeldError(DataError):
    """The gate has held a feed."""

    warnings: Sequence[str] = ()
    """What else it found."""


@dataclass(frozen=True)
class PastForecast:
    """A forecast that was issued after the time `origin`, scored on the values that have come in since."""

    origin: str
    version: int
    scores: dict[str, float]


@dataclass
class Report:
    """`decision` is first, promoted, replaced, rejected, kept, unchanged, rolled back or failed."""

    name: str
    decision: str
    reasons: list[str]
    champion: int | None = None
    """The version that serves after the run."""
    challenger: int | None = None
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    past: list[PastForecast] = field(default_factory=list)
    forecast: str | None = None
    """The file that was written, if one was."""
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of_failure(cls, name: str, error: BaseException) -> "Report":
        if not isinstance(error, Exception):
            return cls(name, "failed", ["The run was interrupted."])
        cause = str(error) if isinstance(error, SsolError) else f"{type(error).__name__}: {error}"
        warnings = list(error.warnings) if isinstance(error, HeldError) else []
        return cls(name, "failed", [printable(cause)], warnings=warnings)

    def past_overall(self) -> dict[str, float]:
        cells = sum(forecast.scores["cells"] for forecast in self.past)
        if not cells:
            return {}
        totals = {key: sum(each.scores[key] * each.scores["cells"] for each in self.past) for key in _TITLES}
        return {key: total / cells for key, total in totals.items()} | {"cells": cells}

    def numbers(self) -> dict[str, Any]:
        scores = {name: {key: found[key] for key in (*_TITLES, "windows")} for name, found in self.scores.items()}
        return scores | {"past": self.past_overall(), "version": self.champion}

    def headline(self) -> str:
        serving = f"; version {self.champion} is champion" if self.champion else ""
        return f"{self.name}: {self.decision}{serving}."

    def __str__(self) -> str:
        lines = list(self.reasons)
        if past := self.past_overall():
            lines.append(
                f"Earlier forecasts, on {past['cells']:,.0f} values since: CRPS {past['crps']:.4f}, "
                f"and the 90% band covered {past['coverage']:.1%}."
            )
        if self.forecast:
            lines.append(f"Wrote {printable(self.forecast)}.")
        return "\n  ".join([self.headline(), *lines])

    def markdown(self) -> str:
        parts = [f"## {_as_text(self.headline())}", "\n".join(f"- {_as_text(reason)}" for reason in self.reasons)]
        if self.warnings:
            parts += ["### Warnings", "\n".join(f"- {_as_text(warning)}" for warning in self.warnings)]
        if self.scores:
            parts += ["### The contest", _table(["Model"], [([name], found) for name, found in self.scores.items()])]
        if self.past:
            rows = [([each.origin, str(each.version)], each.scores) for each in self.past]
            parts += ["### How past forecasts fared"]
            parts += [_table(["Issued after", "Version"], [(["All", ""], self.past_overall()), *rows])]
        if self.scores or self.past:
            parts.append("CRPS and MAE are in standard deviations of each channel.")
        return "\n\n".join(parts) + "\n"


def _as_text(text: str) -> str:
    """Names and paths in a sentence must not become markup or links."""
    return re.sub(r"[\\`*_\[\]<>|&~@]|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text))


def _table(labels: Sequence[str], rows: Iterable[tuple[list[str], dict[str, float]]]) -> str:
    lines = [[*labels, *_TITLES.values()], ["---"] * len(labels) + ["---:"] * len(_TITLES)]
    for names, scores in rows:
        figures = f"{scores['crps']:.4f} {scores['mae']:.4f} {scores['coverage']:.1%} {scores['cells']:,.0f}"
        lines.append([*names, *figures.split()])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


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
        return [msgspec.convert(from_tag(run.data.tags[_ENTRY]), Entry) for run in runs]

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
