"""The peers' own virtual environment. They need an older pandas than ssol does, so the two cannot share one."""

import os
import subprocess
import sys
from pathlib import Path

from ssol.errors import SettingError

ROOT = Path(__file__).resolve().parents[2]
REQUIREMENTS = Path(__file__).with_name("requirements.txt")
_FOLDER = ROOT / ".venv-peers"
_NO_TELEMETRY = {"DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "RAY_USAGE_STATS_ENABLED": "0"}


def pinned_version(package: str) -> str:
    lines = REQUIREMENTS.read_text().splitlines()
    return next(line.split("==")[1] for line in lines if line.startswith(f"{package}=="))


def peers_python() -> Path:
    """The environment's interpreter, after building it if it is absent or its requirements have changed."""
    python, installed = _FOLDER / "bin" / "python", _FOLDER / "installed.txt"
    if installed.exists() and installed.read_text() == REQUIREMENTS.read_text():
        return python
    print(f"Building {_FOLDER.name}, which takes a few minutes and 2 GB or more.", file=sys.stderr)
    pip = [python, "-m", "pip", "install", "--quiet"]
    # torch goes first and alone, so that no peer's requirements pick another build of it.
    commands = [[sys.executable, "-m", "venv", _FOLDER], [*pip, f"torch=={pinned_version('torch')}"]]
    for command in (*commands, [*pip, "-r", REQUIREMENTS]):
        if subprocess.run(command, check=False).returncode:
            raise SettingError(f"Could not build {_FOLDER.name}; mend what pip reports above and run this again.")
    installed.write_text(REQUIREMENTS.read_text())
    return python


def worker_variables(threads: int) -> dict[str, str]:
    limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    return {**os.environ, **_NO_TELEMETRY, **limits}
