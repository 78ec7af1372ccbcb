"""Sizes past which ssol refuses at once, before it allocates."""

from numbers import Integral

from ssol.errors import DataError, SettingError

MAX_CELLS = 200_000_000  # rows on the grid × channels, over all items
MAX_CHANNELS = 20_000
MAX_HORIZON = 100_000
MAX_SAMPLES = 100_000
MAX_PATH_CELLS = 500_000_000  # samples × steps × channels held at once
# The networks' dense layers grow with the window, and their batches with the window times the channels.
MAX_WINDOW = 20_000
MAX_WINDOW_CELLS = 5_000_000
MAX_TEXT_BYTES = 2_000_000_000  # of a text file or a workbook, unpacked

# Past the free size, a file may not unpack to this many times its own size, nor a grid be this much emptier than
# its rows. Real tables stay far below both.
MAX_INFLATION, FREE_BYTES = 200, 64_000_000
MAX_STRETCH, FREE_ROWS = 100, 100_000


def _check_count(value: int, limit: int, what: str) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= limit:
        raise SettingError(f"The {what} must be a whole number from 1 to {limit:,}, not {value!r}.")


def check_horizon(steps: int) -> None:
    _check_count(steps, MAX_HORIZON, "horizon")


def check_samples(n: int) -> None:
    _check_count(n, MAX_SAMPLES, "number of samples")


def check_path_cells(n: int) -> None:
    if n > MAX_PATH_CELLS:
        raise SettingError(
            f"The paths would hold {n:,} values, above the limit of {MAX_PATH_CELLS:,}; "
            "ask for fewer samples, steps or channels."
        )


def check_channels(n: int) -> None:
    if n > MAX_CHANNELS:
        raise DataError(
            f"The table has {n:,} columns, above the limit of {MAX_CHANNELS:,}; "
            "put time down the rows, and many series in long form with --id."
        )


def check_cells(rows: int, columns: int) -> None:
    if rows * max(columns, 1) > MAX_CELLS:
        raise DataError(
            f"The table has {rows:,} rows of {columns:,} columns, above the limit of {MAX_CELLS:,} cells; "
            "use a shorter stretch or a coarser --freq."
        )


def unpacked_limit(packed_bytes: int) -> int:
    return min(MAX_TEXT_BYTES, max(FREE_BYTES, MAX_INFLATION * packed_bytes))


def check_unpacked(name: str, packed_bytes: int, unpacked_bytes: int) -> None:
    limit = unpacked_limit(packed_bytes)
    if unpacked_bytes > limit:
        raise DataError(
            f"{name} unpacks to more than {limit:,} bytes, the limit for a file of {packed_bytes:,}; "
            "if it really is a table, give it as plain CSV or as Parquet."
        )


def check_window(window: int, channels: int) -> None:
    if window > MAX_WINDOW or window * channels > MAX_WINDOW_CELLS:
        raise SettingError(
            f"A window of {window:,} rows by {channels:,} channels is above the limit of {MAX_WINDOW:,} rows or "
            f"{MAX_WINDOW_CELLS:,} cells; use a shorter horizon or lookback, or a coarser --freq."
        )
