"""What the gate leaves in a run of MLflow, and takes from earlier ones."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ssol.ops.retraining import hindsight
from ssol.ops.retraining.gate.outline import Outline
from ssol.ops.retraining.gate.verdict import Hold, Verdict
from ssol.ops.retraining.journal import Entry, Journal
from ssol.ops.retraining.registry import from_tag, to_tag
from ssol.ops.tracking import TrackedRun

GATE, _FOLDER, _OUTLINE, _HOLD = "gate", "gate", "gate/outline.json", "gate/hold.json"


def keep_verdict(run: TrackedRun, verdict: Verdict) -> None:
    if verdict.reasons:
        run.client.log_text(run.id, to_tag(verdict.hold), _HOLD)
    run.client.set_tag(run.id, GATE, verdict.word)


def keep_outline(run: TrackedRun, outline: Outline) -> None:
    run.client.log_text(run.id, to_tag(outline), _OUTLINE)


def last_outline(run: TrackedRun, entry: Entry) -> Outline:
    if content := _stored(run.client, entry.run_id, _OUTLINE):
        return Outline.from_json(content)
    issued = hindsight.issued_by(run, entry)
    return Outline.of_ids(entry.extent, issued["item_id"].unique() if "item_id" in issued else ())


def earlier_hold(journal: Journal) -> Hold:
    """That of the latest run that came as far as the gate."""
    wanted = f"tags.{GATE} != ''"
    runs = journal.client.search_runs([journal.experiment], wanted, max_results=1, order_by=["start_time DESC"])
    return Hold(**_stored(journal.client, runs[0].info.run_id, _HOLD)) if runs else Hold()


def _stored(client: Any, run_id: str, path: str) -> dict[str, Any]:
    if path not in [file.path for file in client.list_artifacts(run_id, _FOLDER)]:
        return {}
    with TemporaryDirectory(prefix="ssol-") as folder:
        return from_tag(Path(client.download_artifacts(run_id, path, folder)).read_text(encoding="utf-8"))
