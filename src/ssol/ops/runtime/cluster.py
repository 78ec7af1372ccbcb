"""Sending contests to a Dask cluster through Prefect's task runner."""

import ipaddress
import logging
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from urllib.parse import urlsplit

from ssol.errors import SettingError, SsolError
from ssol.messages import quoted
from ssol.ops.runtime.environment import require

GPU = "GPU"


def is_loopback(address: str) -> bool:
    try:
        host = urlsplit(address if "://" in address else f"tcp://{address}").hostname
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def check_address(address: str, prefect_url: str | None) -> None:
    """Workers report their tasks to Prefect themselves, and the server that ssol starts listens on loopback only."""
    require("prefect", "prefect_dask", extra="dask")
    if not is_loopback(address) and not prefect_url:
        raise SettingError(
            f"The workers of {quoted(address)} could not reach a Prefect server on this machine's loopback; "
            "set PREFECT_API_URL to one that they can."
        )


def task_runner(address: str) -> Any:
    from prefect_dask import DaskTaskRunner

    return DaskTaskRunner(address=address)


def placement(runner: Any, device: str) -> AbstractContextManager[Any]:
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
        logging.getLogger("ssol").warning("Waiting for a Dask worker%s.", f" with the resource {GPU}" * wanted)
    return dask.annotate(resources={GPU: 1}) if wanted else nullcontext()
