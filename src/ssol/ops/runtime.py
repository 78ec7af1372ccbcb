"""What must be so before DVC, Prefect or MLflow is used: they are installed, send nothing home, and reach loopback.

Flows report to the Prefect server that is configured, or else to one of our own on loopback.
"""

import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from urllib.request import getproxies_environment

from filelock import FileLock

from ssol.errors import SettingError, SsolError
from ssol.ops.processes import LOOPBACK, free_port, guarded, sigterm_as_interrupt, wait_until_serving

TELEMETRY_OFF = {
    "DVC_NO_ANALYTICS": "1",
    "DO_NOT_TRACK": "true",  # MLflow ignores "1"
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")


def switch_telemetry_off() -> None:
    """For this process and its children. A variable that the user has set keeps its value."""
    for name, value in TELEMETRY_OFF.items():
        os.environ.setdefault(name, value)


def keep_loopback_direct() -> None:
    """A proxy would take 127.0.0.1 for itself. For this process and its children, beside the user's own exceptions."""
    proxies = getproxies_environment()
    direct = [host.strip() for host in proxies.pop("no", "").split(",") if host.strip()]
    if proxies and direct != ["*"]:
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(dict.fromkeys([*direct, *_LOOPBACK_NAMES]))


def require(*modules: str, extra: str = "pipeline") -> None:
    """Call before importing these modules, which the named extra installs."""
    switch_telemetry_off()
    keep_loopback_direct()
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise SettingError(f"This needs {' and '.join(missing)}; install it with: pip install 'ssol[{extra}]'.")


def configured_url() -> str | None:
    from prefect.settings import get_current_settings

    return os.environ.get("PREFECT_API_URL") or get_current_settings().api.url


@contextmanager
def prefect_server(*, ui: bool = False, port: int | None = None) -> Iterator[str]:
    """Yield the API's address, which flows in this process and in its children then use.

    Prefect's own temporary server would do for one flow, but it fires no schedule and gives up after 20 seconds.
    """
    require("prefect")
    from prefect import get_client
    from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

    with ExitStack() as stack:
        stack.enter_context(sigterm_as_interrupt())
        if not (url := configured_url()):
            url = os.environ["PREFECT_API_URL"] = _start(stack, get_current_settings().home, ui, port or free_port())
            stack.callback(os.environ.pop, "PREFECT_API_URL", None)
            stack.callback(_send_what_is_queued)
        stack.enter_context(temporary_settings({PREFECT_API_URL: url}))
        with get_client(sync_client=True, httpx_settings={"timeout": 120}) as client:
            if client.api_healthcheck() is not None:
                raise SsolError("The Prefect server at PREFECT_API_URL does not answer; start it, or unset that.")
        yield url


def _start(stack: ExitStack, home: Path, ui: bool, port: int) -> str:
    url = f"http://{LOOPBACK}:{port}/api"
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", LOOPBACK, "--port", port]
    command += ["--analytics-off", "--ui" if ui else "--no-ui"]
    log = stack.enter_context(TemporaryFile())  # noqa: SIM115
    home.mkdir(parents=True, exist_ok=True)
    # Two servers that create or migrate one database at once would break it.
    with FileLock(home / "start.lock"):
        environment = os.environ | {"PREFECT_API_URL": url}
        process = stack.enter_context(guarded(command, stdout=log, stderr=subprocess.STDOUT, env=environment))
        if wait_until_serving(f"{url}/health", process):
            return url
    log.seek(0)
    cause = " ".join(log.read().decode(errors="replace").split())[-300:]
    raise SsolError(f"The Prefect server did not start ({cause}); start one yourself and set PREFECT_API_URL.")


def _send_what_is_queued() -> None:
    """Logs and task states go in the background, and would otherwise meet a stopped server at exit."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    logging.getLogger("EventsWorker").setLevel(logging.ERROR)  # it warns of every wait
    APILogWorker.drain_all(timeout=60)
    EventsWorker.drain_all(timeout=60)
