"""The time of a forecast against that of its noise, and how time and memory grow.

    python -m benchmarks.speed [forecast] [growth] [threads] [fill]

Speed does not depend on the weights, so the models are hardly trained. All but `threads` take CPU time on one thread.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import torch

import ssol
from benchmarks.figures import publish, run_parts
from benchmarks.items import sold
from benchmarks.memory import peak_mib
from benchmarks.processes import RELEASE, afresh, as_released
from ssol.model.fitting import Fitting


def waves(rows: int, channels: int) -> pd.DataFrame:
    values = np.random.default_rng(0).normal(np.sin(np.arange(rows) * np.pi / 12)[:, None], 0.3, (rows, channels))
    return pd.DataFrame(values, pd.date_range("2020-01-01", periods=rows, freq="h")).add_prefix("sensor ")


def milliseconds(
    *calls: Callable[[], object], rounds: int, run: int = 5, clock: Callable[[], float] = time.process_time
) -> list[float]:
    """The median of each call. They take turns, `run` at a time, so that all meet the same machine."""
    taken: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, times in zip(calls, taken, strict=True):
            for _ in range(run):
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


def beside_the_noise() -> list[float]:
    torch.set_num_threads(1)
    return milliseconds(lambda: torch.randn(100, 192, 7), forecasting(), forecasting(lookback=None), rounds=20)


def forecast() -> None:
    """This ssol and the last release take five turns each, since a shared machine's speed comes and goes."""
    turns = np.array([[run(beside_the_noise) for run in (afresh, as_released)] for _ in range(5)])
    taken, ratios = np.median(turns[:, 0], 0), np.median(turns / turns[..., :1], 0)
    names = "`torch.randn` of that shape", "Lookback 96", "Lookback left to the model"
    rows = [
        (name, f"{one:.1f}", *(f"{ratio:.0f}" for ratio in its))
        for name, one, its in zip(names, taken, ratios.T, strict=True)
    ]
    what = "100 paths of 7 channels and 192 steps, as for ETTh1, over drawing their noise"
    headline = {what: f"{rows[1][2]} ({rows[1][3]} with {RELEASE})"}
    publish("forecast", ["", "ms", "Times the noise", f"The same with {RELEASE}"], rows, headline=headline)


def growth() -> None:
    rows = []
    for name, size in (("samples", 100), ("channels", 7), ("items", 10)):
        small, large = milliseconds(forecasting(**{name: size}), forecasting(**{name: 10 * size}), rounds=3)
        rows.append((f"{size} {name}", f"{10 * size:,}", f"{small:,.0f} to {large:,.0f}", f"{large / small:.1f}"))
    publish("growth", ["From", "To", "ms", "Times the time"], rows)


def many_days() -> tuple[Callable[[], object], Callable[[], object]]:
    """From a long table, and from what the reader has made of it."""
    days = np.tile(pd.date_range("2021-01-01", periods=1095), 3000)
    table = pd.DataFrame({"item": np.arange(3000).repeat(1095).astype(str), "day": days})
    table = ssol.read(table.assign(sold=sold(3000, 1095, 7, 1).ravel()), id="item")
    model = ssol.fit(table, 28, effort=0.1, quiet=True)
    panel = model.schema.read(table)
    return lambda: model.forecast(table, quiet=True).to_frame(), lambda: model.forecast(panel, quiet=True).to_frame()


def on_threads(count: int, call: Callable[[], object]) -> object:
    torch.set_num_threads(count)
    return call()


def threads() -> None:
    rows, (from_table, from_panel) = [], many_days()
    for name, call, rounds in (
        ("7 channels", forecasting(7), 20),
        ("137 channels", forecasting(137), 20),
        ("3,000 daily items", from_table, 5),
        ("3,000 daily items, without reading the table", from_panel, 5),
    ):
        calls = (partial(on_threads, count, call) for count in (1, 2))
        one, two = milliseconds(*calls, rounds=rounds, run=2, clock=time.perf_counter)
        rows.append((name, f"{one:,.0f}", f"{one / two:.2f}"))
    torch.set_num_threads(1)
    headline = {"Two threads over one, on 137 channels and on 3,000 items": f"{rows[1][2]} and {rows[2][2]}"}
    header = ["Forecast of", "One thread, ms", "Two threads are faster by a factor of"]
    publish("threads", header, rows, headline=headline)


def measure_fill(rows: int, samples: int) -> tuple[float, float]:
    torch.set_num_threads(1)
    table = waves(rows, 20)
    table = table.mask(np.random.default_rng(1).random(table.shape) < 0.2)
    model, started = Fitting(table[:3000], task="impute", device="cpu", quiet=True).model, time.process_time()
    result = model.impute(table, samples=samples)
    assert result.filled().notna().all(axis=None) and len(result.filled_cells()) == table.isna().sum(axis=None)
    return time.process_time() - started, peak_mib()


def fill() -> None:
    found = []
    for rows, samples in ((10_000, 100), (100_000, 100), (10_000, 500)):
        seconds, peak = afresh(measure_fill, rows, samples)
        found.append((f"{rows:,}", samples, f"{seconds:.1f}", f"{peak:,.0f}"))
    publish("fill", ["Rows", "Paths", "Seconds", "Peak MiB"], found)


if __name__ == "__main__":
    torch.set_num_threads(1)
    run_parts(__doc__, forecast, growth, threads, fill)
