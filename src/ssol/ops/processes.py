"""Child processes that cannot outlive their parent, however it ends.

A child runs under a small guard, this file, which holds a pipe from the parent. When the pipe closes, because the
parent closed it or was killed, the guard ends the child and all that the child started.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator, Sequence
from http.client import HTTPException
from typing import Any

LOOPBACK = "127.0.0.1"
_GRACE_SECONDS = 30


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def guarded(command: Sequence[Any], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Run `command` for the length of the block at most. `options` are those of `subprocess.Popen`."""
    guard = [sys.executable, "-I", __file__, *map(str, command)]
    # In a session of its own, a server is spared Ctrl-C and can still record how the interrupted run ended.
    process = subprocess.Popen(guard, stdin=subprocess.PIPE, start_new_session=True, **options)
    assert process.stdin is not None
    try:
        yield process
    finally:
        process.stdin.close()
        process.wait()


@contextlib.contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    """Let SIGTERM unwind the stack as Ctrl-C does."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def wait_until_serving(url: str, process: subprocess.Popen[bytes], seconds: float = 600) -> bool:
    """Whether `url`, on this machine, answered before `process` ended or the time ran out."""
    direct, deadline = urllib.request.build_opener(urllib.request.ProxyHandler({})), time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError, HTTPException), direct.open(url, timeout=10):
            return True
        time.sleep(0.2)
    return False


def _guard(command: list[str]) -> int:
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)

    def send(number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, number)

    def end_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        send(signal.SIGTERM)
        time.sleep(_GRACE_SECONDS)
        send(signal.SIGKILL)

    signal.signal(signal.SIGTERM, lambda number, _: send(number))
    threading.Thread(target=end_with_parent, daemon=True).start()
    status = child.wait()
    send(signal.SIGKILL)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(_guard(sys.argv[1:]))
