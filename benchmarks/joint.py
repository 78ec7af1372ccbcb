"""The diffusion beside a Gaussian copula on the same marginals, with the pipeline's models.

dvc repro --glob 'train@*-default'
python -m benchmarks.joint [DATA ...]
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch

import ssol
from benchmarks.figures import parser_of, publish
from pipeline.joint_scores import joint_scores
from pipeline.parts import Parts
from pipeline.protocol import origins_of_test
from pipeline.references.copula import GaussianCopula
from pipeline.stage import model_folder, param
from pipeline.stages.checks import network_windows, power_spectrum
from ssol.nets.network import Sampler
from ssol.nets.quantiles import to_values
from ssol.nets.windows import Conditioning
from ssol.training.trainer import build_bank

_DATA = ["ETTh1", "ETTm1", "ETTm2", "Weather"]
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


def publish_scores(found: dict[str, pd.DataFrame], keep: bool) -> None:
    errors = {"variogram": "Variogram score", "energy": "Energy score"}
    errors |= {f"crps_{name}": f"CRPS of {name}" for name in ("sums", "ramps", "peaks")}
    rows = [
        [data, *("{:.4f} / {:.4f}".format(*scores.loc[["ssol", "Gaussian copula"], name]) for name in errors)]
        for data, scores in found.items()
    ]
    publish("copula", ["", *errors.values()], rows, keep)
    shares = {"covers_cells": "Coverage: single values", "covers_sums": "Daily sums", "covers_peaks": "Daily peaks"}
    shares["roughness"] = "Power in the upper half of the frequencies, over the real one"
    rows = [[data, *(f"{scores.at['ssol', name]:.2f}" for name in shares)] for data, scores in found.items()]
    publish("shape", ["", *shares.values()], rows, keep)


if __name__ == "__main__":
    parser, found = parser_of(__doc__), {}
    parser.add_argument("data", nargs="*", default=_DATA)
    for data in parser.parse_args().data:
        parts, model = Parts.load(data), ssol.load(model_folder(data, f"default-{param('horizon')}") / "model", "cpu")
        found[data] = compare(parts, model, origins_of_test(parts, model.horizon, _WINDOWS))
        print(data, found[data].round(4).to_string(), sep="\n", flush=True)
    publish_scores(found, list(found) == _DATA)
