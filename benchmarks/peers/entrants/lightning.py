"""The trainer settings that DeepAR and NHITS share."""

from pathlib import Path
from typing import Any


def trainer_options(device: str, folder: Path) -> dict[str, Any]:
    """No logger and no progress bar, which would be timed too."""
    kind, _, index = device.partition(":")
    return {
        "accelerator": kind,
        "devices": [int(index)] if index else 1,
        "default_root_dir": str(folder),
        "logger": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
