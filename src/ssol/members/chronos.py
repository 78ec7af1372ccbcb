"""Chronos-2 as a member. Only its configuration and its safetensors are ever fetched or read."""

import hashlib
import json
import re
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from ssol.errors import ModelError, SettingError
from ssol.files import PathLike
from ssol.messages import log, quoted

NAME, _REPOSITORY = "chronos-2", "amazon/chronos-2"
_FILES = ["config.json", "model.safetensors"]
_SHAPE = ["chronos_config", "d_model", "d_kv", "d_ff", "num_layers", "num_heads", "vocab_size", "pad_token_id"]
_SHAPE += ["feed_forward_proj", "layer_norm_epsilon", "rope_theta"]
_BATCH_SERIES = 32


def whole_name(given: PathLike, folder: PathLike = ".") -> str:
    """A folder of weights by its absolute path, so that a model finds it from anywhere."""
    return NAME if given == NAME else str((Path(folder) / Path(given).expanduser()).absolute())


def find_weights(name: str, revision: str | None = None) -> tuple[Path, str]:
    """Their folder and their revision: the hub's commit, or the checksum of a folder's files."""
    if name != NAME and not all((Path(name) / file).is_file() for file in _FILES):
        raise SettingError(
            f"There is no member {name!r}; give {NAME}, or a folder that holds its {' and '.join(_FILES)}."
        )
    if find_spec("chronos") is None:
        raise SettingError("A Chronos-2 member needs more packages; run `pip install 'ssol[chronos]'`.")
    if name == NAME:
        folder = _fetched(revision)
        return folder, folder.name
    digest = hashlib.sha256()
    for file in _FILES:
        with (Path(name) / file).open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    if revision not in (None, digest.hexdigest()):
        raise ModelError(f"The weights in {name} are not those that the model was fitted with; restore them, or refit.")
    return Path(name), digest.hexdigest()


def _fetched(revision: str | None) -> Path:
    """From the cache, so that a machine which has the weights needs no network."""
    from huggingface_hub import snapshot_download

    if revision is not None and not re.fullmatch(r"[0-9a-f]{40}", revision):
        raise ModelError(f"The model's {NAME} has the revision {quoted(revision)}, which is no commit; fit again.")
    for is_cached in (True, False):
        try:
            folder = Path(
                snapshot_download(_REPOSITORY, revision=revision, allow_patterns=_FILES, local_files_only=is_cached)
            )
        except Exception as error:  # The hub's client raises its own kinds, and those of its HTTP library.
            log.debug("%s", error)
        else:
            if all((folder / file).is_file() for file in _FILES):
                return folder
        if is_cached:
            log.info("Fetching the weights of %s, about 480 MB.", _REPOSITORY)
    raise SettingError(
        f"The weights of {_REPOSITORY} are not cached and cannot be downloaded; "
        "connect to huggingface.co once, or give a folder of them as the member."
    )


class Chronos:
    def __init__(self, folder: Path, device: torch.device) -> None:
        from chronos import Chronos2Model, Chronos2Pipeline
        from chronos.chronos2 import Chronos2CoreConfig
        from transformers.utils import logging

        had_bars = logging.is_progress_bar_enabled()
        logging.disable_progress_bar()  # It would be drawn into logs, and under --quiet.
        try:
            # transformers is not shown the folder: a configuration can name other files, and kernels on the hub.
            stated, tensors = json.loads((folder / _FILES[0]).read_bytes()), load_file(folder / _FILES[1])
            config = Chronos2CoreConfig(**{name: stated[name] for name in _SHAPE if name in stated})
            model, loading = Chronos2Model.from_pretrained(
                None, config=config, state_dict=tensors, output_loading_info=True
            )
            if loading["missing_keys"]:
                raise ValueError(f"{min(loading['missing_keys'])} is missing")
        except Exception as error:  # transformers raises many kinds
            cause = str(error).partition("\n")[0].rstrip(".")
            raise SettingError(f"Cannot read {folder} as Chronos-2 ({cause}); fetch its weights again.") from error
        finally:
            if had_bars:
                logging.enable_progress_bar()
        self.pipeline = Chronos2Pipeline(model.to(device))

    def __call__(
        self, histories: list[np.ndarray], known: list[np.ndarray], horizon: int, levels: Sequence[float]
    ) -> np.ndarray:
        quantiles = np.empty((len(histories), len(levels), horizon, histories[0].shape[1]))
        order = np.argsort([len(history) for history in histories])  # so that little time goes on padding
        inputs, centres, scales = zip(*(_prepared(histories[at], known[at]) for at in order), strict=True)
        found = self.pipeline.predict_quantiles(list(inputs), horizon, list(levels), batch_size=_BATCH_SERIES)[0]
        for at, its, centre, scale in zip(order, found, centres, scales, strict=True):
            quantiles[at] = centre + scale * its.numpy().T
        return quantiles


def _prepared(history: np.ndarray, known: np.ndarray) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
    """One input, and its units: float32 would lose the moves of a series that lies far from zero."""
    low, high = np.fmin.reduce(history), np.fmax.reduce(history)
    scale, (rows, channels) = np.where(high > low, high - low, 1), history.shape
    known = known[:, np.ptp(known[:rows], axis=0) > 0]  # Each costs as much as a channel, and a still one says nothing.
    future = np.full((len(known) - rows, channels), np.nan)
    past, ahead = np.hstack(((history - low) / scale, known[:rows])), np.hstack((future, known[rows:]))
    tensors = {"context": torch.tensor(past.T).float(), "future_covariates": torch.tensor(ahead.T).float()}
    counts = {"n_targets": channels, "n_covariates": known.shape[1], "n_future_covariates": known.shape[1]}
    return tensors | counts, low, scale


@lru_cache(2)
def open_chronos(name: str, revision: str, device: torch.device) -> Chronos:
    """A champion and its challenger share one copy."""
    return Chronos(find_weights(name, revision)[0], device)
