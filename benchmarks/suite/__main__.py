"""Run ssol, Chronos-2 and AutoETS on the tasks of a fev benchmark file, and write the table and the picture.

Each result is stored as it finishes, and one that is stored is not run again unless --again says so.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import fev
import torch

from benchmarks.suite.entrants import ENTRANTS
from benchmarks.suite.page import LABELS, PAGE, write_page
from benchmarks.suite.running import answers_of, exam_of, load_tasks, scores_of, with_data
from pipeline.cost import hardware
from ssol.files import write_json

HERE = Path(__file__).parent


def parse(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.suite", description=__doc__, allow_abbrev=False)
    parser.add_argument("--file", type=Path, default=HERE / "tasks.yaml", help="any fev benchmark file")
    parser.add_argument("--tasks", nargs="+", metavar="NAME", help="some of its tasks (default: all)")
    parser.add_argument("--models", nargs="*", choices=ENTRANTS, default=[*LABELS][:-1], help="none only writes")
    parser.add_argument("--out", type=Path, help="a folder for results, page and picture (default: the project's)")
    parser.add_argument("--again", action="store_true", help="run even what has a stored result")
    arguments = parser.parse_args(words)
    if arguments.out is None and arguments.file != HERE / "tasks.yaml":
        parser.error("another --file needs an --out")
    return arguments


def sit(model: str, task: fev.Task, path: Path) -> None:
    exam = exam_of(task)
    answers, seconds = answers_of(model, exam)
    figures = {name: float(f"{one:.5g}") for name, one in (scores_of(task, exam.levels, answers) | seconds).items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    write_json(path, {**figures, "hardware": hardware(torch.device("cpu"))})


def main(words: Sequence[str] | None = None) -> int:
    arguments, failed = parse(words), False
    results, tasks = (arguments.out or HERE) / "results", load_tasks(arguments.file)
    for task in (task for task in tasks if task.task_name in (arguments.tasks or [task.task_name])):
        loaded = None
        for model in arguments.models:
            path = results / model / f"{task.task_name}.json"
            if path.exists() and not arguments.again:
                continue
            print(f"{task.task_name}: {model}", file=sys.stderr)
            path.unlink(missing_ok=True)
            try:
                loaded = loaded or with_data(task)
                sit(model, loaded, path)
            except Exception as error:  # fev and datasets raise many kinds, and none may cost the other tasks
                print(f"suite: {task.task_name} is not run with {model}: {error}", file=sys.stderr)
                failed = True
    write_page(results, [task.task_name for task in tasks], arguments.out / PAGE.name if arguments.out else PAGE)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
