"""The paper's Tables 3b and 8."""

from collections.abc import Iterator
from itertools import product

from pipeline.report.forecasting import default_at, on_shared_windows
from pipeline.report.page import NOT_RUN, Results, cells, printed, table, text, titles, windows
from pipeline.stage import param

_NAMES = {"d3u": "D3U", "nsdiff": "NsDiff"}
_SCORES = ("mse", "mae", "crps", "ncrps_sum", "coverage", "coverage_channel_sum")


def _accuracy(results: Results, data: str, horizon: int) -> Iterator[list[str]]:
    for model, variant in product(param("references.models"), ("multi-step", "one-call")):
        result = results.one(recipe=f"compact-{model}", variant=variant, data=data, horizon=horizon)
        name = _NAMES[model] + " + SSOL" * (variant == "one-call")
        theirs = printed("forecasting", ("mse", "mae", "crps"), model=name, data=data, horizon=horizon)
        calls = result["work"][0]["settings"]["calls"] if result else ""
        yield [f"Compact {name}", calls, *cells(result and result["scores"], _SCORES), windows(result), theirs]
    shared = on_shared_windows(default_at(results, data, horizon))
    yield ["ssol `default`", "1", *cells(shared and shared["scores"], _SCORES), windows(shared)]


def _runtime(results: Results, data: str, horizon: int) -> Iterator[list[str]]:
    for model in ("ssol", *param("references.models")):
        result = results.one(study="runtime", data=data, run=f"runtime/{model}-{horizon}")
        name = _NAMES.get(model, "SSOL")
        theirs = printed("runtime", ("training_step_seconds", "batch_minutes", "gpu_mib"), model=name, horizon=horizon)
        ours = [NOT_RUN, *[""] * 5]
        if result:
            scores = result["scores"]
            times = (f"{1000 * scores[f'{kind}_seconds']:,.1f}" for kind in ("training_step", "sampling", "one_call"))
            memory = (f"{scores[f'{kind}_peak_mib']:,.1f}" for kind in ("training", "sampling"))
            ours = [scores["calls"], *times, *memory]
        yield [f"Compact {name}" if model in _NAMES else "ssol `default`", *ours, theirs]


def section(results: Results) -> Iterator[str]:
    datasets = param("enabled.references")
    yield "## Multi-step diffusion models"
    yield (
        "These are **our compact versions** of D3U and NsDiff, not their authors' code, and are not calibrated. "
        '"+ SSOL" is the same denoiser after the library\'s stage 2, drawn in one call.'
    )
    pairs = product(datasets, param("references.horizons"))
    yield table(
        ["Data set", "Horizon", "Model", "Calls", *titles(_SCORES), "Windows (stride)", "Published MSE / MAE / CRPS"],
        ([text(data), horizon, *row] for data, horizon in pairs for row in _accuracy(results, data, horizon)),
    )
    yield (
        "Time and memory at long horizons: the quickest of repeated calls, and the most that tensors hold at once. The "
        "published figures are of the full models on an A100, in other batches, so compare only their ratios."
    )
    head = ["Data set", "Horizon", "Model", "Calls", "Training step, ms", "A window's paths, ms", "In one call, ms"]
    pairs = product(datasets, param("references.timed_horizons"))
    yield table(
        [*head, "Training, MiB", "Sampling, MiB", "Published: s a step / min a batch / MiB"],
        ([text(data), horizon, *row] for data, horizon in pairs for row in _runtime(results, data, horizon)),
    )
