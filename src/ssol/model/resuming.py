"""Which folder holds a fit's checkpoints, also where an earlier release began the fit."""

import hashlib
import json
from dataclasses import replace
from typing import Any

import numpy as np

from ssol.config import OperatorSettings, Settings, preset
from ssol.model.model import Model
from ssol.prepare.planning import Plan, enough_history
from ssol.training.rows import Rows

_RELEASED_LOOP = {"steps": 2000, "learning_rate": 1e-3, "ema": 0.999, "patience": 20}
_RELEASED_PAPER = {
    "batch_rows": 1_000_000,
    "denoiser": _RELEASED_LOOP | {"log_sigma_mean": 1.5, "log_sigma_std": 2.0},
    "operator": _RELEASED_LOOP,
}
_FIRST_FORECAST = {
    "location": {"batch_size": 64, "patience": 5},
    "spread": {"batch_size": 48, "patience": 5},
    "denoiser": {"steps": 900},
    "operator": {"steps": 500, "pairs": 2500},
}
_FIRST_IMPUTE = {"location": {"patience": 5}}
_FIRST_PAPER = _FIRST_FORECAST | {
    "denoiser": {"log_sigma_mean": -1.2, "log_sigma_std": 1.2},
    "operator": {"pairs": 2500},
}


def released_preset(recipe: str, task: str) -> Settings:
    """The defaults of release 0.1.0."""
    return preset(recipe, task).changed(_RELEASED_PAPER if recipe == "paper" else {})


def first_preset(recipe: str, task: str) -> Settings:
    """The first release's defaults."""
    changes = _FIRST_PAPER if recipe == "paper" else _FIRST_FORECAST if task == "forecast" else _FIRST_IMPUTE
    return released_preset(recipe, task).changed({**changes, "pretrained": False})


def with_first_lookback(plan: Plan) -> Plan:
    """For a lookback that was left to the model, the first release's choice."""
    layout = plan.schema.layout
    shorter = replace(plan.schema, layout=replace(layout, lookback=enough_history(layout)))
    return replace(plan, schema=shorter) if layout.horizon else plan


def fingerprint(model: Model, rows: Rows, effort: float, held: int) -> str:
    """Checkpoints of other data, settings or starting weights lie elsewhere, so none is resumed by mistake."""
    schema, settings = model.schema.to_json(), model.settings.to_json()
    schema.pop("span", None)  # which has no bearing on the training
    schema["known"].pop("dates", None)  # The rows hold the same as flags, and earlier releases had none.
    if not model.settings.pretrained:
        _drop_what_serves_the_prior(schema, settings)
    for name in ("crps_weight", "composition_weight"):  # Earlier formats named their folders without these.
        if settings["operator"][name] == getattr(OperatorSettings(), name):
            del settings["operator"][name]
    facts = [schema, settings, effort, model.record.seed, held]
    digest = hashlib.sha256(json.dumps([*facts, model.network.device.type]).encode())
    for tensor in (*(part for part in vars(rows).values() if part is not None), *model.network.state_dict().values()):
        digest.update(np.ascontiguousarray(tensor.cpu().numpy()).tobytes())
    return digest.hexdigest()[:16]


def _drop_what_serves_the_prior(schema: dict[str, Any], settings: dict[str, Any]) -> None:
    """Format 1 named its folders without these."""
    later = [(schema, "counts items"), (schema["layout"], "pretrained periods drivers table_lookback items")]
    later += [(settings, "pretrained refit prior"), *((column, "seen") for column in schema["known"]["columns"])]
    for section, names in later:
        for name in names.split():
            del section[name]
