"""Tables and shortcuts for the tests of retraining."""

import contextlib
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from ssol.ops.retraining.feeds import Feed
from ssol.ops.retraining.registry import Registry, load_registered
from ssol.ops.tracking import Store

DAY, WEEK = 24, 168
FIRST, GROWN = 4 * WEEK, 6 * WEEK
SSOL = [sys.executable, "-m", "ssol"]
SOON = "* * * * * */10"


def table(rows, seed=0, freq="h"):
    """The first `rows` of one endless table."""
    noise, day = np.random.default_rng(seed).normal(size=(rows, 2)), np.sin(np.arange(rows) * 2 * np.pi / DAY)
    times = pd.date_range("2024-01-01", periods=rows, freq=freq)
    load, gas = (50 + 10 * day + noise[:, 0]).round(3), (noise[:, 1] - day).round(3)
    return pd.DataFrame({"time": times, "load": load, "CO(GT)": gas})


def changed(rows, change, at=slice(FIRST, None), channel="load"):
    frame = table(rows)
    frame.loc[at, channel] = change(frame.loc[at, channel])
    return frame


def text(rows, **options):
    return table(rows, **options).to_csv(index=False)


def feed_in(folder, name="feed", content=None, **settings):
    """A feed in `folder`, with effort 0 unless told. `content` is its text or frame, or a number of rows."""
    path = Path(folder) / f"{name}.csv"
    if isinstance(content, pd.DataFrame):
        content.to_csv(path, index=False)
    elif content is not None:
        path.write_text(text(content) if isinstance(content, int) else content)
    return Feed.of(name, {"data": path.name, "horizon": 24, "effort": 0, **settings}, folder)


def champion_of(name, folder="."):
    version = Registry(Store(folder), name).find()
    return version and version.number


def runs_of(name, folder="."):
    """Newest first."""
    store = Store(folder)
    return store.client.search_runs([store.experiment(f"retrain-{name}")], order_by=["start_time DESC"])


def eventually(condition, seconds=900):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.5)
    return found


def is_champions_forecast(name):
    expected = load_registered(f"models:/{name}@champion").forecast(f"{name}.csv").to_frame()
    found = pd.read_csv(f"forecasts/{name}.csv", parse_dates=["timestamp"])
    return found.timestamp.equals(expected.timestamp) and np.allclose(found["mean"], expected["mean"], 1e-12, 0)


def alive(processes):
    def is_alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(is_alive, processes))


BROKEN_TABLES = {
    "empty": (lambda: "", "is empty"),
    "header alone": (lambda: "time,load,CO(GT)\n", "no rows|no numbers"),
    "cut within a number": (lambda: text(GROWN)[:-2], "half written"),
    "cut within a line": (lambda: text(GROWN)[:-20], "half written"),
    "cut between lines": (lambda: text(FIRST - 1), "half written"),
    "newest first and cut": (lambda: table(GROWN)[::-1][:300].to_csv(index=False), "half written"),
    "error page": (lambda: "<!DOCTYPE html>\n<html><body><h1>502</h1>\n1,2\n</body></html>\n", "HTML"),
    "other units": (lambda: changed(GROWN, lambda load: load * 1000).to_csv(index=False), "is held.*'load'.*--accept"),
    "renamed column": (lambda: text(GROWN).replace("load", "demand"), "lost 'load' and gained 'demand'"),
    "lost column": (lambda: table(GROWN).drop(columns="load").to_csv(index=False), "lost 'load'"),
    "added column": (lambda: table(GROWN).eval("more = load * 2").to_csv(index=False), "gained 'more'"),
    "other step": (lambda: text(GROWN, freq="2h"), "every 2 hours"),
    "latest rows sparser": (lambda: pd.concat([table(FIRST), table(GROWN)[FIRST::2]]).to_csv(index=False), "step"),
    "latest rows denser": (
        lambda: pd.concat([table(FIRST), table(2 * FIRST + 8, freq="30min")[-8:]]).to_csv(index=False),
        "step",
    ),
}
