"""What `ssol forecast --model` costs on top of importing torch and pandas: python -m benchmarks.startup"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import ssol
from benchmarks.figures import publish
from ssol.tables import demo_path

REPEATS = 5


def processor_seconds(*arguments: str, **variables: str) -> float:
    before, started = os.times(), time.perf_counter()
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"} | variables
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=one_thread)
    if sys.platform == "win32":  # it keeps no account of children; on one thread, the clock is close
        return time.perf_counter() - started
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        # The network's size, and so its speed, does not depend on the effort.
        ssol.fit(demo_path(), horizon=192, effort=0.005, quiet=True).save(f"{folder}/model")
        commands = {
            "import torch, pandas": ["-c", "import torch, pandas"],
            "ssol forecast --model": ["-m", "ssol", "forecast", str(demo_path()), "--model", f"{folder}/model"],
            "ssol forecast --help": ["-m", "ssol", "forecast", "--help"],
        }
        rounds = [[processor_seconds(*command) for command in commands.values()] for _ in range(REPEATS)]
        first = processor_seconds(*commands["ssol forecast --model"], NUMBA_CACHE_DIR=f"{folder}/empty")
    taken = zip(commands, zip(*rounds, strict=True), strict=True)
    rows = [(f"`{name}`", f"{statistics.median(seconds):.2f}") for name, seconds in taken]
    rows.insert(2, ("The same for the first time, with compiling", f"{first:.0f}"))
    publish("startup", ["Command", "Seconds"], rows)


if __name__ == "__main__":
    main()
