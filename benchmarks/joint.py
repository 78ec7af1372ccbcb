"""The diffusion beside a Gaussian copula on the same marginals, with the pipeline's models.

dvc repro train@ETTh1 train@ETTm1 train@ETTm2 train@Weather
python -m benchmarks.joint [DATA ...]
"""

import argparse
from collections.abc import Callable

import numpy as np
import pandas as pd
import torch

import ssol
from pipeline.checks import network_windows, power_spectrum
from pipeline.parts import Parts
from pipeline.protocol import origins_of_test
from pipeline.stage import model_folder, param
from ssol.nets.conditioning import Conditioning, to_values
from ssol.nets.network import Sampler
from ssol.reference.copula import GaussianCopula
from ssol.scoring.joint import joint_scores
from ssol.training.bank import build_bank

_PAIRS, _WINDOWS, _LEARNT_WINDOWS = 50, 200, 2000


@torch.inference_mode()
def compare(parts: Parts, model: ssol.Model, origins: np.ndarray) -> pd.DataFrame:
    network, generator, day = model.network, torch.Generator().manual_seed(0), parts.panel.grid.steps("1d", "day")
    training = network_windows(parts, model, np.arange(model.lookback, parts.ends[0] - model.horizon + 1))
    copula = GaussianCopula(build_bank(network, training, _LEARNT_WINDOWS).take(slice(None))[0][:, 0])

    def own(method: str) -> Callable[[Conditioning], torch.Tensor]:
        return lambda given: network.scores(given, network.noise(1, 2 * _PAIRS, generator), 2 * _PAIRS, Sampler(method))

    samplers = {
        "ssol": own("operator"),
        "without the diffusion": own("copula"),
        "Gaussian copula": lambda _: copula.draw(_PAIRS, generator) * network.widening,
    }
    units, rows = model.schema.units(parts.item.values[: origins.min()]), []
    for origin, (windows, _) in zip(
        origins, network_windows(parts, model, origins).spread(len(origins), 1), strict=True
    ):
        knots, conditioning = network.condition(windows)
        truth = parts.standardised(parts.item.values[origin : origin + model.horizon])
        for name, draw in samplers.items():
            paths = parts.standardised(model.schema.restore(to_values(knots, draw(conditioning)), units))[0]
            drawn, real = (power_spectrum(cells)[model.horizon // 4 :].mean() for cells in (paths[:4], truth[None]))
            rows.append({"paths": name, **joint_scores(paths, truth, day), "roughness": drawn, "real": real})
    means = pd.DataFrame(rows).groupby("paths", sort=False).mean()
    return means.assign(roughness=means["roughness"] / means["real"]).drop(columns="real")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="*", default=["ETTh1", "ETTm1", "ETTm2", "Weather"])
    for data in parser.parse_args().data:
        parts, model = Parts.load(data), ssol.load(model_folder(data, f"default-{param('horizon')}") / "model", "cpu")
        scores = compare(parts, model, origins_of_test(parts, model.horizon, _WINDOWS))
        print(data, scores.round(4).to_string(), sep="\n", flush=True)
