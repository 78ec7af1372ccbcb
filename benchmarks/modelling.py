"""What known columns and a warm start gain, on rows that no fit saw.

    python -m benchmarks.modelling [known] [warm]

Both use the embedded weather. Times are CPU time on one thread.
"""

import time
from typing import Any

import numpy as np
import pandas as pd
import torch

import ssol
from benchmarks.figures import publish, run_parts
from ssol.tables import demo_path

TRUE_NOISE = 0.3
SEEDS = 5


def scored(table: pd.DataFrame, rows: int, **options: Any) -> tuple[ssol.Model, dict[str, float], float]:
    """A model of the first `rows`, its scores on the rest, and its training time."""
    started = time.process_time()
    model = ssol.fit(table[:rows], 24, device="cpu", quiet=True, **options)
    seconds = time.process_time() - started
    return model, model.backtest(table, origins=300, quiet=True).models["ssol"], seconds


def driver() -> tuple[str, str, str]:
    rng, hours = np.random.default_rng(0), np.arange(5000)
    price, sale = rng.normal(size=len(hours)), rng.random(len(hours)) < 0.2
    demand = rng.normal(20 + 3 * np.sin(hours * np.pi / 12) - 2 * price + 4 * sale, TRUE_NOISE)
    stamps = pd.date_range("2020-01-01", periods=len(hours), freq="h")
    table = pd.DataFrame({"demand": demand, "price": price, "sale": sale}, stamps)
    rmse = scored(table, 4000, known=["price", "sale"])[1]["rmse"]
    return (
        "Made-up demand",
        "Its price and offers",
        f"RMSE {rmse / TRUE_NOISE:.2f} times the true noise",
    )


def known() -> None:
    weather = ssol.read(demo_path())
    found: dict[str, list[float]] = {"nothing": [], "noise": [], "temperature": []}
    # One fit's score moves by a few percent with its seed, which is as much as these columns move it.
    for seed in range(SEEDS):
        weather["noise"] = np.random.default_rng(seed).normal(size=len(weather))
        for name, scores in found.items():
            known = [name] if name in weather else []
            scores.append(scored(weather[["timestamp", "humidity", *known]], 7000, known=known, seed=seed)[1]["crps"])
    rows = [driver()]
    for name, scores in found.items():
        change = f", {np.mean(scores) / np.mean(found['nothing']) - 1:+.1%}" if name in weather else ""
        result = f"CRPS {np.mean(scores):.2f} ({min(scores):.2f} to {max(scores):.2f}){change}"
        rows.append(("Humidity in the embedded weather", name.capitalize(), result))
    publish("known", ["Target", "Known", "Result"], rows)


def warm() -> None:
    weather, rows = ssol.read(demo_path()), []
    champion = scored(weather, 6300)[0]
    for name, options in (("Cold", {}), ("Warm", {"start_from": champion})):
        _, scores, seconds = scored(weather, 7000, **options)
        rows.append((name, f"{seconds:.0f}", f"{scores['crps']:.2f}"))
    publish("warm", ["Start", "Seconds", "CRPS on later rows"], rows)


if __name__ == "__main__":
    torch.set_num_threads(1)
    run_parts(__doc__, known, warm)
