"""The pretrained weights that come with the package."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ssol.errors import SettingError
from ssol.files import atomic_path
from ssol.methods.forecaster.combiner import migrated

PATH = Path(__file__).parents[2] / "data" / "prior.npz"


def save_prior(module: nn.Module, path: Path = PATH) -> None:
    with atomic_path(path) as temporary:
        np.savez(temporary, **{name: weight.half().numpy() for name, weight in module.state_dict().items()})


@cache
def _weights(path: Path) -> dict[str, Tensor]:
    with np.load(path, allow_pickle=False) as archive:
        return {name: torch.from_numpy(archive[name]) for name in archive.files}


def load_prior(prior: nn.Module) -> None:
    weights = migrated(_weights(PATH), prior)
    if prior.get_parameter("combiner.enter.bias").shape != (width := weights["combiner.enter.bias"].shape):
        raise SettingError(f"The shipped prior has a width of {width[0]}; leave prior.width at that.")
    prior.load_state_dict(prior.state_dict() | weights)
