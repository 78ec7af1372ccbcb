"""A feed left alone: the embedded weather from four weeks on, with a retraining run every ten days.

    python -m benchmarks.retraining [--days 138] [--effort 1]

Each run's champion is scored on the ten days that follow it, beside the first champion, which never learns again.
"""

import os
import time
from contextlib import chdir
from tempfile import TemporaryDirectory

import numpy as np

import ssol
from benchmarks.feeds import retrain
from benchmarks.figures import parser_of, publish
from ssol.ops.retraining.contest import score_together
from ssol.ops.retraining.feeds import Feed
from ssol.ops.retraining.registry import load_registered
from ssol.results.item_paths import ticks
from ssol.tables import demo_path, read_panel

DAY, FIRST_DAYS, DAYS_APART = 24, 28, 10


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--days", type=int, default=138, help="of data at the last run, at most 355")
    parser.add_argument("--effort", type=float, default=1.0)
    arguments, table, scores = parser.parse_args(), ssol.read(demo_path()), []
    runs = []
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    print("day  decision  champion  CPU s  next ten days' CRPS and coverage: champion, first champion")
    with TemporaryDirectory() as folder, chdir(folder):
        feed = Feed.of("weather", {"data": "weather.parquet", "horizon": DAY, "effort": arguments.effort})
        for day in range(FIRST_DAYS, arguments.days + 1, DAYS_APART):
            table[: day * DAY].to_parquet(feed.data)
            started = time.process_time()
            report = retrain(feed)
            seconds, later = time.process_time() - started, read_panel(table[: (day + DAYS_APART) * DAY])
            models = {which: load_registered(f"models:/weather{which}") for which in ("@champion", "/1")}
            found = score_together(models, later, ticks(later.items[0].timestamps)[day * DAY], seed=0)
            scores.append([each[name] for each in found.values() for name in ("crps", "coverage")])
            runs.append((report.decision, seconds))
            print(f"{day:3}  {report.decision:8}  {report.champion:8}  {seconds:5.1f} ", np.round(scores[-1], 3))
    means, (decisions, times) = np.mean(scores, axis=0).reshape(2, 2), zip(*runs[1:], strict=True)
    promoted = f"{decisions.count('promoted')} of {len(decisions)} challengers promoted"
    names = f"The champion of the day ({promoted})", "The first champion, never retrained"
    keep = arguments == parser.parse_args([])
    rows = [(name, f"{crps:.3f}", f"{coverage:.2f}") for name, (crps, coverage) in zip(names, means, strict=True)]
    publish("retraining", ["", "CRPS", "Coverage"], rows, keep)
    spent = [[f"{seconds:.0f}" for seconds in np.quantile(times, [0, 0.5, 1])]]
    publish("retraining-time", ["Quickest run, s", "Median", "Slowest"], spent, keep)


if __name__ == "__main__":
    main()
