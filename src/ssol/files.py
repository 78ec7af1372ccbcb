"""Writing files so that a failure or a kill never leaves half of one, and never replaces an input."""

import json
import os
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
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


def temporary_beside(path: Path) -> Path:
    """A hidden, unused name in the same folder. It keeps the suffixes, by which writers pick a format."""
    return path.with_name(f".{uuid.uuid4().hex[:12]}-{path.name}")


def check_folder_writable(path: Path) -> None:
    """Raise unless something can be created under the name `path`."""
    if not path.absolute().parent.is_dir():
        raise OutputError(f"Cannot write {path}: the folder {path.parent} does not exist; create it first.")
    probe = temporary_beside(path.absolute())
    try:
        probe.touch()
        probe.unlink()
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
    if any(same_file(path, source) for source in inputs):
        raise OutputError(f"Cannot write {path}: it is also an input or another output; choose another name.")
    check_folder_writable(path)


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block succeeds."""
    target = Path(path).resolve()
    temporary = temporary_beside(target)
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}; choose another place.") from error
    finally:
        if temporary.exists():
            temporary.unlink()


def write_text(path: PathLike, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: PathLike, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")
