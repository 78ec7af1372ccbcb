"""The paper's Figure 4 and Table 6, and one call against twenty."""

from collections.abc import Iterator

import numpy as np

from pipeline import pictures
from pipeline.pictures import cases_of, column
from pipeline.report.page import NOT_RUN, Results, joined, picture, table, text, titles, windows
from pipeline.results import Result
from pipeline.stage import param

_SEEDED = ("rmse", "mse", "mae", "ncrps", "ncrps_sum")


def _against_heun(result: Result) -> list[str]:
    scores, (one_call, heun) = result["scores"], cases_of(result, "sampler")
    return [
        f"{one_call['ncrps']:.4f} / {heun['ncrps']:.4f} ({one_call['ncrps'] / heun['ncrps'] - 1:+.1%})",
        f"{one_call['coverage']:.3f} / {heun['coverage']:.3f}",
        f"{scores['one_call_ms']:.1f} / {scores['heun_ms']:.1f}",
        f"{scores['speed_up']:.1f}",
        windows(result),
    ]


def _over_seeds(result: Result) -> list[str]:
    runs = cases_of(result, "seed")
    spreads = (f"{column(runs, name).mean():.4f} ± {np.std(column(runs, name), ddof=1):.5f}" for name in _SEEDED)
    return [str(len(runs)), *spreads]


def _fine_power(result: Result) -> str:
    real, drawn = (np.array(spectrum["power"])[len(spectrum["power"]) // 2 :] for spectrum in result["spectra"])
    return f"{drawn.sum() / real.sum():.2g} on {text(result['data'])} under `{result['recipe']}`"


def section(results: Results) -> Iterator[str]:
    found = results.all(study="checks", horizon=param("horizon"))
    names = [[text(result["data"]), f"`{result['recipe']}`"] for result in found]
    asked = [[text(data), f"`{recipe}`"] for data in param("enabled.checks") for recipe in param("enabled.recipes")]
    absent = [[*name, NOT_RUN] for name in asked if name not in names]
    yield "## Checks"
    yield "### One call against Heun"
    yield (
        "The operator's one call against 20 calls of the stage-1 denoiser, from the same noise and before calibration. "
        "The time is for one window's paths, with all but the conditioner: CPU time, or on a GPU the time that passes."
    )
    head = ["nCRPS: one call / Heun", "Coverage: one call / Heun", "ms: one call / Heun", "Times faster"]
    rows = ([*name, *_against_heun(result)] for name, result in zip(names, found, strict=True))
    yield table(["Data set", "Recipe", *head, "Windows (stride)"], [*rows, *absent])
    yield "### Spread over sampling seeds"
    rows = ([*name, *_over_seeds(result)] for name, result in zip(names, found, strict=True))
    yield table(["Data set", "Recipe", "Seeds", *titles(_SEEDED)], rows)
    if found:
        yield "### Paths, spectra, samples, σ_max and composition"
        yield picture(pictures.checks(found), "checks", "Five checks of each model")
        yield (
            "From the left: true futures and one drawn path for each, embedded together; their power spectra; the "
            "error against the number of paths (`default` draws in antithetic pairs, so even counts do best); "
            "sampling from a lower σ_max than training used; and the mean squared difference between one jump and two, "
            "by the loss that each recipe's stage 2 trains."
        )
        ratios = joined([_fine_power(result) for result in found])
        yield (
            f"In the upper half of the frequencies, the drawn paths' power over the real one's is {ratios}. Above 1, "
            "single paths are rougher than the data; below it, smoother."
        )
