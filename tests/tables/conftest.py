import pandas as pd
import pytest

from ssol.tables import ReadOptions, read_panel


@pytest.fixture
def panel_of(tmp_path):
    """Reads text or bytes as a file."""

    def read(content, expect=None, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_panel(path, ReadOptions(**options), expect=expect)

    return read


@pytest.fixture(autouse=True)
def times_are_equal_in_any_unit(monkeypatch):
    """As in pandas 3. Before it, `date_range` gives nanoseconds, which never equal the reader's microseconds."""
    if pd.__version__.startswith("2."):
        equals = pd.DatetimeIndex.equals
        monkeypatch.setattr(pd.DatetimeIndex, "equals", lambda own, other: equals(_in_micros(own), _in_micros(other)))


def _in_micros(index):
    return index.as_unit("us") if isinstance(index, pd.DatetimeIndex) else index
