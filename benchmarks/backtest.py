"""The backtest's memory against its origins, its verdict on random walks, and its page at 862 channels.

    python -m benchmarks.backtest [memory] [walk] [page]

Memory and the page do not depend on the weights, so their models are not trained. `page` needs Chromium.
"""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import ssol
from benchmarks.figures import publish, run_parts
from benchmarks.memory import peak_mib
from benchmarks.processes import afresh
from ssol.model.fitting import Fitting

_CHANGES = 10
_CHANGE_CHANNEL = """async () => {
  const chooser = document.getElementById("channel");
  chooser.selectedIndex += 80;
  chooser.dispatchEvent(new Event("change"));
  await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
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
    rows = []
    for origins in (100, 1000, 5000):
        seconds, peak = afresh(measure_memory, origins)
        rows.append((f"{origins:,}", f"{seconds:.1f}", f"{peak:.0f}"))
    publish("origins", ["Origins", "Seconds", "Peak MiB"], rows)


def walk() -> None:
    lines = []
    for seed, (rows, channels) in enumerate([(1500, 1), (3000, 3), (6000, 1), (1000, 2)]):
        table = hourly(100 + np.random.default_rng(seed).normal(size=(rows, channels)).cumsum(0))
        found = ssol.backtest(table, 24, quiet=True)
        ours, naive = found.models["ssol"], found.models["naive"]
        ratios = (f"{ours[name] / naive[name]:.2f}" for name in ("mae", "crps"))
        lines.append((f"{rows:,} × {channels}", *ratios, f"{ours['coverage']:.0%}", f"`{found.verdict.outcome}`"))
    header = ["Rows × channels", "MAE over naive's", "CRPS over naive's", "Coverage", "Verdict"]
    publish("walks", header, lines)


def page() -> None:
    from playwright.sync_api import sync_playwright

    table = daily_waves(1400, 862)
    model = Fitting(table[:1000], horizon=192, lookback=96, quiet=True).model
    start = time.process_time()
    found = model.backtest(table, origins=2, quiet=True)
    rows = [("The backtest, with its charts", f"{time.process_time() - start:.0f} s, {peak_mib():,.0f} MiB")]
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
        for _ in range(_CHANGES):
            tab.evaluate(_CHANGE_CHANNEL)
        rows += [
            ("Its report", f"{path.stat().st_size / 2**20:.1f} MiB"),
            ("Chromium opens it", f"{opened:.1f} s"),
            ("It draws another channel", f"{1000 * (busy() - opened) / _CHANGES:.0f} ms"),
        ]
    publish("report", ["862 channels, 192 steps, two origins", "Takes"], rows)


if __name__ == "__main__":
    run_parts(__doc__, memory, walk, page)
