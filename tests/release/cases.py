"""What is asked of each stored model. `record.py` stored the release's answers, and the tests ask again."""

from pathlib import Path

import numpy as np
import pandas as pd

import ssol

STORED = Path(__file__).parent / "fixtures" / "0.1.0"
TABLE, LONG, SHOPS, FUTURE = (STORED / f"{name}.csv" for name in ("table", "long", "shops", "shops-future"))
SMALL = {
    "location": {"width": 8, "steps": 150},
    "spread": {"width": 8, "steps": 100},
    "denoiser": {"width": 8, "rank": 2, "steps": 150},
    "operator": {"steps": 40, "pairs": 200},
}
UNFINISHED = {"horizon": 6, "lookback": 24, "settings": SMALL, "seed": 3, "device": "cpu", "quiet": True}


def stored(name):
    return ssol.load(STORED / name, device="cpu")


def paths_of(result):
    """[item, sample, time, channel]"""
    return np.stack([one.paths for _, one in result.each()])


def served():
    from mlflow import pyfunc

    model = pyfunc.load_model(str(STORED / "mlflow"), suppress_warnings=True)
    answer = model.predict(pd.read_csv(TABLE), params={"samples": 20, "seed": 5})
    return answer[["mean", "0.05", "0.5", "0.95"]].to_numpy().reshape(-1, 2, 4).swapaxes(1, 2)


def resumed(checkpoints):
    return ssol.fit(TABLE, **UNFINISHED, checkpoints=checkpoints)


# The last axis of each answer is the channel. An odd number of samples splits an antithetic pair.
ANSWERS = {
    "table": lambda: paths_of(stored("table").forecast(TABLE, samples=21, seed=1)),
    "under a lookback": lambda: paths_of(stored("long").forecast(pd.read_csv(LONG)[:520], samples=8)),
    "bounded": lambda: paths_of(stored("table").forecast(TABLE, samples=8, bounds={"load": (8, 12)})),
    # So many that the noise is drawn in several pieces.
    "many samples": lambda: paths_of(stored("table").forecast(TABLE, samples=50_000))[:, ::997],
    "shops": lambda: paths_of(stored("shops").forecast(SHOPS, future=FUTURE, samples=10, seed=2)),
    "impute": lambda: paths_of(stored("impute").impute(pd.read_csv(TABLE)[:100], samples=7, seed=3)),
    "impute under a window": lambda: paths_of(stored("impute").impute(pd.read_csv(TABLE)[36:48], samples=4)),
    "paper": lambda: paths_of(stored("paper").forecast(TABLE, samples=9, seed=4)),
    "paper impute": lambda: paths_of(stored("paper-impute").impute(pd.read_csv(TABLE)[:60], samples=3, seed=4)),
    "mlflow": served,
}
# Each model was fitted on its table's first rows alone.
BACKTESTS = {
    "table": lambda: stored("table").backtest(TABLE, origins=40, samples=20, seed=1, quiet=True),
    "shops": lambda: stored("shops").backtest(SHOPS, origins=24, samples=20, seed=1, quiet=True),
}
