"""The speed of forecasts for many items.

    python -m benchmarks.items [batch] [sales] [threads]

`batch` runs NHITS and AutoETS too, in the peers' environment. All but `threads` take CPU time on one thread.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import ssol
from benchmarks.peers.environment import ROOT, peers_python, worker_variables

_COMMAND = """
import sys, time
from benchmarks.memory import peak_mib
from ssol.cli.main import main
assert main(sys.argv[1:]) == 0
print(f"{time.process_time():.1f} s, {peak_mib():,.0f} MiB")
"""


def sold(items: int, rows: int, period: int, rate: float) -> np.ndarray:
    rng = np.random.default_rng(0)
    season = 1 + 0.3 * np.sin(2 * np.pi * (np.arange(rows) / period + rng.random((items, 1))))
    return rng.poisson(rate * rng.lognormal(size=(items, 1)) * season)


def monthly(items: int = 3000, rows: int = 84) -> pd.DataFrame:
    months = np.tile(pd.date_range("2015-01-01", periods=rows, freq="MS"), items)
    ids = np.arange(items).repeat(rows).astype(str)
    return pd.DataFrame({"unique_id": ids, "ds": months, "y": sold(items, rows, 12, 50).ravel()})


def seconds(call: Callable[[], object], rounds: int = 5, clock: Callable[[], float] = time.process_time) -> float:
    def once() -> float:
        started = clock()
        call()
        return clock() - started

    return float(np.median([once() for _ in range(rounds)]))


def _forecasting(table: pd.DataFrame) -> Callable[[pd.DataFrame], object]:
    model = ssol.fit(table, 12, id="unique_id", effort=0.1, quiet=True)
    return lambda history: [one.paths for _, one in model.forecast(history, quiet=True).each()]


def batch() -> None:
    table = monthly()
    forecast = _forecasting(table)
    alone, together = 1000 * seconds(lambda: forecast(table[:84]), 50), seconds(lambda: forecast(table)) / 3
    print(
        f"3,000 monthly items, ms an item. ssol: {alone:.2f} alone, {together:.3f} together, 1/{alone / together:.0f}"
    )
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "items.csv"), index=False)
        command = [peers_python(), "-m", "benchmarks.peers.monthly", Path(folder, "items.csv")]
        subprocess.run(command, cwd=ROOT, env=worker_variables(1), check=True)


def sales() -> None:
    days = pd.date_range("2021-01-01", periods=1095).strftime("%Y-%m-%d")
    table = pd.DataFrame(sold(30_000, len(days), 7, 1), columns=days).rename("item {}".format).rename_axis("item")
    with tempfile.TemporaryDirectory() as folder:
        for items in (3000, 30_000):
            data, model, out = (Path(folder, name) for name in ("sales.csv", "model", "forecast.csv"))
            table[:items].to_csv(data)
            ssol.fit(data, 28, effort=0.1, quiet=True).save(model)
            print(f"{items:,} daily items of three years, from CSV to CSV: ", end="", flush=True)
            words = ["forecast", data, "--model", model, "--out", out, "--quiet"]
            subprocess.run([sys.executable, "-c", _COMMAND, *words], cwd=ROOT, env=worker_variables(1), check=True)


def threads() -> None:
    days = np.tile(pd.date_range("2021-01-01", periods=1095), 3000)
    table = pd.DataFrame({"item": np.arange(3000).repeat(1095).astype(str), "day": days})
    panel = ssol.read(table.assign(sold=sold(3000, 1095, 7, 1).ravel()), id="item")
    model, taken = ssol.fit(panel, 28, effort=0.1, quiet=True), []
    for count in (1, 2):
        torch.set_num_threads(count)
        taken.append(seconds(lambda: model.forecast(panel, quiet=True).to_frame(), clock=time.perf_counter))
    torch.set_num_threads(1)
    print(f"3,000 daily items: {taken[0]:.2f} s on the clock, and two threads give {taken[0] / taken[1]:.2f} times one")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (batch, sales, threads)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    torch.set_num_threads(1)
    for part in parser.parse_args().parts:
        parts[part]() if part in parts else parser.error(f"choose from {', '.join(parts)}")
