"""What the results cost, and what wide tables do."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pipeline.report.page import COMPARED, Results, cells, joined, table, text, titles, windows
from pipeline.results import Result

CHANNELS = Path("metrics/channels")


def _spent(works: Sequence[Mapping[str, Any]], runs: int = 1) -> list[str]:
    if not works:
        return ["", ""]
    cpu, wall = (sum(work[name] for work in works) / runs for name in ("cpu_seconds", "wall_seconds"))
    resumed = ", after a restart" * any(work.get("resumed") for work in works)
    return [f"{cpu:,.0f} / {wall:,.0f}{resumed}", f"{max(work['peak_mib'] for work in works):,}"]


def _row(runs: Sequence[Result]) -> list[str]:
    works = [work for run in runs for work in run["work"]]
    training, rest = ([work for work in works if (work["work"] == "training") == wanted] for wanted in (True, False))
    steps = {check["loop"]: check["step"] for check in runs[0].get("losses", [])}
    effort = f"{training[0]['effort']:g}" if training and runs[0]["recipe"] != "paper" else ""
    done = ", ".join(f"{loop} {step:,}" for loop, step in steps.items())
    threads = max(work["threads"] for work in works)
    return [effort, done, *_spent(training, len(runs)), *_spent(rest, len(runs)), str(threads), windows(runs[0])]


def wide_tables() -> Iterator[str]:
    found = [json.loads(path.read_text(encoding="utf-8")) for path in sorted(CHANNELS.glob("*.json"))]
    shapes = [shape for content in found for shape in content["shapes"]]
    made, real = ([shape for shape in shapes if ("scores" in shape) == wanted] for wanted in (False, True))
    yield "## Wide tables"
    yield "From `python -m benchmarks.channels`, on synthetic tables of Traffic's length, each in a process of its own."
    head = ["Effort", "Training, CPU / wall s", "Peak MiB", "Windows", "Scoring, CPU / wall s", "Peak MiB"]

    def costs(shape: Mapping[str, Any]) -> list[Any]:
        return [shape["effort"], *_spent(shape["work"][:1]), shape["windows"], *_spent(shape["work"][1:])]

    yield table(["Rows × channels", *head], ([f"{one['rows']:,} × {one['channels']}", *costs(one)] for one in made))
    if len(made) > 1:
        narrow, wide = made[0], made[-1]
        fit, score = (b["cpu_seconds"] / a["cpu_seconds"] for a, b in zip(narrow["work"], wide["work"], strict=True))
        yield (
            f"{wide['channels'] / narrow['channels']:.1f} times the channels cost {fit:.1f} times the CPU time to "
            f"train and {score:.1f} times to score."
        )
    if not real:
        yield "For real wide data, see the 137 channels of the end of Solar in [the benchmarks](benchmarks.md)."
    for shape in real:
        yield (
            f"**{text(shape['name'])}** ({shape['rows']:,} × {shape['channels']}, split 70/10/20, horizon "
            f"{shape['horizon']}) is a trial on real wide data. It is none of the benchmark's data sets, and cannot "
            "be compared with a published figure."
        )
        names = [*COMPARED, "coverage_off_bound"]
        scores = [["ssol `default`", *cells(shape["scores"], names), *costs(shape)]]
        scores += [["Seasonal naive", *cells(shape["seasonal_naive"], names)]]
        yield table(["Model", *titles(COMPARED), "cells off the bound", *head], scores)


def section(results: Results) -> Iterator[str]:
    groups = defaultdict(list)
    for result in results.all():
        groups[result["data"], re.sub(r"-seed\d+$", "", result["run"])].append(result)
    yield "## Cost"
    yield (
        "Seconds are CPU time / wall time, the mean over seeds. Wall time includes whatever else the machine did. "
        "Memory is the process's peak, libraries included. Steps are those taken, after early stopping. An ablation's "
        "training includes the steps that it shares with other variants."
    )
    head = ["Data set", "Run", "Effort", "Steps", "Training, s", "MiB", "Scoring, s", "MiB", "Threads"]
    yield table([*head, "Windows (stride)"], ([*map(text, key), *_row(runs)] for key, runs in groups.items()))


def provenance(results: Results) -> str:
    works = [work for result in results.all() for work in result["work"]]
    if not works:
        return "No stage has finished yet."
    machines, threads = ({work[name] for work in works} for name in ("hardware", "threads"))
    count = joined([str(number) for number in sorted(threads)])
    return f"Measured on {joined(sorted(map(text, machines)))}, with {count} thread{'s' * (threads != {1})}."
