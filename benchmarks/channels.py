"""Time and memory on wide tables.

    python -m benchmarks.channels                        tables of Traffic's length, with 86 and 862 channels
    python -m benchmarks.channels --table F --name NAME  a real table, with its scores beside the seasonal naive's

Figures go to metrics/channels/, from where the results page takes them.
"""

import argparse
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.cost import Meter
from pipeline.parts import Parts
from pipeline.protocol import PlainWindows, origins_of_test, scored, standardised_forecasts
from pipeline.results import write_compact
from ssol.model.fitting import fit
from ssol.panel.items import Panel
from ssol.scoring.baselines import naive_paths
from ssol.tables import read_panel

TRAFFIC_ROWS, TRAFFIC_CHANNELS = 17_544, 862
LOOKBACK, HORIZON, SAMPLES = 96, 192, 100


def like_traffic(channels: int) -> Panel:
    rng, hours = np.random.default_rng(0), np.arange(TRAFFIC_ROWS)[:, None]
    daily = np.sin(2 * np.pi * hours / 24 + rng.normal(0, 0.5, channels)) * np.where(hours % 168 < 120, 1, 0.5)
    values = daily + 0.3 * rng.normal(size=(TRAFFIC_ROWS, 1)) + 0.3 * rng.normal(size=daily.shape)
    return Panel.from_array(values, [f"c{number:04}" for number in range(channels)], "2015-01-01", "h")


def measure(source: int | Path, effort: float, windows: int, device: str) -> dict[str, Any]:
    panel = like_traffic(source) if isinstance(source, int) else read_panel(source)
    item, rows = panel.items[0], len(panel.items[0].values)
    parts = Parts("the table", panel, (int(0.7 * rows), int(0.8 * rows), rows), "")
    seen = Panel.from_array(item.values[: parts.ends[1]], panel.channels, item.timestamps[0], panel.grid.freq)
    options = {"lookback": LOOKBACK, "validation": parts.ends[1] - parts.ends[0], "bounds": None, "quiet": True}
    with Meter().running() as meter:
        model = fit(seen, HORIZON, effort=effort, device=device, **options)
    work, origins = [meter.reading("training", model.network.device)], origins_of_test(parts, HORIZON, windows)
    with Meter().running() as meter:
        scores = scored(parts, standardised_forecasts(parts, model, origins, SAMPLES, 0)).scores()
    work.append(meter.reading("scoring", model.network.device))
    shape = {"rows": rows, "channels": len(panel.channels), "horizon": HORIZON, "windows": len(origins)}
    if isinstance(source, Path):
        plain = PlainWindows(parts, LOOKBACK, HORIZON, model.network.device)
        period, rng = min(panel.grid.calendar_cycles(), default=1), np.random.default_rng(0)
        naive = (plain.batch(row, naive_paths(plain.filled[:row], HORIZON, period, SAMPLES, rng)) for row in origins)
        return {
            **shape,
            "effort": effort,
            "work": work,
            "scores": scores,
            "seasonal_naive": scored(parts, naive).scores(),
        }
    return {**shape, "effort": effort, "work": work}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--table", type=Path)
    parser.add_argument("--name", help="what the results page calls the table")
    parser.add_argument("--effort", type=float, help="1 for a real table, and 0.05 otherwise")
    parser.add_argument("--windows", type=int, help="test windows to score: 100 of a real table, and 10 otherwise")
    parser.add_argument("--device", default="auto")
    asked = parser.parse_args()
    sources = [asked.table] if asked.table else [TRAFFIC_CHANNELS // 10, TRAFFIC_CHANNELS]
    effort, windows = asked.effort or (1 if asked.table else 0.05), asked.windows or (100 if asked.table else 10)
    name, shapes = asked.name or (asked.table.stem if asked.table else "synthetic"), []
    # A fresh process for each, so that its peak memory is its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for source in sources:
            shapes.append({"name": name, **pool.submit(measure, source, effort, windows, asked.device).result()})
            for work in shapes[-1]["work"]:
                cost = f"{work['cpu_seconds']} CPU seconds, {work['peak_mib']} MiB"
                print(f"{shapes[-1]['channels']} channels, {work['work']}: {cost}")
    write_compact(Path("metrics/channels", re.sub(r"\W+", "-", name.lower()) + ".json"), {"shapes": shapes})


if __name__ == "__main__":
    main()
