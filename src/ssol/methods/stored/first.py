"""Format 1: its three models, which did not name their parts, and its checkpoints.

The setting `pretrained` off still fits the first model. A checkpoint's folder was named by a hash of the fit's whole
start, and held nothing else of it.
"""

import hashlib
import json
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ssol.config import Settings, preset, with_changes
from ssol.errors import InputError
from ssol.methods.forecaster.method import Forecaster
from ssol.methods.forecaster.table import ForecastConditioner
from ssol.methods.imputer import GapConditioner, Imputer, ImputerNetwork
from ssol.methods.marginals import MarginalsTrainer
from ssol.methods.method import Method, Start
from ssol.methods.paper import Paper, PaperNetwork
from ssol.methods.stored.tuned import PlainImputer, TunedForecaster
from ssol.nets.block import Block, FrequencyAwareBlock
from ssol.nets.network import ConditionedNetwork
from ssol.nets.quantiles import knot_scores
from ssol.nets.windows import Conditioning, Layout, Windows
from ssol.prepare.planning import Request
from ssol.training.loop import save_checkpoint

_LOOP = {"steps": 2000, "learning_rate": 1e-3, "ema": 0.999, "patience": 20}
_EDM_BLOCK = {"log_sigma_mean": 1.5, "log_sigma_std": 2.0}
FIRST_PAPER = {"batch_rows": 1_000_000, "denoiser": _LOOP | _EDM_BLOCK, "operator": _LOOP}
"""The only defaults that 0.1.0 and 0.2.0 had otherwise than 0.3.0."""

_THIRD: dict[type[Method], type[Method]] = {Forecaster: TunedForecaster, Imputer: PlainImputer}

# What went into the hash, in its order. Fits without the prior left out what follows the bar.
_HASHED = {
    "schema": "layout channels targets frequency cycle_anchor reading known calendar scaling bounds | counts items",
    "layout": "task channels lookback horizon cycles anchored pooled known"
    " | pretrained periods drivers table_lookback items",
    "known": "columns holidays | days",
    "settings": "recipe conditioned calibrated antithetic batch_rows location spread denoiser operator"
    " | pretrained refit prior",
}


class TableNetwork(ConditionedNetwork):
    """The table's own network, with no prior beside it."""

    parts = ("table", "block")
    conditioner: ForecastConditioner

    def __init__(self, layout: Layout, settings: Settings, seed: int = 0) -> None:
        super().__init__(layout, settings, seed, lambda: ForecastConditioner(layout, settings))
        self._add_score_blocks(self.conditioner.context, seed)


class FirstImputerNetwork(ImputerNetwork):
    """It does not look at related series."""

    parts = ("gaps", "block")
    conditioner_kind = GapConditioner


class FirstPaperNetwork(PaperNetwork):
    """The default's block, on windows that are not scaled."""

    parts = ("block",)

    def _block(self) -> Block:
        return FrequencyAwareBlock(self.settings.denoiser, self.layout.channels, self.length, 1, gaps=False)

    def condition(self, windows: Windows) -> tuple[Tensor, Conditioning]:
        seen = ~windows.values.isnan()
        knots = knot_scores(seen.device)[:, None, None].expand(len(seen), -1, seen.shape[1], self.layout.targets)
        return knots, Conditioning(seen.float().mean(-1, keepdim=True), seen, windows.values.nan_to_num(0.0))

    def _scaled(self, windows: Windows, truth: Tensor) -> Tensor:
        return truth.clamp(-1000, 1000)

    def unit(self, conditioning: Conditioning) -> float:
        return 1


class TableOnly(Method):
    network_kind = TableNetwork
    trainer_kind = MarginalsTrainer


class FirstImputer(PlainImputer):
    network_kind = FirstImputerNetwork


class FirstPaper(Paper):
    network_kind = FirstPaperNetwork


def first_method(settings: Settings, task: str) -> type[Method]:
    return FirstPaper if not settings.conditioned else TableOnly if task == "forecast" else FirstImputer


def released_name(start: Start, request: Request, effort: float) -> str:
    """The folder in which releases up to 0.3.0 kept this fit."""
    (plan, network, trainer), with_prior = start, start.network.settings.pretrained

    def as_hashed(section: str, content: dict[str, Any]) -> dict[str, Any]:
        always, _, more = _HASHED[section].partition("|")
        return {name: content[name] for name in (always + more * with_prior).split() if name in content}

    schema, settings = as_hashed("schema", plan.schema.to_json()), as_hashed("settings", network.settings.to_json())
    schema["layout"] = as_hashed("layout", schema["layout"] | {"pretrained": True})
    schema["known"] = as_hashed("known", schema["known"])
    for column in () if with_prior else schema["known"]["columns"]:
        del column["seen"]
    for name, usual in (("crps_weight", 0), ("composition_weight", 1)):
        if settings["operator"][name] == usual:
            del settings["operator"][name]
    facts = [schema, settings, effort, request.seed, plan.held, network.device.type]
    digest = hashlib.sha256(json.dumps(facts).encode())
    rows = {} if trainer is None else vars(replace(trainer.training.rows))
    for tensor in (*(part for part in rows.values() if part is not None), *network.state_dict().values()):
        digest.update(np.ascontiguousarray(tensor.cpu().numpy()).tobytes())
    return digest.hexdigest()[:16]


def released_starts(method: Method) -> Iterator[Start]:
    """As 0.3.0 and then 0.1.0 would have begun the same fit, where they could have."""
    request = method.request
    defaults = preset(request.recipe, request.task)
    first = defaults.changed(FIRST_PAPER if request.recipe == "paper" else {})
    kinds = _THIRD.get(type(method), type(method)), first_method(with_changes(first, request.settings), request.task)
    for kind, settings in zip(kinds, (defaults, first), strict=True):
        released = kind(method.panel, request, method.device)
        released.sees_kinds = False
        with suppress(InputError):
            yield released.begin(settings)


def convert_checkpoints(released: Path, folder: Path) -> None:
    """Write each loop's checkpoint as today's. A damaged one is left out, and its loop begins again."""
    for path in released.glob("*.npz"):
        with suppress(ValueError, KeyError, EOFError, zipfile.BadZipFile), path.open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))
            header, tensors = json.loads(arrays.pop("header").item()), map(torch.from_numpy, arrays.values())
            save_checkpoint(folder / f"{path.stem}.safetensors", header, dict(zip(arrays, tensors, strict=True)))
