"""Files and DataFrames to a regular panel, and back."""

from pathlib import Path

from ssol.limits import (
    MAX_CELLS,
    MAX_CHANNELS,
    MAX_HORIZON,
    MAX_PATH_CELLS,
    MAX_SAMPLES,
    check_horizon,
    check_path_cells,
    check_samples,
)
from ssol.messages import printable
from ssol.panel.grid import Grid
from ssol.panel.items import Expected, Item, Panel, log_notes
from ssol.tables.future import future_known
from ssol.tables.options import ReadOptions
from ssol.tables.reading import read, read_panel
from ssol.tables.write.files import TABLE_SUFFIXES, write_table
from ssol.tables.write.filled_file import write_filled
from ssol.tables.write.filled_frame import filled_frame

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
