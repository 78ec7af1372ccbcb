"""Running the retraining flow once, from a terminal or from Python."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from ssol.config import whole_number
from ssol.errors import SettingError, SsolError
from ssol.ops.retraining.decisions import Report
from ssol.ops.retraining.feeds import Feed
from ssol.ops.runtime import cluster
from ssol.ops.runtime.environment import require
from ssol.ops.runtime.server import prefect_server


@dataclass(frozen=True)
class Running:
    """How a flow is run: how often it is tried again, and on which Dask scheduler."""

    retries: int = 0
    retry_delay: float = 60
    dask: str | None = None

    def check(self) -> None:
        whole_number("--retries", self.retries, 0)
        if not 0 <= self.retry_delay <= 86_400:
            raise SettingError(f"--retry-delay is {self.retry_delay}; give seconds from 0 to 86400.")
        require("prefect", "mlflow")
        if self.dask:
            cluster.check_address(self.dask, _configured_url())


def _configured_url() -> str | None:
    from prefect.settings import get_current_settings

    return get_current_settings().api.url


@contextmanager
def answering_prefect(*, ui: bool = False, port: int | None = None) -> Iterator[str]:
    """`prefect_server`, but a configured server that is down gets one sentence."""
    with prefect_server(ui=ui, port=port) as url:
        from prefect import get_client

        with get_client(sync_client=True, httpx_settings={"timeout": 120}) as client:
            if client.api_healthcheck() is not None:
                raise SsolError("The Prefect server at PREFECT_API_URL does not answer; start it, or unset that.")
        yield url


@contextmanager
def _without_prefect_chatter() -> Iterator[None]:
    """Prefect's log of each task, with a traceback for every fault, still goes to its server."""
    chatter = ("prefect.flow_runs", "prefect.task_run")

    def wanted(record: logging.LogRecord) -> bool:
        return not record.name.startswith(chatter)

    handlers = list(logging.getLogger().handlers)
    for handler in handlers:
        handler.addFilter(wanted)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(wanted)


def run_once(feeds: Sequence[Feed], running: Running, *, replace: bool = False, accept: bool = False) -> list[Report]:
    with answering_prefect():
        from ssol.ops import flows

        chosen = flows.configured(flows.retrain_flow, running.retries, running.retry_delay, running.dask)
        with _without_prefect_chatter():
            return chosen({feed.name: feed.settings() for feed in feeds}, replace, accept)
