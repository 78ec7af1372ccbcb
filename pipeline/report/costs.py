"""What the results cost, and what wide tables do."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from pipeline.report.page import NOT_RUN, Results, benchmark, joined, table, text
from pipeline.results import Result

_SPENT = ("Training, s", "Scoring, s", "Peak MiB")


def _spent(run: Result) -> np.ndarray:
    """The processor seconds of its training and of the rest, and its peak memory."""
    works = run["work"]
    training = sum(work["cpu_seconds"] for work in works if work["work"] == "training")
    rest = sum(work["cpu_seconds"] for work in works) - training
    return np.array([training, rest, max(work["peak_mib"] for work in works)])


def _cells(runs: Sequence[Result]) -> list[str]:
    return [f"{figure:,.0f}" for figure in np.mean([*map(_spent, runs)], 0)]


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
    rows = ([run["data"], run["run"], *_cells([run]), run["windows"]] for run in figures["runs"])
    yield table(["Stand-in for", "Run", *_SPENT, "Windows"], rows)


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
        "Seconds are processor time, and memory is the process's peak with its libraries, as means over the seeds. "
        "Each result's file in `metrics/results/` also has its steps, settings and wall time."
    )
    yield table(["Data set", "Run", *_SPENT], ([*map(text, key), *_cells(runs)] for key, runs in groups.items()))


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
