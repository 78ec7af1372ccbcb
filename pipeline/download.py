"""Fetching a data set's file from its publisher, a mirror or the disk. Nothing is kept unless its checksum holds."""

import os
import shutil
import sys
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit
from urllib.request import url2pathname

import pooch

from pipeline.stage import DOWNLOADS, param
from ssol.errors import DataError

MIRROR = "SSOL_DATA_MIRROR"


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


def _copy(source: str, target: str, _: pooch.Pooch | None) -> None:
    shutil.copyfile(url2pathname(urlsplit(source).path) if _is_url(source) else source, target)


def fetch(address: str, sha256: str, folder: Path, *, attempts: int, timeout: float) -> Path:
    mirror = os.environ.get(MIRROR)
    source, name = mirrored(address, mirror), file_name(address)
    remote = urlsplit(source).scheme in ("http", "https")
    store = pooch.Pooch(folder, "", {name: sha256}, {name: source}, retry_if_failed=max(0, attempts - 1) * remote)
    over_http = pooch.HTTPDownloader(sys.stderr.isatty(), chunk_size=1 << 16, timeout=timeout)
    try:
        return Path(store.fetch(name, downloader=over_http if remote else _copy))
    except (OSError, ValueError) as failure:
        raise DataError(_explained(failure, address, source, sha256, mirror)) from failure


def _explained(failure: Exception, address: str, source: str, sha256: str, mirror: str | None) -> str:
    cause = f"Cannot get {source} with the SHA-256 {sha256}: {str(failure).rstrip('.')}"
    if not _is_url(address):
        return f"{cause}; correct its address or sha256 in params.yaml."
    if mirror:
        return f"{cause}; put the file from {address} into the mirror {MIRROR}={mirror}, or unset that."
    return f"{cause}; try again, or set {MIRROR} (now unset) to a folder or URL that holds {file_name(address)}."


def download(data: str) -> Path:
    patience = {"attempts": param("download.attempts"), "timeout": param("download.timeout_seconds")}
    address, sha256 = (str(param(f"datasets.{data}.source.{name}")) for name in ("address", "sha256"))
    return fetch(address, sha256, DOWNLOADS / data, **patience)
