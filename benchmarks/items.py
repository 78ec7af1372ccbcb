"""The speed of forecasts for many items.

    python -m benchmarks.items [batch] [sales]

`batch` runs NHITS and AutoETS too, in the peers' environment. Times are CPU time on one thread.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
import torch

import ssol
from benchmarks.figures import publish, run_parts
from benchmarks.peers.environment import ROOT, peers_python, worker_variables
from benchmarks.processes import RELEASE, afresh, as_released, released_source

_COMMAND = """
import sys, time
from benchmarks.memory import peak_mib
from ssol.cli.main import main
assert main(sys.argv[1:]) == 0
print(f"{time.process_time():.1f} {peak_mib():,.0f}")
"""


def sold(items: int, rows: int, period: int, rate: float) -> np.ndarray:
    rng = np.random.default_rng(0)
    season = 1 + 0.3 * np.sin(2 * np.pi * (np.arange(rows) / period + rng.random((items, 1))))
    return rng.poisson(rate * rng.lognormal(size=(items, 1)) * season)


def monthly(items: int = 3000, rows: int = 84) -> pd.DataFrame:
    months = np.tile(pd.date_range("2015-01-01", periods=rows, freq="MS"), items)
    ids = np.arange(items).repeat(rows).astype(str)
    return pd.DataFrame({"unique_id": ids, "ds": months, "y": sold(items, rows, 12, 50).ravel()})


def seconds(call: Callable[[], object], rounds: int = 5) -> float:
    def once() -> float:
        started = time.process_time()
        call()
        return time.process_time() - started

    return float(np.median([once() for _ in range(rounds)]))


def _forecasting(table: pd.DataFrame) -> Callable[[pd.DataFrame], object]:
    model = ssol.fit(table, 12, id="unique_id", effort=0.1, quiet=True)
    return lambda history: [one.paths for _, one in model.forecast(history, quiet=True).each()]


def last_line(*command: object) -> str:
    done = subprocess.run(command, cwd=ROOT, env=worker_variables(1), check=True, stdout=subprocess.PIPE, text=True)
    return done.stdout.splitlines()[-1]


def batch() -> None:
    table = monthly()
    forecast = _forecasting(table)
    taken = {
        "ssol, a call for each item": 1000 * seconds(lambda: forecast(table[:84]), 50),
        "ssol, one call": seconds(lambda: forecast(table)) / 3,
    }
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "items.csv"), index=False)
        taken |= json.loads(last_line(peers_python(), "-m", "benchmarks.peers.monthly", Path(folder, "items.csv")))
    header = ["3,000 monthly items, horizon 12, from a long table", "ms an item"]
    ratio = taken["ssol, one call"] / taken["NHITS, one call, no paths"]
    headline = {"3,000 monthly items with paths, over NHITS without": f"{ratio:.2f}"}
    publish("batch", header, [(name, f"{one:.3g}") for name, one in taken.items()], headline=headline)


def _save_model(data: Path, model: Path) -> None:
    ssol.fit(data, 28, effort=0.1, quiet=True).save(model)


def sales() -> None:
    days, rows = pd.date_range("2021-01-01", periods=1095).strftime("%Y-%m-%d"), []
    table = pd.DataFrame(sold(30_000, len(days), 7, 1), columns=days).rename("item {}".format).rename_axis("item")
    with tempfile.TemporaryDirectory() as folder, released_source() as release:
        data, model, older, out = (Path(folder, name) for name in ("sales.csv", "model", "older", "forecast.csv"))
        table[:3000].to_csv(data)
        afresh(_save_model, data, model)
        as_released(_save_model, data, older)
        for items, is_released in ((3000, False), (30_000, True), (30_000, False)):
            table[:items].to_csv(data)
            words = ["forecast", data, "--model", older if is_released else model, "--out", out, "--quiet"]
            first = f"import sys; sys.path.insert(0, {release!r})" * is_released
            before = seconds(partial(pyarrow.csv.read_csv, data), 3)
            taken, peak = last_line(sys.executable, "-c", first + _COMMAND, *words).split()
            baseline = (before + seconds(partial(pyarrow.csv.read_csv, data), 3)) / 2
            name = f"{items:,}" + f", with {RELEASE}" * is_released
            rows.append((name, taken, f"{baseline:.2f}", f"{float(taken) / baseline:.1f}", peak))
    measured = f"{rows[2][3]} ({rows[1][3]} with {RELEASE}), in {peak} MiB"
    headline = {"30,000 daily items, CSV to CSV, over `pyarrow.csv.read_csv`": measured}
    publish("sales", ["Items", "Seconds", "`pyarrow.csv.read_csv`, s", "Ratio", "Peak MiB"], rows, headline=headline)


if __name__ == "__main__":
    torch.set_num_threads(1)
    run_parts(__doc__, batch, sales)
