"""Running the flows: once, or on a cron schedule until the command is stopped.

A schedule's runner lives in a guarded child, `python -m ssol.ops.running PLAN`. However the command ends, the runner,
the run in progress and the server end with it.
"""

import asyncio
import ipaddress
import json
import logging
import os
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from ssol.config import whole_number
from ssol.errors import DataError, SettingError, SsolError
from ssol.messages import log, printable, quoted
from ssol.ops.processes import LOOPBACK, guarded
from ssol.ops.retraining.feeds import Feed, digest
from ssol.ops.retraining.journal import Report
from ssol.ops.runtime import configured_url, prefect_server, require

USUAL_PORT = 4200
_RESTART_SECONDS = 30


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
            require("prefect_dask", extra="dask")
            check_address(self.dask, configured_url())


def _is_loopback(address: str) -> bool:
    try:
        host = urlsplit(address if "://" in address else f"tcp://{address}").hostname
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def check_address(address: str, prefect_url: str | None) -> None:
    """Workers report their tasks to Prefect themselves, and the server that ssol starts listens on loopback only."""
    if not _is_loopback(address) and not prefect_url:
        raise SettingError(
            f"The workers of {quoted(address)} could not reach a Prefect server on this machine's loopback; "
            "set PREFECT_API_URL to one that they can."
        )


@contextmanager
def _without_prefect_chatter() -> Iterator[None]:
    """Prefect's log of each task, with a traceback for every fault, still goes to its server."""
    chatter = ("prefect.flow_runs", "prefect.task_run")

    def wanted(record: logging.LogRecord) -> bool:
        return not record.name.startswith(chatter)

    with ExitStack() as stack:
        for handler in logging.getLogger().handlers:
            handler.addFilter(wanted)
            stack.callback(handler.removeFilter, wanted)
        yield


def run_once(feeds: Sequence[Feed], running: Running, *, replace: bool = False, accept: bool = False) -> list[Report]:
    with prefect_server():
        from ssol.ops import flows

        chosen = flows.configured(flows.retrain_flow, running.retries, running.retry_delay, running.dask)
        with _without_prefect_chatter():
            return chosen({feed.name: feed.settings() for feed in feeds}, replace, accept)


@dataclass(frozen=True)
class Deployment:
    name: str
    flow: str
    parameters: dict[str, Any]
    cron: str
    timezone: str

    @classmethod
    def of(cls, title: str, flow: str, parameters: dict[str, Any], cron: str | None, zone: str | None) -> "Deployment":
        from prefect.schedules import Cron

        if cron is None:
            raise SettingError(f'There is no schedule for {title}; give one such as --cron "0 3 * * *".')
        try:
            Cron(cron)
        except ValueError:
            raise SettingError(
                f'Cannot read {quoted(cron)} as a schedule; give minute, hour, day, month and weekday: "0 3 * * *".'
            ) from None
        # Other folders and machines may serve a feed of the same name from the same server.
        name = f"{title}-{digest([socket.gethostname(), str(Path.cwd()), sorted(parameters.get('feeds', ()))])[:6]}"
        return cls(name, flow, parameters, cron, _checked_zone(zone))

    def next_run(self) -> datetime:
        from prefect.server.schemas.schedules import CronSchedule

        try:
            return asyncio.run(CronSchedule(cron=self.cron, timezone=self.timezone).get_dates(1))[0]
        except (ValueError, IndexError):
            raise SettingError(f"The schedule {quoted(self.cron)} never comes round; give another.") from None


def _checked_zone(zone: str | None) -> str:
    from tzlocal import get_localzone_name

    if zone is None:
        with suppress(LookupError, ValueError, OSError):
            zone = get_localzone_name()
    try:
        return ZoneInfo(zone or "UTC").key
    except (LookupError, ValueError, OSError):
        raise SettingError(f"There is no time zone {quoted(zone)}; give --cron-timezone Europe/Berlin, say.") from None


def feed_deployments(feeds: Sequence[Feed]) -> list[Deployment]:
    """Feeds with the same schedule share a deployment, and so can fan out together."""
    groups: dict[tuple[str | None, str | None], dict[str, Any]] = {}
    for feed in feeds:
        # A slip in a path should show now, and not at three in the morning.
        if absent := [path for path in feed.inputs if not Path(path).is_file()]:
            raise DataError(f"There is no file {printable(absent[0])}; give the path of a table.")
        feed.check_out()
        zone = feed.cron_timezone or feed.reading.get("timezone")
        groups.setdefault((feed.cron, zone), {})[feed.name] = feed.settings()
    return [
        Deployment.of(min(group) + "-and-others" * (len(group) > 1), "retrain_flow", {"feeds": group}, *when)
        for when, group in groups.items()
    ]


def repro_deployment(targets: Sequence[str], cron: str | None, zone: str | None) -> Deployment:
    require("dvc")
    if not Path("dvc.yaml").is_file():
        raise SettingError("There is no dvc.yaml in this folder; go to the pipeline's.")
    return Deployment.of("repro", "repro_flow", {"targets": list(targets)}, cron, zone)


def _port(wanted: int | None) -> int | None:
    """The one asked for, or else Prefect's usual one if that is free."""
    try:
        socket.create_server((LOOPBACK, USUAL_PORT if wanted is None else wanted)).close()
    except (OSError, OverflowError):
        if wanted is None:
            return None
        raise SettingError(f"Cannot listen on port {wanted}; choose another --port.") from None
    return USUAL_PORT if wanted is None else wanted


def serve(deployments: Sequence[Deployment], running: Running, port: int | None = None) -> None:
    """Runs until Ctrl-C or SIGTERM. Once the schedules have been served, a runner or server that dies is restarted."""
    os.environ.setdefault("PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT", "false")
    for each in deployments:
        when = f"{each.next_run():%Y-%m-%d %H:%M:%S} {each.timezone}"
        log.info("%s runs at %s, next on %s.", each.name, quoted(each.cron), when)
    with TemporaryDirectory(prefix="ssol-") as folder:
        plan = Path(folder) / "plan.json"
        plan.write_text(json.dumps({"running": asdict(running), "deployments": list(map(asdict, deployments))}))
        while True:
            try:
                with prefect_server(ui=True, port=_port(port)) as url:
                    log.info("Prefect's pages are at %s; Ctrl-C stops.", url.removesuffix("/api"))
                    with guarded([sys.executable, "-P", "-m", __name__, plan]) as runner:
                        status = runner.wait()
                raise SsolError(f"Prefect's runner ended with status {status}; its output above has the cause.")
            except SsolError as error:
                if not _served_mark(plan).exists():
                    raise
                log.warning("%s Starting again in %d seconds.", error, _RESTART_SECONDS)
                time.sleep(_RESTART_SECONDS)


def _served_mark(plan: Path) -> Path:
    return plan.with_suffix(".served")


async def _run(plan: Path) -> None:
    from prefect import get_client
    from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
    from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
    from prefect.runner import Runner
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    from ssol.ops import flows

    content = json.loads(plan.read_text())
    runner = Runner(name="ssol", limit=None, prefetch_seconds=0)  # or a run would start before its time
    for each in (Deployment(**entry) for entry in content["deployments"]):
        deployment_id = await runner.aadd_flow(
            flows.configured(getattr(flows, each.flow), **content["running"]),
            name=each.name,
            schedule=Cron(each.cron, timezone=each.timezone),
            parameters=each.parameters,
            concurrency_limit=ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW),
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        # A server that stops during a run forgets the lease on the one slot, but not that the slot is taken.
        async with get_client() as client:
            if limit := (await client.read_deployment(deployment_id)).global_concurrency_limit:
                await client.update_global_concurrency_limit(limit.name, GlobalConcurrencyLimitUpdate(active_slots=0))
    _served_mark(plan).touch()
    await runner.start()


if __name__ == "__main__":
    asyncio.run(_run(Path(sys.argv[1])))
