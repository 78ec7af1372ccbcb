"""Files and DataFrames to a regular panel, and back."""

from pathlib import Path

from ssol.tables.options import ReadOptions
from ssol.tables.reading import future_known, read, read_future, read_panel
from ssol.tables.write.files import TABLE_SUFFIXES, write_table
from ssol.tables.write.filled import filled_frame, write_filled

__all__ = [
    "TABLE_SUFFIXES",
    "ReadOptions",
    "demo_path",
    "filled_frame",
    "future_known",
    "read",
    "read_future",
    "read_panel",
    "write_filled",
    "write_table",
]


def demo_path() -> Path:
    """The embedded table: a year of hourly weather and sunlight at Greensboro, North Carolina."""
    return Path(__file__).parent.parent / "data" / "greensboro.csv.gz"
