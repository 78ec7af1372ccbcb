"""The paper's Table 7 and its Figures 3 and 5."""

from collections.abc import Iterator, Mapping
from typing import Any

from pipeline import pictures
from pipeline.pictures import mask_label
from pipeline.report.page import NOT_RUN, Results, benchmark, picture, printed, published, table, text
from pipeline.stage import param

_PUBLISHED_RUN = 3
_THEIRS = ("SSOL", "SSOL-S", "Diffusion-TS")


def _row(data: str, case: Mapping[str, Any]) -> list[str]:
    scores = case["scores"]
    errors = [
        f"{1000 * scores[f'{who}mse']:.2f} / {100 * scores[f'{who}mae']:.2f}" for who in ("", "one_path_", "linear_")
    ]
    theirs = [
        printed("imputation", ("mse_x1000", "mae_x100"), model=model, data=data, ratio=case["ratio"])
        for model in _THEIRS
        if case["run"] == _PUBLISHED_RUN
    ]
    ours = [errors[0], f"{100 * scores['crps']:.2f}", f"{scores['coverage']:.3f}", *errors[1:]]
    return [text(data), mask_label(case), f"{case['hidden']:.1%}", *ours, *theirs]


def _curves(data: str) -> dict[str, dict[float, float]]:
    rows = {model: published("imputation", data=data, model=model) for model in ("SSOL", "Diffusion-TS")}
    return {model: {float(r["ratio"]): float(r["mse_x1000"]) for r in found} for model, found in rows.items() if found}


def section(results: Results) -> Iterator[str]:
    rows, done = [], []
    for data in results.datasets(param("enabled.imputation"), study="imputation"):
        result = results.one(study="imputation", data=data)
        rows += [_row(data, case) for case in result["cases"]] if result else [[text(data), "all", NOT_RUN]]
        done += [result] if result else []
    yield "## Imputation"
    yield (
        "Separate windows of the test part, scaled to each channel's range over the whole file, and scored on hidden "
        "cells. One model serves every mask. Pairs are MSE × 1000 / MAE × 100. A ratio in quotes is the paper's, whose "
        "mask cannot hide that much; the row below it truly does. One path is the paper's SSOL-S."
    )
    head = ["Data set", "Mask", "Hidden", "ssol", "CRPS × 100", "Coverage", "ssol, one path", "Linear interpolation"]
    yield table([*head, *(f"Published {model}" for model in _THEIRS)], rows)
    if done:
        curves = {result["data"]: _curves(result["data"]) for result in done}
        yield picture(pictures.error_by_ratio(done, curves), "imputation", "Error against the share of hidden cells")
        yield picture(pictures.fills(done[0]), "fills", "One window, filled under each mask")
        yield f"The window in the middle of the test part of {text(done[0]['data'])}."
    yield "### Where a related sensor was running"
    yield (
        "From `python -m benchmarks.sensors AirQualityUCI.csv` (De Vito et al. 2008, UCI, CC BY 4.0). A tenth of the "
        "days are hidden in both channels. Gradient boosting is scikit-learn's, trained for each of the two on the "
        "same row's other channels, the hour, the weekday and the date."
    )
    errors = (benchmark("sensors") or {}).items()
    yield table(["Model", "MAE of NOx, ppb", "MAE of NO₂, µg/m³"], ([name, *its.values()] for name, its in errors))
