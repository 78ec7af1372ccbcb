"""Marks MLflow runs as failed when the process that began them is killed, which that process cannot do itself.

The watchdog is a small process that reads the runs' ids from a pipe, and acts when the pipe closes.
"""

import contextlib
import json
import subprocess
import sys
from typing import Any

DECISION, REASONS = "decision", "reasons"
KILLED = "The run was killed before it ended."


def mark_killed(client: Any, run_id: str) -> None:
    if client.get_run(run_id).info.status == "RUNNING":
        client.set_tag(run_id, DECISION, "failed")
        client.set_tag(run_id, REASONS, KILLED)
        client.set_terminated(run_id, "FAILED")


class Watchdog:
    def __enter__(self) -> "Watchdog":
        command = [sys.executable, "-I", __file__]
        # In a session of its own, it survives a kill of the whole process group.
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)
        return self

    def watch(self, run_id: str, store_uri: str | None) -> None:
        """With no `store_uri`, the run has ended and is no longer watched."""
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps([run_id, store_uri]).encode() + b"\n")

    def __exit__(self, *_: object) -> None:
        self._process.communicate()


def _main() -> None:
    stores = dict(map(json.loads, sys.stdin))
    for run_id, uri in stores.items():
        if uri is not None:
            from mlflow import MlflowClient

            with contextlib.suppress(Exception):  # the feed's next run tries again
                mark_killed(MlflowClient(uri, uri), run_id)


if __name__ == "__main__":
    _main()
