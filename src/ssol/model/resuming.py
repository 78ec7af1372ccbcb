"""Which folder holds a fit's checkpoints, also where an earlier release began the fit."""

import hashlib
import json

import numpy as np

from ssol.config import Settings, preset
from ssol.model.model import Model
from ssol.training.rows import Rows

_FIRST_FORECAST_DEFAULTS = {
    "location": {"batch_size": 64, "patience": 5},
    "spread": {"batch_size": 48, "patience": 5},
    "denoiser": {"steps": 900},
    "operator": {"steps": 500, "pairs": 2500},
}


def presets_ever(recipe: str, task: str) -> list[Settings]:
    """Today's, then those that a killed fit may have begun with. The first `paper` trained wrongly, and is left out."""
    today = preset(recipe, task)
    return [today, today.changed(_FIRST_FORECAST_DEFAULTS)] if (recipe, task) == ("default", "forecast") else [today]


def fingerprint(model: Model, rows: Rows, settings: Settings, effort: float, held: int) -> str:
    """Checkpoints of other data, settings or starting weights lie elsewhere, so none is resumed by mistake."""
    facts = [model.schema.to_json(), settings.to_json(), effort, model.record.seed, held, model.network.device.type]
    digest = hashlib.sha256(json.dumps(facts).encode())
    for tensor in (*vars(rows).values(), *model.network.state_dict().values()):
        digest.update(np.ascontiguousarray(tensor.cpu().numpy()).tobytes())
    return digest.hexdigest()[:16]
