"""Putting users' text into messages, and collecting what the reader has to say."""

import logging
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

log = logging.getLogger("ssol")
# Each thread has its own, so none can silence or overhear another.
_listener: ContextVar[Callable[[logging.LogRecord], bool]] = ContextVar("listener", default=lambda _: True)
log.addFilter(lambda record: _listener.get()(record))
_WARNING_FILTERS = threading.RLock()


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
def _listening(listener: Callable[[logging.LogRecord], bool]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def silence() -> AbstractContextManager[None]:
    """For this thread's work that is only a trial, and whose messages would come twice."""
    return _listening(lambda _: False)


@contextmanager
def overheard(aloud: bool = True) -> Iterator[list[str]]:
    """The warnings that this thread logs meanwhile. If `aloud`, they still reach the log."""
    heard: list[str] = []

    def listen(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            heard.append(record.getMessage())
        return aloud

    with _listening(listen):
        yield heard


@contextmanager
def ignoring_warnings() -> Iterator[None]:
    """Python's filters belong to the process. Two threads that changed them at once would leave them changed."""
    with _WARNING_FILTERS, warnings.catch_warnings(action="ignore"):
        yield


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
