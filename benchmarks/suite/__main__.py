"""Run ssol and its peers on the suites' tasks, or on those of any fev benchmark file, and write the page.

Each result is stored as it finishes. One that is stored is not run again, so the same command resumes a run.
"""

import argparse
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Lock

import fev
import torch

from benchmarks.peers.environment import ROOT
from benchmarks.suite.entrants import ENTRANTS, is_peer
from benchmarks.suite.kept import keep, kept
from benchmarks.suite.page import PAGE, WITH_BASELINES, result_path, write_page
from benchmarks.suite.planning import planning_scores
from benchmarks.suite.running import Worker, exam_of, load_tasks, scores_of, truths_of, with_data
from pipeline.cost import hardware
from ssol.files import write_json

HERE = Path(__file__).parent
SUITES = {"leaderboard": HERE / "tasks.yaml", "wider": HERE / "wider.yaml"}
KEPT = ROOT / "build" / "suite"
_USUAL = [model for model in ENTRANTS if model not in ("autoets", "ssol-toy")]


def parse(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.suite", description=__doc__, allow_abbrev=False)
    parser.add_argument("--file", type=Path, help="any fev benchmark file, in place of the two suites")
    parser.add_argument("--tasks", nargs="+", metavar="NAME", help=f"some tasks, or a suite: {' or '.join(SUITES)}")
    parser.add_argument("--models", nargs="*", choices=ENTRANTS, default=_USUAL, help="in this order; none only writes")
    parser.add_argument("--out", type=Path, help="a folder for results, page and picture (default: the project's)")
    parser.add_argument("--again", action="store_true", help="first delete the stored results of these runs")
    parser.add_argument("--rescore", action="store_true", help="as --again, but peers' kept quantiles still serve")
    parser.add_argument("--jobs", type=int, default=1, help="how many tasks run at once, each on one thread")
    arguments = parser.parse_args(words)
    if arguments.file and not arguments.out:
        parser.error("a --file needs an --out")
    if arguments.jobs < 1:
        parser.error("--jobs is at least 1")
    files = {arguments.file.stem: arguments.file} if arguments.file else SUITES
    arguments.suites = {name: load_tasks(file) for name, file in files.items()}
    named = {task.task_name: [task] for tasks in arguments.suites.values() for task in tasks} | arguments.suites
    if unknown := [name for name in arguments.tasks or () if name not in named]:
        parser.error(f"there is no task {', '.join(unknown)}")
    arguments.tasks = [*{one.task_name: one for name in arguments.tasks or files for one in named[name]}.values()]
    return arguments


def _rounded(figures: dict[str, float]) -> dict[str, float]:
    return {key: float(f"{one:.5g}") for key, one in figures.items()}


def _kept_path(model: str, task: str) -> Path:
    return KEPT / model / f"{task}.npz"


class Run:
    """The results that are still to come, which any number of threads may work through."""

    def __init__(self, results: Path, wanted: list[tuple[str, fev.Task]]) -> None:
        self._results, self._loading = results, Lock()
        self._loaded: dict[str, fev.Task] = {}
        self._waiting: SimpleQueue[tuple[str, fev.Task]] = SimpleQueue()
        self.failed = self.stopped = False
        for entry in wanted:
            self._waiting.put(entry)

    def work(self) -> None:
        with closing(Worker()) as worker:
            while not self.stopped:
                try:
                    model, task = self._waiting.get_nowait()
                except Empty:
                    return
                try:
                    self._sit(worker, model, task)
                except Exception as error:  # fev and datasets raise many kinds, and none may cost the other tasks
                    print(f"suite: {task.task_name} is not run with {model}: {error}", file=sys.stderr)
                    self.failed = True

    def _sit(self, worker: Worker, model: str, task: fev.Task) -> None:
        name = task.task_name
        if (path := result_path(self._results, model, name)).exists():
            return
        with self._loading:
            task = self._loaded[name] = self._loaded.get(name) or with_data(task)
        exam = exam_of(task)
        earlier = kept(_kept_path(model, name), exam)
        sitting, machine = earlier or (worker.answers(model, exam), hardware(torch.device("cpu")))
        if is_peer(model) and not earlier:
            keep(_kept_path(model, name), exam, sitting, machine)
        figures = _rounded(scores_of(task, exam.levels, sitting.at(exam.levels)) | sitting.seconds)
        orders = planning_scores(sitting, truths_of(task), exam, baselines=model in WITH_BASELINES)
        about = {"paths": {order: _rounded(own) for order, own in orders.items()}, "levels": len(sitting.levels)}
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path, {**figures, **about, "hardware": machine})
        print(f"{name}: {model}, {sum(sitting.seconds.values()):.1f} s", file=sys.stderr)


def main(words: Sequence[str] | None = None) -> int:
    arguments = parse(words)
    results = (arguments.out or HERE) / "results"
    wanted = [
        (model, task) for model in arguments.models for task in arguments.tasks if ENTRANTS[model].differs_on(task)
    ]
    for model, task in wanted if arguments.again or arguments.rescore else ():
        result_path(results, model, task.task_name).unlink(missing_ok=True)
        if arguments.again:
            _kept_path(model, task.task_name).unlink(missing_ok=True)
    run = Run(results, wanted)
    with ThreadPoolExecutor(arguments.jobs) as threads:
        try:
            for job in [threads.submit(run.work) for _ in range(arguments.jobs)]:
                job.result()
        finally:
            run.stopped = True  # as after Ctrl-C
    write_page(results, arguments.suites, arguments.out / PAGE.name if arguments.out else PAGE)
    return int(run.failed)


if __name__ == "__main__":
    sys.exit(main())
