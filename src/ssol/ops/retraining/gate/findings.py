"""What the gate has to say of a table."""

from collections.abc import Sequence
from dataclasses import dataclass

from ssol.messages import listed, quoted
from ssol.ops.retraining.gate.glitches import Glitch

_SHARE_THAT_HOLDS = 0.1


@dataclass(frozen=True)
class Finding:
    key: str
    """The same for as long as the same thing is wrong."""
    sentence: str
    holds: bool


@dataclass(frozen=True)
class Symptom:
    """Of one channel of one item. `text` goes on from the channel's name."""

    kind: str
    item: str | None
    channel: str
    text: str
    grave: bool
    glitch: Glitch | None = None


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
