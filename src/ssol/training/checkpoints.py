"""Checkpoints of the training loop: named tensors and a JSON header in one `.npz` file, with no pickle."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ssol.files import atomic_path

FORMAT_VERSION = 1


def save_checkpoint(path: Path, header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    arrays: dict[str, Any] = {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
    arrays["header"] = np.array(json.dumps({"format_version": FORMAT_VERSION, **header}))
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as temporary:
        np.savez(temporary, **arrays)


def load_checkpoint(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]] | None:
    """None if there is nothing to resume from. Starting afresh gives the same result, so damage is no error."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].item())
            tensors = {name: torch.from_numpy(archive[name]) for name in archive.files if name != "header"}
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None
    return (header, tensors) if header.get("format_version") == FORMAT_VERSION else None
