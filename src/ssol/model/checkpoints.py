"""An unfinished fit on disk: the model as it began, and each training loop's latest state.

The folder is named by the table and the user's arguments alone, so the same call finds it whatever the defaults become.
"""

import hashlib
import json
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ssol.errors import ModelError
from ssol.files import write_json
from ssol.inference.record import TrainingRecord
from ssol.methods.choice import method_of
from ssol.methods.method import Method, Start
from ssol.methods.stored import checkpoints as released
from ssol.model.storage import load_model, save_model
from ssol.nets.network import Network

FORMAT_VERSION = 2
_FACTS, _START = "fit.json", "start"


def folder_name(method: Method, earlier: Network | None) -> str:
    panel = method.panel
    asked = [asdict(method.request), method.device.type, panel.channels, panel.targets, panel.grid.to_json()]
    digest = hashlib.sha256(json.dumps(_given(asked), default=str).encode())
    for item in panel.items:
        rows = item.timestamps if item.known is None else item.known
        digest.update(repr(item.id).encode() + pd.util.hash_pandas_object(rows).to_numpy().tobytes())
        digest.update(np.ascontiguousarray(item.values).data)
    for tensor in () if earlier is None else earlier.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def _given(part: Any) -> Any:
    """Without the options that were left out, of which a later release may have more."""
    if isinstance(part, Mapping):
        return {str(name): _given(one) for name, one in part.items() if not isinstance(one, tuple | None) or one}
    return [_given(one) for one in part] if isinstance(part, list) else part


def kept_start(folder: Path, method: Method, warm: bool) -> Start | None:
    """None if there is none. Beginning again gives the same result, so damage is no error."""
    with suppress(OSError, ValueError, KeyError, ModelError):
        facts = json.loads((folder / _FACTS).read_bytes())
        if facts["format_version"] == FORMAT_VERSION:
            schema, network, _ = load_model(folder / _START)
            kind = method_of(network.parts)
            return kind(method.panel, method.request, method.device).resume(schema, network, facts["held"], warm)
    return None


def keep_start(folder: Path, method: Method, start: Start, warm_effort: float | None) -> Start:
    """The start to go on from: this one, unless an earlier release began the fit with its own."""
    shutil.rmtree(folder, ignore_errors=True)
    old = None
    if any(folder.parent.glob("*/*.npz")):
        for candidate in [start] if warm_effort else released.released_starts(method):
            if (
                place := folder.with_name(released.released_name(candidate, method.request, warm_effort or 1.0))
            ).is_dir():
                old, start = place, candidate
                break
    folder.mkdir(parents=True)
    record = TrainingRecord.of(method.panel, start.plan.ends, method.request.seed, method.device)
    save_model(folder / _START, start.plan.schema, start.network, record)
    if old is not None:
        released.convert(old, folder)
    write_json(folder / _FACTS, {"format_version": FORMAT_VERSION, "held": start.plan.held})
    if old is not None:
        shutil.rmtree(old)
    return start
