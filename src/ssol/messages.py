"""Putting users' text into messages, and collecting what the reader has to say."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


def printable(text: object) -> str:
    """`text` with control characters escaped, so that it cannot steer a terminal."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def quoted(text: object, limit: int = 80) -> str:
    text = str(text)
    return f"'{printable(text if len(text) <= limit else text[:limit] + '…')}'"


def listed(names: Iterable[object], limit: int = 12) -> str:
    names = list(names)
    shown = ", ".join(quoted(name) for name in names[:limit]) or "none"
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def silence() -> Iterator[None]:
    """For work that is only a trial, and whose messages would come twice."""
    logger = logging.getLogger("ssol")
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before


@dataclass
class Notes:
    """Sentences about one reading, in order. `warnings` are those among them that a user must not miss."""

    sentences: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def say(self, sentence: str) -> None:
        if sentence not in self.sentences:
            self.sentences.append(sentence)

    def warn(self, sentence: str) -> None:
        if sentence not in self.warnings:
            self.say(sentence)
            self.warnings.append(sentence)

    def extend(self, other: "Notes") -> None:
        for sentence in other.sentences:
            (self.warn if sentence in other.warnings else self.say)(sentence)
