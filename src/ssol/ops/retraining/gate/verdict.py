"""From findings to a verdict, and the end of a hold whose cause has lasted."""

from dataclasses import dataclass, field, replace

from ssol.messages import counted, quoted
from ssol.model.model import Model
from ssol.ops.retraining.decisions import HeldError
from ssol.ops.retraining.feeds import Feed
from ssol.ops.retraining.gate.findings import Finding, Symptom, summarised
from ssol.ops.retraining.gate.glitches import Glitch, without_glitches
from ssol.ops.retraining.gate.outline import Outline
from ssol.ops.retraining.gate.shape import shape_findings
from ssol.ops.retraining.gate.values import value_symptoms
from ssol.ops.retraining.snapshot import Snapshot, lasting_rows, valued_ticks

_MOST_SENTENCES = 8


@dataclass(frozen=True)
class Hold:
    since: dict[str, int] = field(default_factory=dict)
    """For each finding that holds, the tick at which the table ended when it first did."""


@dataclass(frozen=True)
class Verdict:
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
) -> Verdict:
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
    return Verdict(warnings, reasons, hold, max(to_go.values(), default=0), snapshot, glitches)


def _left_out(symptom: Symptom) -> Symptom:
    text = f"{symptom.text}. It has come back, so such values count as gaps until they are mended"
    return replace(symptom, text=text, grave=False)
