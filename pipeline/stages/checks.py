"""The paper's checks on a model (its Figure 4 and Table 6), the composition error, and one call against Heun."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch

from pipeline.cost import Meter
from pipeline.parts import Parts
from pipeline.protocol import origins_of_test, scored, standardised_forecasts, window_facts
from pipeline.publishing import publish
from pipeline.results import load_trained, plain
from pipeline.stage import budgeted, model_folder, param, run_stage
from ssol.diffusion import anchored_composition_error, composition_error, karras_grid, per_example
from ssol.methods.forecaster.network import ForecasterNetwork
from ssol.model.model import Model
from ssol.nets.network import ONE_CALL, Sampler
from ssol.nets.quantiles import to_values
from ssol.training.rows import ForecastWindows
from ssol.training.trainer import build_bank, mean_over_drawn

_EMBEDDED_WINDOWS = 200
_COMPOSED_WINDOWS = 32
_TIMED_WINDOWS = 20
_KEPT_SCORES = ("mse", "mae", "rmse", "crps", "ncrps", "ncrps_sum", "coverage", "coverage_channel_sum")


def network_windows(parts: Parts, model: Model, origins: np.ndarray) -> ForecastWindows:
    schema = model.schema
    rows = schema.rows(parts.item, schema.units(parts.item.values[: origins.min()])).to(model.network.device)
    return ForecastWindows(rows, torch.from_numpy(origins - model.lookback), schema.layout)


def real_and_drawn(parts: Parts, model: Model, seed: int) -> dict[str, np.ndarray]:
    """True futures and one path for each, [window, time, channel]."""
    batches = list(
        standardised_forecasts(parts, model, origins_of_test(parts, model.horizon, _EMBEDDED_WINDOWS), 1, seed)
    )
    drawn = np.concatenate([batch.paths[:, 0] for batch in batches])
    real = np.concatenate([batch.truth for batch in batches])
    return {"real": np.where(np.isnan(real), drawn, real), "drawn": drawn}


def power_spectrum(paths: np.ndarray) -> np.ndarray:
    """Welch's estimate with a window for a segment, averaged over channels, from one cycle a window upwards."""
    from scipy.signal import periodogram

    return periodogram(paths, window="hann", axis=1)[1].mean((0, 2))[1:]


def embedding(paths: dict[str, np.ndarray], seed: int) -> list[dict[str, Any]]:
    from sklearn.manifold import TSNE

    flat = np.concatenate([windows.reshape(len(windows), -1) for windows in paths.values()])
    places = TSNE(perplexity=min(30, len(flat) / 4), random_state=seed).fit_transform(flat)
    halves = np.split(places, len(paths))
    return [{"paths": kind, "x": half[:, 0], "y": half[:, 1]} for kind, half in zip(paths, halves, strict=True)]


@torch.inference_mode()
def composition(model: Model, source: ForecastWindows, seed: int) -> list[dict[str, Any]]:
    """One jump τ → 0 against two by way of the next level, before and after stage 2.

    `printed` makes the first hop as equation (9) does, and `anchored` along the stage-1 denoiser's ODE.
    """
    network, found = model.network, []
    bank = build_bank(network, source, _COMPOSED_WINDOWS)
    clean, conditioning = bank.take(slice(None))
    noise = bank.noise(conditioning, torch.Generator(clean.device).manual_seed(seed))
    networks = {"stage_1": network.denoiser.bind(conditioning), "stage_2": network.operator.bind(conditioning)}
    for upper, lower in pairwise(karras_grid(model.settings.operator.levels, device=clean.device)):
        hop = clean + upper * noise, per_example(upper, clean), per_example(lower, clean)
        errors = {f"printed_{name}": composition_error(one, *hop) for name, one in networks.items()}
        for name, one in networks.items():
            errors[f"anchored_{name}"] = anchored_composition_error(one, networks["stage_1"], *hop)
        found.append({"tau": upper, **{name: mean_over_drawn(cells, conditioning) for name, cells in errors.items()}})
    return found


@torch.inference_mode()
def drawing_times(model: Model, source: ForecastWindows, samples: int) -> dict[str, float]:
    """Median milliseconds a window for all but the conditioner: noise, the sampler, and scores to values."""
    network, generator = model.network, torch.Generator().manual_seed(0)
    times: dict[str, list[float]] = {"operator": [], "heun": []}
    for examples in source.spread(_TIMED_WINDOWS, 1):
        knots, conditioning = network.condition(examples.windows)
        for method, taken in times.items():
            with Meter().running() as meter:
                scores = network.scores(conditioning, network.noise(1, samples, generator), samples, Sampler(method))
                to_values(knots, scores).cpu()
            taken.append(1000 * (meter.wall if network.device.type == "cuda" else meter.cpu))
    one_call, heun = (float(np.median(taken)) for taken in times.values())
    return {"one_call_ms": one_call, "heun_ms": heun, "speed_up": heun / one_call}


def checks(data: str, recipe: str, horizon: str) -> None:
    parts, asked = Parts.load(data), param("checks")
    usual_samples, usual_seed = param("scoring.samples"), param("scoring.seed")
    model, trained = load_trained(model_folder(data, f"{recipe}-{horizon}"))
    if isinstance(model.network, ForecasterNetwork):  # These check the trained operator, whether or not it serves.
        model.network.operator_pays.fill_(True)
    origins = origins_of_test(parts, model.horizon, budgeted("windows.compared"))
    source, known = network_windows(parts, model, origins), {}

    def case(
        check: str, value: Any, samples: int = usual_samples, seed: int = usual_seed, sampler: Sampler = ONE_CALL
    ) -> dict[str, Any]:
        if (key := (samples, seed, sampler)) not in known:
            known[key] = scored(parts, standardised_forecasts(parts, model, origins, *key)).scores()
        scores = {name: known[key][name] for name in _KEPT_SCORES}
        return {"case": f"{check} {value}", "check": check, "value": value, "scores": scores}

    with Meter().running() as meter:
        # Calibration was fitted to the operator, so both go without it.
        one_call, heun = (case("sampler", how, sampler=Sampler(how, calibrated=False)) for how in ("operator", "heun"))
        paths = real_and_drawn(parts, model, usual_seed)
        content = {
            "study": "checks",
            "recipe": recipe,
            "variant": "complete",
            **window_facts(parts, model.horizon, origins),
            "samples": usual_samples,
            "scores": {
                "one_call_ncrps": one_call["scores"]["ncrps"],
                "heun_ncrps": heun["scores"]["ncrps"],
                **drawing_times(model, source, usual_samples),
            },
            "cases": [
                one_call,
                heun,
                *(case("samples", count, samples=count) for count in asked["samples"]),
                *(case("sigma_max", level, sampler=Sampler(sigma_max=level)) for level in asked["sigma_max"]),
                *(case("seed", seed, seed=seed) for seed in asked["seeds"]),
            ],
            "spectra": [{"paths": kind, "power": plain(power_spectrum(cells), 4)} for kind, cells in paths.items()],
            "embedding": plain(embedding(paths, usual_seed), 3),
            "composition": plain(composition(model, source, usual_seed), 4),
        }
    reading = meter.reading("checking", model.network.device) | {
        "weights_sha256": trained["work"][-1]["weights_sha256"]
    }
    publish(parts, f"checks-{recipe}-{horizon}", content, reading)


if __name__ == "__main__":
    run_stage(checks)
