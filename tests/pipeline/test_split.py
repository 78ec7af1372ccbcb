import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ssol
from pipeline.download import download
from pipeline.parts import Parts
from pipeline.stages.split import part_ends, read_source, split


def test_a_bare_file_comes_back_exactly_with_dates(project, bare_file):
    download("Toy")
    split("Toy")
    parts = Parts.load("Toy")
    published = pd.read_csv(io.BytesIO(bare_file), header=None, compression="gzip").to_numpy()
    np.testing.assert_array_equal(parts.item.values, published)
    assert parts.ends == (600, 720, 860, 900)
    assert parts.item.timestamps[25] == pd.Timestamp("2020-01-07 01:00")
    assert len(pd.read_parquet("data/parts/Toy/test.parquet")) == 140
    assert len(Parts.load("Toy", through="validation").item.values) == 720


def test_the_embedded_data_matches_its_checksum_and_splits_by_shares(project):
    download("Greensboro")
    split("Greensboro")
    parts = Parts.load("Greensboro")
    assert (parts.ends, len(parts.panel.channels), parts.panel.grid.freq) == ((6132, 7008, 8760, 8760), 8, "h")


def test_published_rows_are_taken_as_they_stand(tmp_path):
    rows = ['"date","a","b�"', '"2020-01-01 00:10"," 1",-9999', "2020-01-01 00:10,2,5", "2020-01-01 01:00,3,6"]
    (tmp_path / "w.csv").write_bytes("\r\n".join(rows).encode())
    item = read_source(tmp_path / "w.csv", {"format": "dated", "step": "10min"}).items[0]
    assert item.values.tolist() == [[1, -9999], [2, 5], [3, 6]]
    assert item.timestamps[-1] == pd.Timestamp("2020-01-01 00:30")


def test_a_table_of_ones_own_goes_through_the_reader(tmp_path):
    (tmp_path / "t.csv").write_text("day;load\n2024-01-01;1,5\n2024-01-02;-200\n2024-01-03;2,5\n2024-01-05;3,5\n")
    values = read_source(tmp_path / "t.csv", {"reading": {"missing": [-200]}}).items[0].values
    np.testing.assert_array_equal(values[:, 0], [1.5, np.nan, 2.5, np.nan, 3.5])


@pytest.mark.parametrize("ends", [None, [10, 20], [20, 10, 30], [10, 20, 101], [0, 0.5, 1], ["a", "b", "c"]])
def test_ends_that_make_no_parts_are_refused(ends):
    with pytest.raises(ssol.SettingError, match="ends is"):
        part_ends(ends, 100)


def test_a_file_in_another_format_is_refused(project):
    Path("words.csv").write_text("date,a\n2020-01-01,high\n")
    with pytest.raises(ssol.DataError, match="not in the format dated"):
        read_source(Path("words.csv"), {"format": "dated", "step": "h"})
    with pytest.raises(ssol.DataError, match="Toy has not been split"):
        Parts.load("Toy")
