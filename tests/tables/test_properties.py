"""A table written in any supported dialect reads back the same, and is written again unchanged."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest

from ssol.tables import write_filled

NAMES = ["load", "Größe (m²)", "a,b", "x;y", 'say "hi"', "=cost", "p 10", "T"]
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"]
NUMBERS = [("", "."), (",", "."), ("", ","), (".", ","), ("\u00a0", ","), ("'", ".")]


@pytest.mark.parametrize("seed", range(120))
def test_any_dialect(panel_of, tmp_path, seed):
    rng = np.random.default_rng(seed)

    def pick(choices):
        return choices[rng.integers(len(choices))]

    names = rng.permutation(NAMES)[: rng.integers(1, 5)].tolist()
    freq, length = pick(["15min", "h", "D", "B", "W-FRI", "ME"]), rng.integers(12, 60)
    stamps = pd.date_range("2023-12-27", periods=length, freq=freq)
    values = (rng.normal(size=(length, len(names))) * 10.0 ** rng.integers(0, 6, len(names))).round(2)
    values[1:][rng.random((length - 1, len(names))) < 0.1] = np.nan
    group, decimal = pick(NUMBERS)
    gap, date, clock = pick(["", "NA", "n/a", "-", "#N/A"]), pick(DATES), pick([" %H:%M", " %I:%M:%S %p", "|%H:%M"])

    def number(value):
        return gap if np.isnan(value) else f"{value:,.2f}".translate({44: group, 46: decimal})

    form = date + clock * (freq in ("15min", "h"))
    rows = [[*stamp.strftime(form).split("|"), *map(number, row)] for stamp, row in zip(stamps, values, strict=True)]
    rows = [
        ["Date", "Time"][: 1 + form.count("|")] + names,
        *(rows[row] for row in pick([range(length), rng.permutation(length)])),
    ]
    rows = pick([[], [["Export of 2024"], []]]) + rows + pick([[], [[], ["End of report"]]])
    text = io.StringIO()
    quoting = pick([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=pick(",;\t|"), lineterminator=pick(["\n", "\r\n", "\r"]), quoting=quoting).writerows(
        rows
    )
    data = text.getvalue().encode(encoding := pick(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))

    panel = panel_of(pick([data, gzip.compress(data)]))
    assert list(panel.channels) == names and panel.items[0].timestamps.equals(stamps)
    np.testing.assert_array_equal(panel.items[0].values, values)
    write_filled(panel, {}, tmp_path / "same.csv")
    assert (tmp_path / "same.csv").read_bytes() == text.getvalue().replace("=cost", "'=cost").encode(encoding)
    write_filled(panel, {None: np.full(values.shape, 1234.125)}, tmp_path / "full.csv")
    again = panel_of((tmp_path / "full.csv").read_bytes())
    np.testing.assert_array_equal(again.items[0].values, np.nan_to_num(values, nan=1234.125))
