"""Print each dependency pinned to its lower bound, for pip. torch is left out: the main environment runs its bound."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
print(*(need.replace(">=", "==") for need in project["dependencies"] if not need.startswith("torch")), sep="\n")
