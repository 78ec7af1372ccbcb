"""A table's values, by way of the pipeline's catalogue, checksums and mirror."""

from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.peers.protocol import Table
from pipeline.download import fetch, file_name
from pipeline.stage import param, sha256_of
from pipeline.stages.split import read_source
from ssol.errors import DataError

_SOLAR_CHANNELS = 137


@cache
def values_of(table: Table, downloads: Path, solar_end: Path | None) -> np.ndarray:
    if table.from_end and solar_end is not None:
        values = read_source(solar_end, {}).items[0].values
        if len(values) < table.ends[2] or values.shape[1] != _SOLAR_CHANNELS or np.isnan(values).any():
            raise DataError(f"{solar_end} is not the end of Solar; give its last 10,608 rows of 137 channels.")
        return values
    entry = param(f"datasets.{table.data_set}")
    address, sha256 = entry["source"]["address"], entry["source"]["sha256"]
    path = downloads / file_name(address)
    if not path.exists() or sha256_of(path) != sha256:
        patience = {"attempts": param("download.attempts"), "timeout": param("download.timeout_seconds")}
        path = fetch(address, sha256, downloads, **patience)
    return read_source(path, entry["split"]).items[0].values
