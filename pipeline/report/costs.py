"""What the results cost, and what wide tables do."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pipeline.report.page import NOT_RUN, Results, benchmark, joined, table, text, windows
from pipeline.results import Result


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
    effort = f"{training[0]['effort']:g}" if training else ""
    done = ", ".join(f"{loop} {step:,}" for loop, step in steps.items())
    threads = max(work["threads"] for work in works)
    return [effort, done, *_spent(training, len(runs)), *_spent(rest, len(runs)), str(threads), windows(runs[0])]


def wide_tables() -> Iterator[str]:
    figures = benchmark("stand-ins")
    yield "## Wide tables"
    if figures is None:
        yield f"{NOT_RUN.capitalize()}."
        return
    yield (
        "From `python -m benchmarks.stand_ins`: stand-ins of the real files' size and format, taken through the real "
        f"stages with {figures['effort']:.0%} of the training steps. Training time grows with the steps, and scoring "
        "time with the windows."
    )
    head = ["Stand-in for", "Run", "Training, CPU / wall s", "Peak MiB", "Windows", "Scoring, CPU / wall s", "Peak MiB"]

    def row(run: Result) -> list[Any]:
        return [run["data"], run["run"], *_spent(run["work"][:-1]), run["windows"], *_spent(run["work"][-1:])]

    yield table(head, map(row, figures["runs"]))


def _total(results: Results) -> str:
    """`no-composition` repeats the training of `complete`, and the one-call references that of the multi-step ones."""
    works = {json.dumps(work | {"settings": None}): work for result in results.all() for work in result["work"]}
    minutes = sum(work["cpu_seconds"] for work in works.values()) / 60
    return f"**All of it took {minutes:,.0f} minutes of processor time**, and each stage some seconds more to start."


def section(results: Results) -> Iterator[str]:
    groups = defaultdict(list)
    for result in results.all():
        groups[result["data"], re.sub(r"-seed\d+$", "", result["run"])].append(result)
    yield "## Cost"
    yield _total(results)
    yield (
        "Seconds are CPU time / wall time, the mean over seeds. Wall time includes whatever else the machine did. "
        "Memory is the process's peak, libraries included. Steps are those taken, after early stopping."
    )
    head = ["Data set", "Run", "Effort", "Steps", "Training, s", "MiB", "Scoring, s", "MiB", "Threads"]
    yield table([*head, "Windows (stride)"], ([*map(text, key), *_row(runs)] for key, runs in groups.items()))


def provenance(results: Results) -> str:
    works = [work for result in results.all() for work in result["work"]]
    if not works:
        return "No stage has finished yet."
    machines, threads = ({work[name] for work in works} for name in ("hardware", "threads"))
    count = joined([str(number) for number in sorted(threads)])
    names, threaded = "; ".join(sorted(map(text, machines))), f"with {count} thread{'s' * (threads != {1})}"
    if len(machines) == 1:
        return f"Measured on {names}, {threaded}."
    return f"Measured {threaded} on {len(machines)} machines, so times compare only roughly: {names}."
