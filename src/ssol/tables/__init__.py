"""Files and DataFrames to a regular panel, and back."""

from pathlib import Path

from ssol.tables.filling import filled_frame
from ssol.tables.future import future_known
from ssol.tables.grid import Grid
from ssol.tables.known import KnownEncoder
from ssol.tables.limits import (
    MAX_CELLS,
    MAX_CHANNELS,
    MAX_HORIZON,
    MAX_PATH_CELLS,
    MAX_SAMPLES,
    check_horizon,
    check_path_cells,
    check_samples,
)
from ssol.tables.messages import printable
from ssol.tables.options import ReadOptions
from ssol.tables.panel import Expected, Item, Panel, log_notes
from ssol.tables.reading import read, read_panel
from ssol.tables.rewriting import write_filled
from ssol.tables.writing import TABLE_SUFFIXES, write_table

__all__ = [
    "MAX_CELLS",
    "MAX_CHANNELS",
    "MAX_HORIZON",
    "MAX_PATH_CELLS",
    "MAX_SAMPLES",
    "TABLE_SUFFIXES",
    "Expected",
    "Grid",
    "Item",
    "KnownEncoder",
    "Panel",
    "ReadOptions",
    "check_horizon",
    "check_path_cells",
    "check_samples",
    "demo_path",
    "filled_frame",
    "future_known",
    "log_notes",
    "printable",
    "read",
    "read_panel",
    "write_filled",
    "write_table",
]


def demo_path() -> Path:
    """The embedded table: a year of hourly weather and sunlight at Greensboro, North Carolina."""
    return Path(__file__).parent.parent / "data" / "greensboro.csv.gz"
