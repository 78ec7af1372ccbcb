"""Take full-size stand-ins for Electricity, Solar and Traffic through the real stages, for their time and memory.

Each is made of shifted copies of a piece of real data, in the published file's size and format. No score is kept.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.download import file_name
from pipeline.results import read_result, write_compact
from pipeline.stage import param, sha256_of
from pipeline.workspace import ROOT, only, run_copy

FIGURES, FOLDER = ROOT / "metrics/benchmarks/stand-ins.json", ROOT / ".stand-ins"
CHANNELS = {"Electricity": 321, "Solar": 137, "Traffic": 862}


def stand_in(piece: Path, rows: int, channels: int, week: int) -> pd.DataFrame:
    """Each further copy of a channel starts some weeks later, and has a size and a little noise of its own."""
    values = pd.read_parquet(piece).select_dtypes("number").to_numpy()
    values, rng = values[: len(values) // week * week], np.random.default_rng(0)
    copy, source = np.divmod(np.arange(channels), values.shape[1])
    tiled = values[(np.arange(rows)[:, None] + week * copy) % len(values), source]
    return pd.DataFrame(tiled * rng.lognormal(0, 0.3, channels) * rng.lognormal(0, 0.05, tiled.shape))


def source_of(data: str, piece: Path) -> dict[str, str]:
    entry = param(f"datasets.{data}")
    path = FOLDER / file_name(entry["source"]["address"])
    week = len(pd.date_range("2024-01-01", "2024-01-08", freq=entry["split"]["step"])) - 1
    FOLDER.mkdir(exist_ok=True)
    table = stand_in(piece, entry["split"]["ends"][-1], CHANNELS[data], week).round(4)
    table.to_csv(path, header=False, index=False, compression={"method": "gzip", "compresslevel": 1, "mtime": 0})
    return {"address": path.name, "sha256": sha256_of(path)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stand_ins", description=__doc__)
    parser.add_argument("hourly", type=Path, help="Parquet with some channels of Traffic or Electricity")
    parser.add_argument("solar", type=Path, help="Parquet with some rows of Solar")
    parser.add_argument("--effort", type=float, default=0.03)
    parser.add_argument("--windows", type=int, default=5)
    asked = parser.parse_args()
    windows = dict.fromkeys(("headline", "compared"), asked.windows)
    budget = {"forecast": {"effort": asked.effort}, "baseline": asked.effort, "windows": windows}
    sources = {data: {"source": source_of(data, asked.solar if data == "Solar" else asked.hourly)} for data in CHANNELS}
    changes = {"enabled": only([*CHANNELS]), "datasets": sources, "budget": "trial", "budgets": {"trial": budget}}
    run_copy(FOLDER, changes, ["evaluate", "baselines"])
    results = (read_result(path) for path in sorted((FOLDER / "metrics/results/trial").rglob("*.json")))
    runs = [{name: result[name] for name in ("data", "run", "windows", "work")} for result in results]
    for run in runs:
        run["work"] = [{name: value for name, value in work.items() if name != "settings"} for work in run["work"]]
    write_compact(FIGURES, {"effort": asked.effort, "runs": runs})


if __name__ == "__main__":
    main()
