"""Writing files so that a failure or a kill never leaves half of one, and never replaces an input."""

import json
import os
import re
import shutil
import sys
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ssol.errors import OutputError

PathLike = str | os.PathLike[str]


def same_file(first: PathLike, second: PathLike) -> bool:
    """Whether two paths name one file, through links too, whether or not it exists yet."""
    try:
        return Path(first).samefile(second)
    except OSError:
        return Path(first).resolve() == Path(second).resolve()


def _temporary_beside(path: Path) -> Path:
    """A hidden, unused name in the same folder. It keeps the suffixes, by which writers pick a format."""
    return path.with_name(f".{uuid.uuid4().hex[:12]}-{path.name}")


def check_folder_writable(path: Path) -> None:
    """Raise unless something can be created under the name `path`."""
    if not path.absolute().parent.is_dir():
        raise OutputError(f"Cannot write {path}: the folder {path.parent} does not exist; create it first.")
    probe = _temporary_beside(path.absolute())
    try:
        probe.touch()
        probe.unlink(missing_ok=True)  # another writer may have taken it for a leftover
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror}; choose another place.") from error


def check_output(path: PathLike, *, inputs: Iterable[PathLike] = (), suffixes: Collection[str] = ()) -> None:
    """Raise now, before any long work, if the file could not be written later."""
    path = Path(path)
    if path.is_dir():
        raise OutputError(f"Cannot write {path}: it is a folder; give a file name.")
    if path.exists() and not path.is_file():
        raise OutputError(f"Cannot write {path}: it is not an ordinary file; give a file name.")
    if suffixes and not path.name.lower().endswith(tuple(suffixes)):
        raise OutputError(f"Cannot tell the format of {path} from its name; end it with {', '.join(suffixes)}.")
    for source in inputs:
        if same_file(path, source):
            raise OutputError(f"Cannot write {path}: it is also an input or another output; choose another name.")
        if Path(source).expanduser().resolve() in path.resolve().parents:
            raise OutputError(f"Cannot write {path}: it lies inside the input {source}; choose another place.")
    check_folder_writable(path)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def _join_writers(target: Path, until: ExitStack) -> list[Path]:
    """Share a lock on the folder, which ends with the process. Returns what dead writers of `target` have left.

    If the lock can be had alone, nobody is still at work on a name that was there before.
    """
    if sys.platform == "win32":
        return []
    import fcntl

    folder, dead = os.open(target.parent, os.O_RDONLY), []
    until.callback(os.close, folder)
    staged = re.compile(rf"(\.[0-9a-f]{{12}}-)+{re.escape(target.name)}")
    if found := [entry for entry in target.parent.iterdir() if staged.fullmatch(entry.name)]:
        with suppress(BlockingIOError):
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            dead = found
    fcntl.flock(folder, fcntl.LOCK_SH | fcntl.LOCK_NB)
    return dead


@contextmanager
def staging(target: Path) -> Iterator[Path]:
    """Yield a temporary name for a file or folder that is to become `target`. Those of killed processes go first."""
    temporary = _temporary_beside(target)
    with ExitStack() as until:
        until.callback(_remove, temporary)
        with suppress(OSError):  # where folders cannot be locked, leftovers stay
            for leftover in _join_writers(target, until):
                # Renamed first, so that a writer whom the lock missed fails, and does not publish half a folder.
                _remove(leftover.rename(_temporary_beside(target)))
        yield temporary


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block succeeds."""
    target = Path(path).resolve()
    try:
        with staging(target) as temporary:
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            temporary.replace(target)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}; choose another place.") from error


def write_text(path: PathLike, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: PathLike, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")
