"""Fetching a data set's file from its publisher, a mirror or the disk. Nothing is kept unless its checksum holds."""

import hashlib
import os
import sys
import time
import urllib.request
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urlsplit

from tqdm import tqdm

from pipeline.stage import DOWNLOADS, param, run_stage
from ssol.errors import DataError
from ssol.files import atomic_path

MIRROR = "SSOL_DATA_MIRROR"
FIRST_WAIT_SECONDS = 1.0
_CHUNK_BYTES = 1 << 16


class _Failure(Exception):
    """`passing` says that another attempt may do better."""

    def __init__(self, cause: str, *, passing: bool) -> None:
        super().__init__(cause)
        self.passing = passing


def _is_url(address: str) -> bool:
    return urlsplit(address).scheme in ("http", "https", "file")


def file_name(address: str) -> str:
    return PurePosixPath(unquote(urlsplit(address).path)).name if _is_url(address) else Path(address).name


def mirrored(address: str, mirror: str | None) -> str:
    """A mirror replaces the publisher outright, so one that lacks a file never sends us to the internet."""
    if not mirror or not _is_url(address):
        return address
    name = file_name(address)
    return f"{mirror.rstrip('/')}/{quote(name)}" if _is_url(mirror) else str(Path(mirror).expanduser() / name)


def _receive(address: str, target: Path, sha256: str, timeout: float) -> None:
    url, digest = address if _is_url(address) else Path(address).resolve().as_uri(), hashlib.sha256()
    remote = not url.startswith("file:")
    try:
        with urllib.request.urlopen(url, timeout=timeout) as response, target.open("wb") as file:
            length = response.headers.get("Content-Length", "")
            promised = int(length) if length.isdigit() else None
            with tqdm(desc=file_name(address), total=promised, unit="B", unit_scale=True, disable=None) as bar:
                while chunk := response.read(_CHUNK_BYTES):
                    digest.update(chunk)
                    bar.update(file.write(chunk))
            received = file.tell()
    except HTTPError as error:
        busy = error.code >= 500 or error.code in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
        raise _Failure(f"the server answered {error.code} {error.reason}", passing=busy) from error
    except (OSError, HTTPException, ValueError) as error:
        cause = error.reason if isinstance(error, URLError) else error
        raise _Failure(getattr(cause, "strerror", None) or str(cause), passing=remote) from error
    if promised is not None and received < promised:
        raise _Failure(f"it broke off after {received:,} of {promised:,} bytes", passing=remote)
    if digest.hexdigest() != sha256.lower():
        # With no stated length, a file that broke off looks like a wrong one.
        raise _Failure(f"what came has the SHA-256 {digest.hexdigest()}", passing=remote and promised is None)


def fetch(address: str, sha256: str, folder: Path, *, attempts: int, timeout: float) -> Path:
    mirror = os.environ.get(MIRROR)
    source, target = mirrored(address, mirror), folder / file_name(address)
    folder.mkdir(parents=True, exist_ok=True)
    attempt = 1
    while True:
        try:
            with atomic_path(target) as temporary:
                _receive(source, temporary, sha256, timeout)
            return target
        except _Failure as failure:
            if not failure.passing or attempt >= attempts:
                raise DataError(_explained(failure, address, source, sha256, mirror)) from failure
            print(f"Attempt {attempt} of {attempts} at {source} failed: {failure}.", file=sys.stderr)
        time.sleep(FIRST_WAIT_SECONDS * 2 ** (attempt - 1))
        attempt += 1


def _explained(failure: _Failure, address: str, source: str, sha256: str, mirror: str | None) -> str:
    cause = f"Cannot get {source} with the SHA-256 {sha256}: {failure}"
    if not _is_url(address):
        return f"{cause}; correct its address or sha256 in params.yaml."
    if mirror:
        return f"{cause}; put the file from {address} into the mirror {MIRROR}={mirror}, or unset that."
    return f"{cause}; try again, or set {MIRROR} (now unset) to a folder or URL that holds {file_name(address)}."


def download(data: str) -> None:
    patience = {"attempts": param("download.attempts"), "timeout": param("download.timeout_seconds")}
    address, sha256 = (str(param(f"datasets.{data}.source.{name}")) for name in ("address", "sha256"))
    print(f"Checked {fetch(address, sha256, DOWNLOADS / data, **patience)}")


if __name__ == "__main__":
    run_stage(download)
