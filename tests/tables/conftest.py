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
