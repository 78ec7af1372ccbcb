"""A table beside the last good one: the findings, the verdict on them, and what a run leaves of it for the next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np

from ssol.messages import counted, listed, quoted
from ssol.model.model import Model
from ssol.ops.retraining.feeds import Feed, Snapshot, day_rows, find_leap, lasting_rows, valued_ticks
from ssol.ops.retraining.journal import Entry, HeldError, Journal, issued_by
from ssol.ops.retraining.registry import from_tag, to_tag
from ssol.ops.retraining.symptoms import Glitch, Outline, Symptom, latest_step, value_symptoms, without_glitches
from ssol.ops.tracking import TrackedRun
from ssol.panel.items import Panel
from ssol.results.item_paths import ticks

_SHARE_THAT_HOLDS = 0.1
_LEAST_SHARE_KEPT = 2 / 3
_MOST_SENTENCES = 8
GATE, _OUTLINE, _HOLD = "gate", "outline.json", "hold.json"


@dataclass(frozen=True)
class Finding:
    key: str
    """The same for as long as the same thing is wrong."""
    sentence: str
    holds: bool


def summarised(symptoms: Sequence[Symptom], items: int) -> list[Finding]:
    """One finding for each kind and channel. Among many items a few are always odd, so it takes a tenth to hold."""
    groups: dict[tuple[str, str], list[Symptom]] = {}
    for symptom in sorted(symptoms, key=lambda symptom: not symptom.grave):
        groups.setdefault((symptom.kind, symptom.channel), []).append(symptom)
    findings = []
    for (kind, channel), (first, *others) in groups.items():
        whose = "" if first.item is None else f" of item {quoted(first.item)}"
        likewise = f" Likewise {listed(other.item for other in others)}." if others else ""
        holds = sum(symptom.grave for symptom in (first, *others)) >= _SHARE_THAT_HOLDS * items
        findings.append(Finding(f"{kind} {channel}", f"{quoted(channel)}{whose} {first.text}.{likewise}", holds))
    return findings


def shape_findings(snapshot: Snapshot, last: Outline | None, horizon: int) -> Iterator[Finding]:
    """Of the table's step, end and items."""
    panel, now = snapshot.panel, snapshot.extent
    if behind := _items_behind(panel, min(horizon, day_rows(panel.grid))):
        text = f"The table goes on to {now.end_shown}, but {counted(len(behind), 'item')} stopped earlier"
        yield Finding("behind", f"{text}, and will be forecast for times already past: {listed(behind)}.", False)
    if last is None:
        return
    then, suspicion = last.extent, "at the last good run, so it looks half written."
    if now.end < then.end:
        yield Finding("short", f"The table ends at {now.end_shown}, but ended at {then.end_shown} {suspicion}", True)
    elif now.rows < _LEAST_SHARE_KEPT * then.rows:
        yield Finding("short", f"The table has {now.rows:,} rows, but had {then.rows:,} {suspicion}", True)
    if leap := find_leap(panel, then):
        yield Finding("leap", f"{leap.describe()}.", True)
    step = latest_step(panel)
    if not snapshot.reading.freq and not 0.7 < step < 1.3 and not 0.7 < step / last.latest_step < 1.3:
        text = f"the table had rows {panel.grid.describe()}, and its latest are {step:.3g} such steps apart"
        yield Finding("step", f"The step has changed: {text}; --freq chooses one.", True)
    present = {item.id or "" for item in panel.items}
    if gone := [item_id for item_id in last.series if item_id not in present]:
        text = f"The table has lost {counted(len(gone), 'item')}, and so has the forecast: {listed(gone)}."
        yield Finding("items", text, len(last.series) - len(gone) < _LEAST_SHARE_KEPT * len(last.series))


def _items_behind(panel: Panel, rows: int) -> list[str | None]:
    """Those that end at least `rows` before the table does."""
    ends = np.array([ticks(item.timestamps[-1:])[0] for item in panel.items])
    edge = ticks(panel.grid.shifted(panel.items[ends.argmax()].timestamps[-1], np.array([-rows])))[0]
    return [item.id for item, end in zip(panel.items, ends, strict=True) if end <= edge]


@dataclass(frozen=True)
class Hold:
    since: dict[str, int] = field(default_factory=dict)
    """For each finding that holds, the tick at which the table ended when it first did."""


@dataclass(frozen=True)
class GateResult:
    warnings: list[str]
    reasons: list[str]
    """Why the feed is held; none if it is not."""
    hold: Hold
    rows_to_go: int
    snapshot: Snapshot
    """The table to go on with, which lacks `glitches`."""
    glitches: list[Glitch]

    @property
    def outline(self) -> Outline:
        return Outline.of(self.snapshot, self.glitches)

    @property
    def word(self) -> str:
        return "held" if self.reasons else "warned" if self.warnings else "passed"

    def enforce(self, name: str) -> None:
        if self.reasons:
            found = " ".join(self.reasons[:_MOST_SENTENCES])
            error = HeldError(
                f"The feed {quoted(name)} is held, and keeps its forecast and its champion. {found} "
                "Mend the table or, if the change is real, run `ssol retrain` once with --accept. "
                f"It is accepted anyway if it lasts for {counted(self.rows_to_go, 'more row')}."
            )
            error.warnings = self.warnings
            raise error


def examine(
    feed: Feed, snapshot: Snapshot, champion: Model | None, last: Outline | None, earlier: Hold, accept: bool = False
) -> GateResult:
    """`last` is the table of the last good run, and `earlier` the hold of the run before this, if it was held."""
    snapshot, glitches = without_glitches(snapshot, last.glitches if last else ())
    panel, times = snapshot.panel, valued_ticks(snapshot.panel)
    patience = lasting_rows(panel.grid) if feed.hold_for is None else panel.grid.steps(feed.hold_for, "hold_for")
    if snapshot.misfit:
        findings = [Finding("misfit", snapshot.misfit, True)]
    else:
        findings = [*shape_findings(snapshot, last, panel.grid.steps(feed.horizon))]
        symptoms = [*value_symptoms(panel, champion, last)]
        if not accept:
            snapshot, new = without_glitches(snapshot, [one.glitch for one in symptoms if one.glitch])
            symptoms, glitches = [_left_out(one) if one.glitch else one for one in symptoms], glitches + new
        findings += summarised(symptoms, len(panel.items))
    if champion is None:  # there is nothing to keep
        findings = [replace(finding, holds=False) for finding in findings]
    since = {one.key: earlier.since.get(one.key, snapshot.extent.end) for one in findings if one.holds}
    to_go = {key: patience - int((times > end).sum()) for key, end in since.items()}
    warnings, reasons = [snapshot.left_out] if snapshot.left_out else [], []
    for finding in findings:
        if not finding.holds:
            warnings.append(finding.sentence)
        elif accept or to_go[finding.key] <= 0:
            warnings.append(f"{finding.sentence} This is accepted {'on request' if accept else 'as it has lasted'}.")
        else:
            reasons.append(finding.sentence)
    hold = Hold(since if reasons else {})
    return GateResult(warnings, reasons, hold, max(to_go.values(), default=0), snapshot, glitches)


def _left_out(symptom: Symptom) -> Symptom:
    text = f"{symptom.text}. It has come back, so such values count as gaps until they are mended"
    return replace(symptom, text=text, grave=False)


def keep_verdict(run: TrackedRun, verdict: GateResult) -> None:
    if verdict.reasons:
        run.client.log_text(run.id, to_tag(verdict.hold), f"{GATE}/{_HOLD}")
    run.client.set_tag(run.id, GATE, verdict.word)


def keep_outline(run: TrackedRun, outline: Outline) -> None:
    run.client.log_text(run.id, to_tag(outline), f"{GATE}/{_OUTLINE}")


def last_outline(run: TrackedRun, entry: Entry) -> Outline:
    if content := _stored(run.client, entry.run_id, _OUTLINE):
        return msgspec.convert(content, Outline)
    issued = issued_by(run, entry)
    return Outline.of_ids(entry.extent, issued["item_id"].unique() if "item_id" in issued else ())


def earlier_hold(journal: Journal) -> Hold:
    """That of the latest run that came as far as the gate."""
    wanted = f"tags.{GATE} != ''"
    runs = journal.client.search_runs([journal.experiment], wanted, max_results=1, order_by=["start_time DESC"])
    return Hold(**_stored(journal.client, runs[0].info.run_id, _HOLD)) if runs else Hold()


def _stored(client: Any, run_id: str, name: str) -> dict[str, Any]:
    content = TrackedRun(client, run_id).files(GATE).get(name)
    return from_tag(content.decode()) if content else {}
