"""The paper's Tables 1, 2 and 8, and the baselines."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from pipeline import pictures
from pipeline.report.page import (
    COMPARED,
    COVERAGES,
    NOT_RUN,
    TITLES,
    Results,
    cells,
    joined,
    picture,
    printed,
    published,
    table,
    text,
    titles,
    windows,
)
from pipeline.results import Result, read_result, result_paths
from pipeline.stage import param

_ALL_SCORES = ("mse", "mae", "rmse", "crps", "ncrps", "ncrps_sum", *COVERAGES)
_PAPERS = ("mse", "mae", "ncrps", "crps_sum")
_PAPERS_TITLE = "Published SSOL: MSE / MAE / nCRPS / nCRPS-sum"
_RIVALS = {
    "ssol `default`": {"recipe": "default"},
    "ssol `paper`": {"recipe": "paper"},
    "ssol `scored`": {"recipe": "scored"},
    "DLinear": {"variant": "dlinear"},
    "Seasonal naive": {"variant": "seasonal-naive"},
}
_PEERS = {"patchtst": "PatchTST", "itransformer": "iTransformer", "timesnet": "TimesNet", "csdi": "CSDI, 8 paths"}


def on_shared_windows(result: Result | None) -> dict[str, Any] | None:
    """The scores, and their windows, by which this result may be compared with others."""
    return result and next((case for case in result.get("cases", []) if case["case"] == "compared"), result)


def default_at(results: Results, data: str, horizon: int) -> Result | None:
    return results.one(study="forecasting", recipe="default", data=data, horizon=horizon)


def _against_the_paper(result: Result) -> str | None:
    rows = published("forecasting", model="SSOL", data=result["data"], horizon=result["horizon"])
    if not rows:
        return None
    pairs = {"mse": "mse", "mae": "mae", "ncrps": "ncrps", "ncrps_sum": "crps_sum"}
    behind = [TITLES[ours] for ours, name in pairs.items() if round(result["scores"][ours], 3) > float(rows[0][name])]
    return f"is behind in {joined(behind)}" if behind else "matches or beats all four"


def _headline(found: dict[str, Result | None], horizon: int) -> Iterator[str]:
    yield f"### The `default` recipe at horizon {horizon}"
    yield table(
        ["Data set", *titles(_ALL_SCORES), "Windows (stride)", _PAPERS_TITLE],
        (
            [
                text(data),
                *cells(result and result["scores"], _ALL_SCORES),
                windows(result),
                printed("forecasting", _PAPERS, model="SSOL", data=data, horizon=horizon),
            ]
            for data, result in found.items()
        ),
    )
    done = [result for result in found.values() if result]
    verdicts = [f"{text(result['data'])} {verdict}" for result in done if (verdict := _against_the_paper(result))]
    if verdicts:
        yield f"Against the paper's four figures, to its three decimals: {'; '.join(verdicts)}."
    resting = [result for result in done if "coverage_off_bound" in result["scores"]]
    if resting:
        shares = [f"{result['scores']['coverage_off_bound']:.3f} on {text(result['data'])}" for result in resting]
        yield f"Some channels often rest on their least value. Coverage of the other values is {joined(shares)}."
    if done:
        yield picture(pictures.fan(done[0]), "forecast", "A forecast with its prediction interval")
        yield f"The window in the middle of the test part of {text(done[0]['data'])}."


def _beside_the_paper(result: Result) -> list[str]:
    scores = result["scores"]
    theirs = published("forecasting", model="SSOL", data=result["data"], horizon=result["horizon"])
    errors = [
        f"{scores[name]:.3f}" + "".join(f" ({scores[name] / float(row[name]) - 1:+.1%})" for row in theirs[:1])
        for name in _PAPERS[:3]
    ]
    return [*errors, *cells(scores, COVERAGES), windows(result)]


def _reproduction(results: Results, datasets: list[str], horizon: int) -> Iterator[str]:
    budgets = {param("budget"): results, "full": Results([*map(read_result, result_paths("full"))])}
    yield "### Reproducing the paper"
    yield (
        "`paper` is the method as printed, and `scored` adds a proper score to its stage 2; neither has a conditioner "
        "or calibration ([the method](method.md#the-papers-recipes)). In brackets is the distance from the "
        "published figure. The budget `full` has Table 5's settings and epochs, and needs a GPU: `make gpu`."
    )
    rows = []
    for (budget, its), recipe in product(budgets.items(), ("paper", "scored")):
        found = {data: its.one(study="forecasting", recipe=recipe, data=data, horizon=horizon) for data in datasets}
        absent = [text(data) for data, result in found.items() if not result]
        rows += [[f"`{recipe}`", budget, text(data), *_beside_the_paper(one)] for data, one in found.items() if one]
        rows += [[f"`{recipe}`", budget, joined(absent) if any(found.values()) else "all", NOT_RUN] for _ in absent[:1]]
    yield table(["Recipe", "Budget", "Data set", *titles((*_PAPERS[:3], *COVERAGES)), "Windows (stride)"], rows)


def _published(found: dict[str, Result | None], horizon: int) -> Iterator[str]:
    rows = published("forecasting", horizon=horizon)
    sources = {row["model"]: row["source"] for row in reversed(rows) if " + " not in row["model"]}
    if not sources:
        return
    known = [data for data in found if any(row["data"] == data for row in rows)]
    yield "### Beside published models"
    yield "All rows but the first are as published, and [metrics/published](../metrics/published) has their sources."
    for label, names in (("MSE / MAE", ("mse", "mae")), ("CRPS, not normalised", ("crps",))):
        ours = [" / ".join(cells(one["scores"], names)) if (one := found[data]) else NOT_RUN for data in known]
        theirs = {
            model: [printed("forecasting", names, model=model, data=data, horizon=horizon) for data in known]
            for model in sources
        }
        lines = [[model, *line] for model, line in theirs.items() if any(line)]
        yield table([label, *known], [["**ssol `default`, measured here**", *ours], *lines])


def _rivals(results: Results, datasets: list[str], horizon: int) -> Iterator[str]:
    rows, lines = [], {}
    for data in datasets:
        found = {
            name: results.one(study="forecasting", data=data, horizon=horizon, **how) for name, how in _RIVALS.items()
        }
        if not any(found.values()):
            rows.append([text(data), "all", NOT_RUN])
            continue
        lines[data] = {name.replace("`", ""): result for name, result in found.items() if result}
        for model in param("peers") * (data in param("enabled.peers")):
            found[_PEERS[model]] = results.one(recipe="peer", variant=model, data=data, horizon=horizon)
        for name, result in found.items():
            shared = on_shared_windows(result)
            rows.append([text(data), name, *cells(shared and shared["scores"], COMPARED), windows(shared)])
    yield "### Baselines, on shared windows"
    yield (
        "DLinear and the seasonal naive are point forecasts; their paths add whole past errors, drawn at random. "
        "PatchTST, iTransformer and TimesNet are neuralforecast's, and CSDI is pypots's. All four are "
        "[cut down for a processor](#protocol), CSDI most, so the published rows above show their best."
    )
    yield table(["Data set", "Model", *titles(COMPARED), "Windows (stride)"], rows)
    if lines:
        shown = dict(list(lines.items())[:4])
        yield picture(pictures.reliability(shown), "reliability", "Reliability diagrams")
        yield "Reliability: a calibrated forecast lies on the diagonal, and a flatter line has too narrow intervals."


def _horizons(results: Results, usual: int) -> Iterator[str]:
    rows = []
    for data in param("enabled.horizons"):
        for horizon in (horizon for horizon in param("other_horizons") if horizon != usual):
            result = default_at(results, data, horizon)
            theirs = printed("forecasting", _PAPERS, model="SSOL", data=data, horizon=horizon)
            rows.append([text(data), horizon, *cells(result and result["scores"], COMPARED), windows(result), theirs])
    yield "### Other horizons"
    yield table(["Data set", "Horizon", *titles(COMPARED), "Windows (stride)", _PAPERS_TITLE], rows)


def section(results: Results) -> Iterator[str]:
    horizon = param("horizon")
    in_the_paper = [row["data"] for row in published("forecasting", model="SSOL", horizon=horizon)]
    datasets = results.datasets([*param("enabled.datasets"), *in_the_paper], study="forecasting", horizon=horizon)
    found = {data: default_at(results, data, horizon) for data in datasets}
    yield "## Forecasting"
    yield from _headline(found, horizon)
    yield from _reproduction(results, datasets, horizon)
    yield from _published(found, horizon)
    yield from _rivals(results, datasets, horizon)
    yield from _horizons(results, horizon)
