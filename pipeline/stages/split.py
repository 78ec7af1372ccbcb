"""A data set, downloaded and saved as Parquet: train, validation, test, and the rows that the protocol leaves out."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.download import download
from pipeline.panels import panel_of_array
from pipeline.parts import NAMES
from pipeline.stage import DATA, PARTS, param, run_stage, sha256_of
from ssol.config import check_choice
from ssol.errors import DataError, SettingError
from ssol.files import atomic_path, write_json
from ssol.panel.items import Panel, log_notes
from ssol.tables import ReadOptions, read_panel

FORMATS = ("dated", "bare", "any")


def read_source(path: Path, how: Mapping[str, Any]) -> Panel:
    """The published protocol takes the rows of `dated` and `bare` files as they stand. `any` is ssol's own reader."""
    check_choice("format", kind := how.get("format", "any"), FORMATS)
    if kind == "any":
        panel = read_panel(path, ReadOptions().merged(**how.get("reading", {})))
        log_notes(panel)
        if len(panel.items) > 1:
            raise DataError(f"{path} holds several items, and the pipeline takes one series; make each a column.")
        return panel
    try:
        frame = pd.read_csv(path, index_col=0) if kind == "dated" else pd.read_csv(path, header=None)
        start = frame.index[0] if kind == "dated" else how["start"]
        # Zero-padded, since a model takes its channels in the order of their names.
        names = frame.columns if kind == "dated" else [f"c{number:04}" for number in frame.columns]
        return panel_of_array(frame.to_numpy(float), names, start, how["step"])
    except KeyError as error:
        raise SettingError(f"The format {kind} needs {error}; add it to the data set's split.") from error
    except (ValueError, IndexError, OSError, EOFError) as error:
        raise DataError(f"{path} is not in the format {kind} ({error}); leave `format` out of its split.") from error


def part_ends(ends: Sequence[float], rows: int) -> list[int]:
    """Row numbers, from row numbers or from shares of the table."""
    if not isinstance(ends, list) or len(ends) != 3 or not all(isinstance(end, int | float) for end in ends):
        raise SettingError(f"ends is {ends!r}; give three row numbers or shares, such as [0.7, 0.8, 1.0].")
    found = [round(end * rows) if max(ends) <= 1 else int(end) for end in ends]
    if not 0 < found[0] < found[1] < found[2] <= rows:
        raise SettingError(f"ends is {ends!r}, and the table has {rows:,} rows; give ascending ends within it.")
    return found


def split(data: str) -> None:
    source, how = download(data), param(f"datasets.{data}.split")
    panel = read_source(source, how)
    item = panel.items[0]
    frame = pd.DataFrame(item.values, item.timestamps.rename(None), list(panel.channels))[list(panel.targets)]
    frame.attrs = {"format_version": 1, "step": panel.grid.freq, "sha256": sha256_of(source)}
    edges = [0, *part_ends(how.get("ends"), len(frame)), len(frame)]
    (PARTS / data).mkdir(parents=True, exist_ok=True)
    for name, (first, stop) in zip(NAMES, pairwise(edges), strict=True):
        with atomic_path(PARTS / data / f"{name}.parquet") as temporary:
            frame.iloc[first:stop].to_parquet(temporary)
    # Later stages depend on this, so a change to the reader that changes no value retrains nothing.
    values = hashlib.sha256(json.dumps([*map(str, frame.columns)]).encode() + frame.to_numpy(float).tobytes())
    shape = {"rows": len(frame), "channels": frame.shape[1], "start": str(frame.index[0]), "ends": edges[1:4]}
    write_json(DATA / f"{data}.json", frame.attrs | shape | {"values_sha256": values.hexdigest()})
    print(f"{data}: {len(frame):,} rows by {frame.shape[1]} channels, with parts ending at {edges[1:4]}")


if __name__ == "__main__":
    run_stage(split)
