"""What `ssol forecast --model` costs on top of importing torch and pandas: python benchmarks/startup.py"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile

import ssol
from ssol.tables import demo_path

REPEATS = 5


def processor_seconds(*arguments: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=one_thread)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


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
    print(f"Processor seconds on one thread, the median of {REPEATS}; 8,760 rows, 8 channels, 192 steps, 100 paths")
    for name, seconds in zip(commands, zip(*rounds, strict=True), strict=True):
        print(f"{name:<24}{statistics.median(seconds):.2f}")


if __name__ == "__main__":
    main()
