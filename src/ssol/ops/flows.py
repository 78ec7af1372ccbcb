"""The Prefect flows: retraining any number of feeds, and `dvc repro`."""

import logging
import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

from httpx import HTTPError
from prefect import flow, get_client, get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Crashed

from ssol.errors import InputError, SsolError
from ssol.messages import log, quoted
from ssol.ops.processes import guarded
from ssol.ops.retraining.contest import run_contest
from ssol.ops.retraining.feeds import Feed, digest
from ssol.ops.retraining.journal import FLOW_RUN, KILLED, Report
from ssol.ops.retraining.steps import FeedRun, feed_run

GPU = "GPU"
_OPTIONS: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}
_prepare = task(name="snapshot and validate", **_OPTIONS)(FeedRun.prepare)
_challenge = task(name="train and score", **_OPTIONS)(run_contest)
_conclude = task(name="register, decide and forecast", **_OPTIONS)(FeedRun.conclude)


@flow(name="ssol-retrain", persist_result=False)
def retrain_flow(feeds: dict[str, dict[str, Any]], replace: bool = False, accept: bool = False) -> list[Report]:
    """One feed's fault stops no other, and fails the flow at the end. Only training leaves this process."""
    context = FlowRunContext.get()
    assert context is not None
    remote = context.task_runner if hasattr(context.task_runner, "address") else None
    reports: list[Report] = []
    faults = {}

    def attempt(name: str, step: Callable[[], Any]) -> Any:
        try:
            return step()
        except Exception as error:
            faults[name] = error
            _publish(Report.of_failure(name, error))

    def begin(name: str) -> Callable[[], None]:
        feed, tags = Feed.of(name, feeds[name]), {FLOW_RUN: flow_run.id}
        with ExitStack() as stack:
            run, killed = stack.enter_context(feed_run(feed, replace=replace, accept=accept, tags=tags))
            _mark_crashed(killed)
            outcome = _start_contest(run, remote)
            turn = unfinished.enter_context(stack.pop_all())

        def finish() -> None:
            with turn:
                report = _named(_conclude, name)(run, outcome())
            reports.append(report)
            _publish(report)

        return finish

    with ExitStack() as unfinished:
        # In one order everywhere, or two flows could each wait for a feed that the other has locked.
        for batch in [sorted(feeds)] if remote else [[name] for name in sorted(feeds)]:
            begun = {name: attempt(name, partial(begin, name)) for name in batch}
            for name, finish in begun.items():
                if finish is not None:
                    attempt(name, finish)
    if faults:
        raise _as_one(faults, len(feeds))
    return reports


def _named(step: Any, name: str) -> Any:
    return step.with_options(task_run_name=f"{name}: {step.name}")


def _start_contest(run: FeedRun, remote: Any) -> Callable[[], Any]:
    """Returns what to call for the outcome."""
    contest, challenge = _named(_prepare, run.feed.name)(run), _named(_challenge, run.feed.name)
    if contest is None:
        return lambda: None
    if remote is None:
        return partial(challenge, contest)
    with _placement(remote, run.feed.device):
        return challenge.submit(contest).result


def artifact_key(name: str) -> str:
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    return f"retrain-{slug}" if slug == name else f"retrain-{slug}-{digest(name)[:6]}"


def _publish(report: Report) -> None:
    failed = report.decision == "failed"
    get_run_logger().log(logging.ERROR if failed else logging.INFO, "%s", report)
    for warning in report.warnings:
        get_run_logger().warning("%s: %s", report.name, warning)
    if not failed:
        log.info("%s", report)
    try:
        create_markdown_artifact(report.markdown(), key=artifact_key(report.name), description=report.decision)
    except HTTPError as error:  # the decision stands, and MLflow has it
        log.warning("Prefect did not take the page on %s: %s", report.name, error)


def _mark_crashed(flow_runs: Sequence[str]) -> None:
    """A flow whose process was killed would show as running for ever."""
    for run_id in map(UUID, set(flow_runs) - {flow_run.id}):
        with get_client(sync_client=True) as client, suppress(ObjectNotFound):
            state = client.read_flow_run(run_id).state
            if state is not None and state.is_running():
                client.set_flow_run_state(run_id, Crashed(message=KILLED), force=True)


def _as_one(faults: dict[str, Exception], feeds: int) -> Exception:
    if feeds == 1:
        return next(iter(faults.values()))
    kind = InputError if all(isinstance(fault, InputError) for fault in faults.values()) else SsolError
    causes = "".join(f"\n  {name}: {Report.of_failure(name, fault).reasons[0]}" for name, fault in faults.items())
    return kind(f"{len(faults)} of {feeds} feeds failed.{causes}")


@flow(name="ssol-repro", persist_result=False)
def repro_flow(targets: list[str]) -> None:
    """`dvc repro` in the current folder. Its stages' own flows report to the same server."""
    # PREFECT__ names belong to this flow run, and the stages' flows must not take them for their own.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT__")}
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), environment.get("PATH", os.defpath)])
    with guarded([sys.executable, "-m", "dvc", "--wait-for-lock", "repro", "--", *targets], env=environment) as dvc:
        if status := dvc.wait():
            raise SsolError(f"`dvc repro` ended with status {status}; its output above has the cause.")


def configured(chosen: Any, retries: int, retry_delay: float, dask: str | None = None) -> Any:
    if dask:
        from prefect_dask import DaskTaskRunner

        chosen = chosen.with_options(task_runner=DaskTaskRunner(address=dask))
    return chosen.with_options(retries=retries, retry_delay_seconds=retry_delay)


def _placement(runner: Any, device: str) -> AbstractContextManager[Any]:
    """A task submitted in this block takes one GPU, if the workers offer any or `device` insists."""
    import dask

    try:
        workers = runner.client.scheduler_info(n_workers=-1)["workers"].values()
    except (OSError, ValueError) as error:
        raise SsolError(
            f"Cannot reach the Dask scheduler at {quoted(runner.address)} ({quoted(error)}); start it, or check --dask."
        ) from None
    offered = any(worker.get("resources", {}).get(GPU) for worker in workers)
    wanted = device.startswith("cuda") or (offered and device == "auto")
    if not workers or (wanted and not offered):
        log.warning("Waiting for a Dask worker%s.", f" with the resource {GPU}" * wanted)
    return dask.annotate(resources={GPU: 1}) if wanted else nullcontext()
