"""The model folder: `model.json` and `weights.safetensors`. Nothing in it is a pickle."""

import hashlib
import json
import math
import shutil
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError

from ssol.config import Settings
from ssol.errors import ModelError, OutputError, SsolError
from ssol.files import PathLike, check_folder_writable, staging, write_json
from ssol.inference.record import TrainingRecord
from ssol.limits import MAX_WINDOW
from ssol.messages import listed
from ssol.methods.choice import PARTS, method_of
from ssol.methods.forecaster.combiner import migrated
from ssol.methods.stored.first import first_method
from ssol.nets.network import Network
from ssol.prepare.schema import Schema

FORMAT_VERSION = 4
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
_ANY_WIDTH, _ANY_DEPTH = 1024, 64


def check_model_output(path: PathLike) -> None:
    """Raise now if a model could not be saved here. Only an empty folder or another model is ever replaced."""
    folder = Path(path)
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"Cannot save the model as {folder}: that is a file; choose another name.")
    if folder.is_dir() and {entry.name for entry in folder.iterdir()} - {DESCRIPTION, WEIGHTS}:
        raise OutputError(f"Cannot save the model as {folder}: that folder holds other files; choose another name.")
    check_folder_writable(folder.resolve())


def _set_aside(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.previous")


def save_model(path: PathLike, schema: Schema, network: Network, record: TrainingRecord) -> None:
    check_model_output(path)
    folder = Path(path).resolve()
    previous = _set_aside(folder)
    weights = safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()})
    parts = {name: PARTS[name] for name in network.parts}
    content = {"parts": parts, "settings": network.settings.to_json(), **schema.to_json(), "training": record.to_json()}
    try:
        with staging(folder) as fresh:
            fresh.mkdir()
            (fresh / WEIGHTS).write_bytes(weights)
            checksum = hashlib.sha256(weights).hexdigest()
            write_json(fresh / DESCRIPTION, {"format_version": FORMAT_VERSION, "weights_sha256": checksum, **content})
            # A folder cannot be renamed over another. After a kill between the two renames, loading finds the old one.
            if folder.exists():
                shutil.rmtree(previous, ignore_errors=True)
                folder.rename(previous)
            fresh.rename(folder)
            shutil.rmtree(previous, ignore_errors=True)
    except OSError as error:
        raise OutputError(f"Cannot save the model as {path}: {error.strerror}; choose another place.") from error


def load_model(path: PathLike) -> tuple[Schema, Network, TrainingRecord]:
    folder = Path(path).resolve()
    if not folder.exists() and _set_aside(folder).is_dir():
        folder = _set_aside(folder)
    if not (folder / DESCRIPTION).is_file():
        raise ModelError(f"There is no model at {path}: it has no {DESCRIPTION}; give a folder that `ssol fit` wrote.")
    try:
        content = _parse((folder / DESCRIPTION).read_text(encoding="utf-8"))
        if content["format_version"] > FORMAT_VERSION:
            raise ModelError(
                f"The model at {path} has format version {content['format_version']}, newer than the "
                f"{FORMAT_VERSION} that this ssol reads; upgrade ssol."
            )
        if newer := [name for name, version in content.get("parts", {}).items() if version != PARTS.get(name)]:
            raise ModelError(f"The model at {path} has a {listed(newer)} that this ssol does not know; upgrade ssol.")
        return _assemble(content, (folder / WEIGHTS).read_bytes())
    except ModelError:
        raise
    except (
        OSError,
        ValueError,
        ArithmeticError,
        LookupError,
        TypeError,
        AttributeError,
        RuntimeError,
        SafetensorError,
        SsolError,
    ) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).partition("\n")[0].rstrip(".:")
        raise ModelError(f"The model at {path} is damaged ({cause}); restore it from a copy, or fit again.") from error


def _parse(text: str) -> Any:
    def finite(number: str) -> float:
        if not math.isfinite(float(number)):
            raise ValueError(f"it holds the number {number[:20]}")
        return float(number)

    return json.loads(text, parse_float=finite, parse_constant=finite)


def _assemble(content: dict[str, Any], weights: bytes) -> tuple[Schema, Network, TrainingRecord]:
    if hashlib.sha256(weights).hexdigest() != content["weights_sha256"]:
        raise ValueError(f"{WEIGHTS} does not match its checksum")
    settings, tensors = Settings(pretrained=False).changed(content["settings"]), safetensors.torch.load(weights)
    parts = content["parts"] if content["format_version"] > 1 else ()
    method = method_of(parts) if parts else first_method(settings, content["layout"]["task"])
    schema, record = method.schema_kind.from_json(content), TrainingRecord.from_json(content["training"])
    # Before the network is built, which would take the memory and the time that these describe.
    widest = max(_ANY_WIDTH, *(max(tensor.shape, default=0) for tensor in tensors.values()))
    too_wide = any(getattr(section, "width", 0) > widest for section in vars(settings).values())
    faults = schema.faults() | {
        "it describes a larger network than the weights hold": too_wide
        or settings.denoiser.layers > max(_ANY_DEPTH, len(tensors)),
        "the wavelet level is out of range": settings.denoiser.wavelet_level > MAX_WINDOW,
    }
    if cause := next((cause for cause, found in faults.items() if found), None):
        raise ValueError(cause)
    network = method.build(schema.layout, settings, parts)
    tensors = migrated(tensors, network)
    shapes = [{(name, one.shape) for name, one in its.items()} for its in (network.state_dict(), tensors)]
    if misfits := shapes[0] ^ shapes[1]:
        raise ValueError(f"the weights do not fit it at {min(misfits)[0]!r}")
    network.load_state_dict(tensors)
    return schema, network, record
