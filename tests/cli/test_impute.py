from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize(("source", "how"), [("data.csv", "--model filler"), ("-", "--lookback 16 --effort 0.01")])
def test_the_table_comes_back_whole_and_the_filled_cells_are_listed(ssol, source, how):
    given = pd.read_csv("data.csv", dtype=str).assign(note="=a, b")
    given.to_csv("data.csv", index=False)
    outputs = "--out filled.csv --bands bands.csv --filled-cells cells.csv --plot gaps.png"
    printed = ssol(f"impute {source} {how} {outputs}", stdin=Path("data.csv").read_bytes())
    filled, bands, cells = pd.read_csv("filled.csv", dtype=str), pd.read_csv("bands.csv"), pd.read_csv("cells.csv")
    assert filled.notna().all(axis=None) and filled.where(given.notna()).equals(given.assign(note="'=a, b"))
    rows, columns = np.nonzero(given.isna())
    assert cells["timestamp"].tolist() == given["timestamp"][rows].tolist()
    assert cells["channel"].tolist() == given.columns[columns].tolist()
    np.testing.assert_allclose(cells["0.5"], filled.to_numpy()[rows, columns].astype(float))
    assert len(bands) == 3 * len(given) and (bands["0.95"] > bands["0.05"]).sum() == len(cells)
    assert "linear interpolation" in printed.err and f"Filled {len(cells)} cells" in printed.err
    assert Path("gaps.png").read_bytes().startswith(b"\x89PNG") and printed.out == ""


@pytest.mark.parametrize("how", ["", "--model filler"])
def test_a_table_with_no_gaps_says_so_and_is_unchanged(ssol, no_training, how):
    text = b"timestamp;load;temperature;price\r\n2024-01-01 00:00;1,50;2;3\r\n2024-01-01 01:00;4,25;5;7\r\n"
    Path("whole.csv").write_bytes(text)
    outputs = "--out same.csv --bands b.csv --filled-cells c.csv --paths p.csv --plot p.svg"
    assert "no gaps" in ssol(f"impute whole.csv {how} {outputs} --quiet").err
    assert Path("same.csv").read_bytes() == text and pd.read_csv("c.csv").empty
    assert pd.read_csv("b.csv")["0.95"].tolist() == [1.5, 2, 3, 4.25, 5, 7] and len(pd.read_csv("p.csv")) == 600


@pytest.mark.parametrize("table", ["my.csv", "data.csv"])
def test_a_channel_with_no_value_is_left_empty_and_named(ssol, table):
    pd.read_csv(table).assign(price=np.nan).to_csv("lost.csv", index=False)
    assert "'price'" in ssol("impute lost.csv --model filler --out filled.csv --quiet").err
    assert pd.read_csv("filled.csv").count().tolist() == [288, 288, 288, 0]
