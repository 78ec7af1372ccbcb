"""The time of a forecast against that of its noise, and how time and memory grow.

    python benchmarks/speed.py [forecast] [growth] [threads] [fill]

Speed does not depend on the weights, so the models are not trained. All but `threads` take CPU time on one thread.
"""

import argparse
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import torch
from memory import peak_mib

from ssol.model.fitting import Fitting


def waves(rows: int, channels: int) -> pd.DataFrame:
    values = np.random.default_rng(0).normal(np.sin(np.arange(rows) * np.pi / 12)[:, None], 0.3, (rows, channels))
    return pd.DataFrame(values, pd.date_range("2020-01-01", periods=rows, freq="h")).add_prefix("sensor ")


def milliseconds(
    *calls: Callable[[], object], rounds: int, clock: Callable[[], float] = time.process_time
) -> list[float]:
    """The median of each call. They take turns, five at a time, so that all meet the same machine."""
    taken: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, times in zip(calls, taken, strict=True):
            for _ in range(5):
                started = clock()
                call()
                times.append(clock() - started)
    return [1000 * float(np.median(times)) for times in taken]


def forecasting(
    channels: int = 7, samples: int = 100, items: int = 0, lookback: int | None = 96
) -> Callable[[], object]:
    table, ids = waves(3000, channels), {}
    if items:
        table, ids = table.rename_axis("time").reset_index().assign(item="0"), {"id": "item"}
    model = Fitting(table, horizon=192, lookback=lookback, device="cpu", quiet=True, **ids).model
    model.network.conditioner.share.fill_(0.5)  # Untrained, the table's own network has no share and is skipped.
    history = table[-model.lookback :]
    if items:
        history = pd.concat([history.assign(item=str(number)) for number in range(items)], ignore_index=True)
    return lambda: [one.paths for _, one in model.forecast(history, samples=samples).each()]


def forecast() -> None:
    calls = lambda: torch.randn(100, 192, 7), forecasting(), forecasting(lookback=None)
    noise, *ours = milliseconds(*calls, rounds=40)
    print(f"100 paths, 192 steps, 7 channels: torch.randn takes {noise:.2f} ms")
    for lookback, taken in zip(("96", "left to the model"), ours, strict=True):
        print(f"  model.forecast(frame), lookback {lookback}: {taken:.2f} ms, {taken / noise:.1f} times that")


def growth() -> None:
    for name, size in (("samples", 100), ("channels", 7), ("items", 10)):
        small, large = milliseconds(forecasting(**{name: size}), forecasting(**{name: 10 * size}), rounds=3)
        print(f"{size} to {10 * size} {name}: {small:.1f} to {large:.1f} ms, {large / small:.1f} times")


def threads() -> None:
    for channels in (7, 137):
        call = forecasting(channels)
        for count in (1, 2):
            torch.set_num_threads(count)
            (taken,) = milliseconds(call, rounds=6, clock=time.perf_counter)
            print(f"{channels} channels, {count} threads: {taken:.1f} ms on the clock")
    torch.set_num_threads(1)


def measure_fill(rows: int, samples: int) -> tuple[float, float]:
    torch.set_num_threads(1)
    table = waves(rows, 20)
    table = table.mask(np.random.default_rng(1).random(table.shape) < 0.2)
    model, started = Fitting(table[:3000], task="impute", device="cpu", quiet=True).model, time.process_time()
    result = model.impute(table, samples=samples)
    assert result.filled().notna().all(axis=None) and len(result.filled_cells()) == table.isna().sum(axis=None)
    return time.process_time() - started, peak_mib()


def fill() -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        for rows, samples in ((10_000, 100), (100_000, 100), (10_000, 500)):
            seconds, peak = fresh.submit(measure_fill, rows, samples).result()
            print(f"Filling {rows:,} × 20, a fifth empty, {samples} paths: {seconds:.1f} s, {peak:.0f} MiB", flush=True)


if __name__ == "__main__":
    parts = {"forecast": forecast, "growth": growth, "threads": threads, "fill": fill}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    torch.set_num_threads(1)
    for part in parser.parse_args().parts:
        parts[part]() if part in parts else parser.error(f"choose from {', '.join(parts)}")
