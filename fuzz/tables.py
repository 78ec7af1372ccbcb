"""Damage small tables at random and read them: each must give a sound panel or an InputError, and soon.

    python fuzz/tables.py --seconds 60 --seed 0

Each distinct failure is printed once, with the input and options that show it. The exit status is 1 if there is any.
"""

import argparse
import random
import re
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from ssol.errors import InputError
from ssol.panel.grid import Grid
from ssol.panel.items import Expected, format_summary, summarise
from ssol.tables import ReadOptions, filled_frame, read_panel, write_filled, write_table

TIMES = [
    *(("t", form) for form in ("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M+01:00", "%m/%d/%y %I:%M %p", "%d %b %Y", "%Y-%m")),
    ("Date,Time", "%d.%m.%Y,%H.%M.%S"),
    ("year,month,day,hour", "%Y,%m,%d,%H"),
    ("date,hour", "%Y%m%d,%H"),
    ("year,week", "%G,%V"),
    ("timestamp", "17%j%H%M0"),
    ("time", "%j"),
    ("note", "x"),
]
SCRAPS = [
    *" ,;\t\n\r\"'.-:/0\0\x1b\x85\ufeff²٣é%(=T",
    *("", "NA", "inf", "1e999", "1e308", "-200", "9" * 25, "1,234", "1.234", "true", "Total", "\n\n", "24:00", "Q5"),
    *("0001-01-01", "9999-12-31", "1970-01-01 00:00:00", "+99:00", " CET", "31/02/2024", "item_id", "timestamp", "May"),
]
OPTIONS = {
    "id": ["site", "a", "site,b"],
    "known": ["b", "site"],
    "columns": ["a"],
    "time": ["t", "a", "none", "a,b"],
    "freq": ["h", "D", "W", "B", "ME", "SMS", "7h"],
    "timezone": ["Europe/Berlin", "America/Sao_Paulo"],
    "missing": ["-200,x"],
    "header": [0, 1, 3],
    "decimal": [","],
    "date_order": ["mdy", "ymd"],
    "separator": ["space"],
}


def damaged_table(rng: random.Random) -> bytes:
    header, form = rng.choice(TIMES)
    start, freq = rng.choice(["2024-10-26 22:00", "2024-03-31"]), rng.choice(["15min", "h", "D", "B", "W", "MS", "QE"])
    stamps = pd.date_range(start, periods=rng.randint(1, 16), freq=freq).strftime(form)
    sites = rng.choice([["x"], ["x", "07"]])
    lines = [f"{header},site,a,b\n"]
    lines += [f"{stamp},{site},{rng.uniform(-9, 99):.2f},{rng.randint(0, 9)}\n" for site in sites for stamp in stamps]
    for _ in range(rng.randint(0, 3)):
        at = rng.randrange(len(lines))
        lines[at : at + 1] = rng.choice([[lines[at]] * 2, [lines[at], rng.choice(lines)], [""], [""]])
    pieces = re.split(rng.choice(["([,\n])", r"(\W)"]), "".join(lines))
    for _ in range(rng.randint(0, 4)):
        at = rng.randrange(len(pieces))
        pieces[at] = rng.choice([pieces[at], ""]) + rng.choice(SCRAPS)
    text = "".join(pieces).replace(",", rng.choice(",,;\t "))
    return text.encode(rng.choice(["utf-8", "utf-8", "utf-16", "cp1252"]), "replace")


def check(path: Path, options: dict, expect: Expected | None, as_frame: bool) -> None:
    source = path
    if as_frame:
        try:
            source = pd.read_csv(path, sep=None, engine="python")
        except Exception:
            return
    panel = read_panel(source, ReadOptions(**options), expect=expect)
    for item in panel.items:
        assert item.values.shape == (len(item.timestamps), len(panel.channels)) and not np.isinf(item.values).any()
        assert item.timestamps.is_monotonic_increasing and item.timestamps.is_unique
        assert panel.grid.after(item.timestamps[-1], 2)[0] > item.timestamps[-1]
    assert format_summary(summarise(panel)).replace("\n", "").isprintable()
    if sum(len(item.values) for item in panel.items) < 2000:
        filled = {item.id: np.full(item.values.shape, 7.5) for item in panel.items}
        write_filled(panel, filled, path.with_name("filled.csv"))
        write_table(filled_frame(panel, filled), path.with_name("filled.parquet"))
        write_table(panel.to_frame(), path.with_name("cleaned.csv"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=60, help="of CPU time")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, outcomes, failures = random.Random(arguments.seed), Counter(), set()
    warnings.simplefilter("error")
    deadline = time.process_time() + arguments.seconds
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        while time.process_time() < deadline:
            path.write_bytes(data := damaged_table(rng))
            options = {name: rng.choice(values) for name, values in OPTIONS.items() if rng.random() < 0.08}
            expect = Expected(("a",), Grid(rng.choice(["h", "D", "B", "MS", None]))) if rng.random() < 0.1 else None
            as_frame, started = rng.random() < 0.15, time.process_time()
            try:
                try:
                    check(path, options, expect, as_frame)
                    outcomes["read"] += 1
                except InputError as error:
                    assert str(error).isprintable()
                    outcomes["refused"] += 1
                assert time.process_time() - started < 3
            except Exception as error:
                outcomes["failed"] += 1
                frames = traceback.extract_tb(error.__traceback__)
                own = [frame for frame in frames if {"ssol", "fuzz"} & set(Path(frame.filename).parts)][-1]
                if (where := f"{Path(own.filename).name}:{own.lineno} {type(error).__name__}") not in failures:
                    failures.add(where)
                    print(f"{where}: {str(error)[:200]!r}\n  {options} {expect} {as_frame=}\n  {data!r}")
    print(dict(outcomes))
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
