"""Training as a Prefect flow, with a task for each step. Prefect caches nothing: DVC decides what is stale."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pipeline.stage import param
from ssol.ops.runtime import prefect_server

Step = Callable[[], object]


@contextmanager
def training_stage(data: str, run: str, *revisions: str) -> Iterator[Path]:
    """Have a Prefect server, and yield the checkpoint folder, which outlives a failure but not a new revision."""
    folder = Path("models/checkpoints", param("budget"), data, run)
    with prefect_server():
        yield folder / "-".join(f"{name}-{param(f'revisions.{name}')}" for name in revisions)
    shutil.rmtree(folder, ignore_errors=True)


def run_flow(name: str, steps: Mapping[str, Step]) -> None:
    from prefect import flow, task
    from prefect.cache_policies import NO_CACHE

    @task(task_run_name="{label}", cache_policy=NO_CACHE, persist_result=False)
    def step(label: str) -> None:
        steps[label]()

    @flow(name="train", flow_run_name=name)
    def train() -> None:
        for label in steps:
            step.with_options(name=label)(label)

    train()
