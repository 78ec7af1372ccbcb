"""Eight clients against `mlflow models serve`: errors, memory, equal answers for equal seeds, and time.

    python -m benchmarks.serving [--requests 2400] [--clients 8]

It trains a champion on the embedded table in a scratch folder, and serves it on loopback. The exit status is 1 if a
request fails, one seed gets two answers, or the server's memory grows.
"""

import hashlib
import json
import os
import subprocess
import sys
import time
import urllib.request
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

import ssol
from benchmarks.feeds import retrain
from benchmarks.figures import parser_of, publish
from ssol.ops.processes import LOOPBACK, free_port, guarded, wait_until_serving
from ssol.ops.retraining.feeds import Feed
from ssol.ops.retraining.registry import load_registered
from ssol.tables import demo_path

REQUESTS, CLIENTS, ROUNDS, SEEDS, HORIZON = 2400, 8, 8, 5, 24
MOST_GROWTH = 0.01
"""Of the memory after the first two rounds, which fill the caches and the allocator's pools."""


def request_bodies() -> tuple[list[bytes], str]:
    # The time of a forecast does not depend on how long the model was trained.
    retrain(Feed.of("feed", {"data": str(demo_path()), "horizon": HORIZON, "effort": 0.02}))
    model = load_registered("models:/feed@champion")
    history = ssol.read(demo_path())[-model.lookback :]
    rows = json.loads(history.astype({"timestamp": "str"}).to_json(orient="split", index=False))
    bodies = [json.dumps({"dataframe_split": rows, "params": {"seed": seed}}).encode() for seed in range(SEEDS)]
    return bodies, f"{model.lookback} rows of {len(model.channels)} channels in, 100 paths of {HORIZON} steps"


def post(url: str, body: bytes) -> tuple[str | None, float]:
    """A digest of the answer, or None after an error; and the seconds that it took."""
    direct, started = urllib.request.build_opener(urllib.request.ProxyHandler({})), time.perf_counter()
    try:
        with direct.open(urllib.request.Request(url, body, {"Content-Type": "application/json"}), timeout=120) as reply:
            return hashlib.sha256(reply.read()).hexdigest(), time.perf_counter() - started
    except OSError:
        return None, time.perf_counter() - started


def load_server(url: str, server: psutil.Process, bodies: list[bytes], requests: int, clients: int) -> bool:
    answers, waits, memory = defaultdict(list), [], []
    seeds = [number % SEEDS for number in range(max(SEEDS, requests // ROUNDS))]
    cpu = sum(server.cpu_times()[:2])
    with ThreadPoolExecutor(clients) as pool:
        for _ in range(ROUNDS):
            for seed, (answer, wait) in zip(seeds, pool.map(lambda seed: post(url, bodies[seed]), seeds), strict=True):
                answers[seed].append(answer)
                waits.append(wait)
            memory.append(server.memory_info().rss / 2**20)
    cpu = sum(server.cpu_times()[:2]) - cpu
    errors = sum(found.count(None) for found in answers.values())
    distinct = [len(set(found) - {None}) for found in answers.values()]
    differ = len({found[0] for found in answers.values()}) == SEEDS
    growth = memory[-1] / memory[1] - 1
    median, slow = 1000 * np.quantile(waits, [0.5, 0.99])
    rows = [
        ("Requests; clients; errors", f"{len(waits):,}; {clients}; {errors}"),
        (f"Distinct answers for each of {SEEDS} seeds", ", ".join(map(str, distinct))),
        ("Memory after a quarter of the requests, and after the last", f"{memory[1]:.1f} and {memory[-1]:.1f} MiB"),
        ("The server's CPU time", f"{1000 * cpu / len(waits):.0f} ms a request"),
        ("A client's wait: median, 99th percentile", f"{median:,.0f} and {slow:,.0f} ms"),
    ]
    publish("serving", ["", "Measured"], rows, (requests, clients) == (REQUESTS, CLIENTS))
    return not errors and set(distinct) == {1} and differ and growth <= MOST_GROWTH


def main() -> int:
    parser = parser_of(__doc__)
    parser.add_argument("--requests", type=int, default=REQUESTS)
    parser.add_argument("--clients", type=int, default=CLIENTS)
    arguments, port = parser.parse_args(), free_port()
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = ["mlflow", "models", "serve", "-m", "models:/feed@champion", "--env-manager", "local"]
    with TemporaryDirectory() as folder, chdir(folder):
        bodies, shape = request_bodies()
        print(shape)
        with guarded([*command, "--host", LOOPBACK, "--port", port], stdout=subprocess.DEVNULL) as guard:
            if not wait_until_serving(f"http://{LOOPBACK}:{port}/ping", guard):
                sys.exit("The server did not start.")
            [server] = [each for each in psutil.Process(guard.pid).children(recursive=True) if not each.children()]
            url = f"http://{LOOPBACK}:{port}/invocations"
            return 0 if load_server(url, server, bodies, arguments.requests, arguments.clients) else 1


if __name__ == "__main__":
    sys.exit(main())
