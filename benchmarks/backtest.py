"""The backtest's memory against its origins, its verdict on random walks, and its page at 862 channels.

    python benchmarks/backtest.py [memory] [walk] [page]

Memory and the page do not depend on the weights, so their models are not trained. `page` needs Chromium.
"""

import argparse
import multiprocessing
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from memory import peak_mib

import ssol
from ssol.model.fitting import Fitting

_CHANGE_CHANNEL = """async () => {
  const chooser = document.getElementById("channel"), start = performance.now();
  chooser.selectedIndex += 80;
  chooser.dispatchEvent(new Event("change"));
  await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - start;
}"""


def hourly(values: np.ndarray) -> pd.DataFrame:
    stamps = pd.date_range("2020-01-01", periods=len(values), freq="h")
    return pd.DataFrame(values, stamps, [f"sensor {number}" for number in range(values.shape[1])])


def daily_waves(rows: int, channels: int) -> pd.DataFrame:
    noise = np.random.default_rng(0).normal(size=(rows, channels))
    return hourly(np.sin(2 * np.pi * np.arange(rows) / 24)[:, None] + 0.3 * noise)


def measure_memory(origins: int) -> tuple[float, float]:
    table = daily_waves(8000, 7)
    model = Fitting(table[:2000], horizon=24, lookback=96, quiet=True).model
    start = time.process_time()
    assert model.backtest(table, origins=origins, quiet=True).origins == origins
    return time.process_time() - start, peak_mib()


def memory() -> None:
    print(f"7 channels, 24 steps, 100 paths\n{'origins':>8} {'CPU s':>7} {'peak MiB':>8}")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        for origins in (100, 1000, 5000):
            print("{:8} {:7.1f} {:8.0f}".format(origins, *fresh.submit(measure_memory, origins).result()), flush=True)


def walk() -> None:
    print(
        f"Random walks, 24 steps\n{'seed':>4} {'rows':>6} {'channels':>8} {'MAE/naive':>9} {'CRPS/naive':>10} coverage"
    )
    for seed, (rows, channels) in enumerate([(1500, 1), (3000, 3), (6000, 1), (1000, 2)]):
        table = hourly(100 + np.random.default_rng(seed).normal(size=(rows, channels)).cumsum(0))
        found = ssol.backtest(table, 24, quiet=True)
        ours, naive = found.models["ssol"], found.models["naive"]
        ratios = f"{ours['mae'] / naive['mae']:9.3f} {ours['crps'] / naive['crps']:10.3f} {ours['coverage']:8.2f}"
        print(f"{seed:4} {rows:6} {channels:8} {ratios}  {found.verdict.headline}", flush=True)


def page() -> None:
    from playwright.sync_api import sync_playwright

    table = daily_waves(1400, 862)
    model = Fitting(table[:1000], horizon=192, lookback=96, quiet=True).model
    start = time.process_time()
    found = model.backtest(table, origins=2, quiet=True)
    print(f"862 channels, 192 steps, 2 origins: {time.process_time() - start:.0f} CPU s, peak {peak_mib():.0f} MiB")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder, "report.html")
        ssol.write_report(found, path)
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tools = tab.context.new_cdp_session(tab)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy() -> float:
            metrics = tools.send("Performance.getMetrics")["metrics"]
            return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

        tab.goto(path.as_uri(), timeout=0)
        tab.wait_for_selector("#reliability .trace")
        opened = busy()
        waits = [tab.evaluate(_CHANGE_CHANNEL) for _ in range(10)]
        print(
            f"{path.stat().st_size / 1e6:.1f} MiB; opens in {opened:.1f} CPU s of the browser's main thread; "
            f"another channel takes {100 * (busy() - opened):.0f} ms of it, and {np.median(waits):.0f} ms on the clock"
        )


if __name__ == "__main__":
    parts = {"memory": memory, "walk": walk, "page": page}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for name in parser.parse_args().parts:
        parts[name]() if name in parts else parser.error(f"choose from {', '.join(parts)}")
