"""Preloaded by the tests' Dask workers. It hides the driver's folder, notes each fit, and can kill a worker in one."""

import os
import signal
import sys
from pathlib import Path

from distributed import get_worker

from ssol.model.fitting import fit
from ssol.ops.retraining import contest

HIDDEN, NOTES = os.environ["DRIVERS_FOLDER"], Path(os.environ["WORKERS_NOTES"])


def refuse_hidden(event, arguments):
    if event in ("open", "sqlite3.connect", "os.mkdir", "os.scandir", "os.listdir") and HIDDEN in str(arguments[0]):
        raise PermissionError(f"A worker has no {arguments[0]}.")


def noted_fit(*arguments, **keywords):
    with (NOTES / "fits").open("a") as fits:
        print(os.getpid(), get_worker().state.available_resources["GPU"], file=fits)
    try:
        (NOTES / "kill one").unlink()
    except FileNotFoundError:
        return fit(*arguments, **keywords)
    os.kill(os.getpid(), signal.SIGKILL)


sys.addaudithook(refuse_hidden)
contest.fit = noted_fit
