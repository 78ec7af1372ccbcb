"""Whether totals over items, sums over time and the means of counts can be trusted.

    python -m benchmarks.totals [--real [WIDE ...]] [--effort FACTOR]

The tables are simulated. With --real they are hospital and car_parts, read as benchmarks.suite does, and each WIDE
table, with a column for each item.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import ssol
from benchmarks.figures import parser_of, publish
from pipeline.panels import panel_of_array
from ssol.inference.cases import rolling_forecasts
from ssol.panel.items import Panel
from ssol.scoring import band_quantiles, sorted_last
from ssol.tables import ReadOptions, read_panel
from ssol.training.rows import spread_indices

_ORIGINS, _TESTED_SHARE = 40, 0.25
Row = tuple[object, ...]


def as_items(values: np.ndarray, freq: str) -> Panel:
    """From [row, item]."""
    whole = panel_of_array(values[:, :1], ["y"], "2015-01-01", freq)
    items = (replace(whole.items[0], id=str(n), values=one[:, None].astype(float)) for n, one in enumerate(values.T))
    return replace(whole, items=tuple(items), has_ids=True)


def drawn(values: np.ndarray, freq: str, horizon: int, effort: float) -> np.ndarray:
    """[item, sample, time] after the last row."""
    panel = as_items(values, freq)
    result = ssol.fit(panel, horizon, effort=effort, quiet=True).forecast(panel, samples=1000, quiet=True)
    return np.stack([one.paths[..., 0] for _, one in result.each()])


def rolling_total(name: str, values: np.ndarray, freq: str, horizon: int, effort: float) -> Row:
    first = min(int((1 - _TESTED_SHARE) * len(values)), len(values) - 2 * horizon)
    model, panel = ssol.fit(as_items(values[:first], freq), horizon, effort=effort, quiet=True), as_items(values, freq)
    origins = first + spread_indices(len(values) - horizon - first + 1, _ORIGINS).numpy()
    totals = np.zeros((len(origins), 200, horizon))
    for item in panel.items:
        for batch in rolling_forecasts(model.schema, model.network, item, origins, 200):
            totals[np.searchsorted(origins, batch.rows)] += batch.paths[..., 0]
    truth, band = (
        values.sum(1)[origins[:, None] + np.arange(horizon)],
        band_quantiles(sorted_last(totals, 1), (0.05, 0.95)),
    )
    inside = ((band[..., 0] <= truth) & (truth <= band[..., 1]))[truth > 0]
    shares = f"{inside.mean():.2f}", f"{totals.mean() / truth.mean():.2f}"
    return f"`{name}`", f"{values.shape[1]:,}", len(origins), horizon, *shares


def real(paths: list[Path], effort: float) -> Iterator[Row]:
    from benchmarks.suite.running import load_tasks, with_data

    for task in load_tasks(Path(__file__).parent / "suite" / "tasks.yaml"):
        if task.task_name in ("hospital", "car_parts"):
            values = np.array(with_data(task).load_full_dataset(num_proc=1).with_format("numpy")["target"][:], float).T
            yield rolling_total(task.task_name, values[:, ~np.isnan(values).any(0)], "MS", task.horizon, effort)
    for path in paths:
        wide = read_panel(path, ReadOptions())
        yield rolling_total(path.stem, wide.items[0].values, str(wide.grid.freq), wide.grid.steps("1d", "day"), effort)


def groups(effort: float) -> Iterator[Row]:
    """Four groups of 50 items, with a factor for each group and one that moves two groups against the other two."""
    rng, group = np.random.default_rng(0), np.arange(200) // 50
    loadings = np.column_stack((0.5 * np.eye(4)[group], 0.4 * (-1) ** group))
    values = 50 + rng.normal(size=(700, 5)) @ loadings.T + rng.normal(0, 0.75, (700, 200))
    paths, covariance = drawn(values, "D", 14, effort), loadings @ loadings.T + 0.75**2 * np.eye(200)
    members = [group == number for number in range(4)] + [group >= 0]
    ratios = [paths[some].sum(0).std(0).mean() / np.sqrt(some @ covariance @ some) for some in members]
    found = f"{min(ratios[:4]):.2f} to {max(ratios[:4]):.2f}; of the grand total {ratios[4]:.2f}"
    yield "200 items in four groups with known factors", "The spread of a group's total, over the true one", found


def counts(effort: float) -> Iterator[Row]:
    rng, rates = np.random.default_rng(0), np.geomspace(0.03, 3, 600)
    for name, shape in (("Poisson", 1e6), ("negative binomial", 1.0)):
        means = drawn(rng.poisson(rng.gamma(shape, rates / shape, (365, 600))), "D", 14, effort).mean((1, 2))
        thirds = means.reshape(3, -1).sum(1) / rates.reshape(3, -1).sum(1)
        found = f"{means.sum() / rates.sum():.2f}; of the slowest third {thirds[0]:.2f}"
        yield f"600 {name} items, selling 0.03 to 3 a day", "The mean, over the true one", found


def dependence(effort: float) -> Iterator[Row]:
    shocks = np.random.default_rng(0).normal(size=(700, 40))
    spreads = drawn(np.hstack((shocks[:, :20].cumsum(0) - 500, shocks[:, 20:])), "D", 14, effort).sum(2).std(1)
    for name, ratios in (
        ("random walks", spreads[:20] / np.linalg.norm(np.arange(15))),
        ("white noises", spreads[20:] / 14**0.5),
    ):
        found = f"{np.median(ratios):.2f} in the median; {ratios.min():.2f} to {ratios.max():.2f}"
        yield f"The 20 {name} of a mixed table", "The spread of an item's sum over 14 steps, over the true one", found


def days(effort: float) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    load = rng.normal(10 + 40 * (rng.random(440) < 0.6).repeat(24), 1.5)
    table = pd.DataFrame({"load": load}, pd.date_range("2020-01-01", periods=len(load), freq="h"))
    model = ssol.fit(table[: 400 * 24], 72, effort=effort, quiet=True)
    paths = np.stack([model.forecast(table[: day * 24], samples=400).paths for day in range(400, 440, 2)])
    means = paths.reshape(-1, 24).mean(1)
    shares = " / ".join(f"{count / means.size:.0%}" for count in np.histogram(means, [-np.inf, 20, 40, np.inf])[0])
    yield "A load that is on for 60% of whole days, at random", "Days drawn off / in between / on", shares


if __name__ == "__main__":
    parser = parser_of(__doc__)
    parser.add_argument("--real", nargs="*", type=Path, metavar="WIDE")
    parser.add_argument("--effort", type=float, default=1)
    arguments = parser.parse_args()
    if arguments.real is None:
        rows = [row for part in (groups, counts, dependence, days) for row in part(arguments.effort)]
        publish("simulated", ["Table", "Figure", "Measured"], rows, arguments.effort == 1)
    else:
        header = [
            "Table",
            "Items",
            "Origins",
            "Horizon",
            "Coverage of totals above zero",
            "Mean over the true one",
        ]
        publish("real", header, real(arguments.real, arguments.effort), arguments.effort == 1)
