"""Calling a function for many jobs: on the workers of a Dask scheduler, or else in this process."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from itertools import starmap
from typing import Any

from ssol.errors import SsolError
from ssol.messages import log, quoted
from ssol.ops.runtime import require

Each = Callable[[Callable[..., Any], Iterable[tuple[Any, ...]]], Iterator[Any]]


@contextmanager
def workers(address: str | None) -> Iterator[Each]:
    """Yield a `starmap`. It runs only a few jobs ahead of its reader, so that results never pile up."""
    if address is None:
        yield starmap
        return
    require("distributed", extra="dask")
    from distributed import Client, KilledWorker
    from distributed.comm import get_address_host_port

    def each(work: Callable[..., Any], jobs: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        running = deque[Any]()
        try:
            for job in jobs:
                running.append(client.submit(work, *job, pure=False))
                if len(running) > 2 * sum(client.nthreads().values()):
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        except (KilledWorker, CancelledError, OSError) as error:
            raise SsolError(f"Dask could not finish the work ({quoted(error, 300)}); see the workers' logs.") from None

    try:
        get_address_host_port(address)  # A client that is given no such address hangs at exit.
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SsolError(
            f"Cannot reach the Dask scheduler at {quoted(address)} ({quoted(error)}); start it, or check --dask."
        ) from None
    with client:
        if not client.nthreads():
            log.warning("Waiting for a Dask worker.")
        yield each
