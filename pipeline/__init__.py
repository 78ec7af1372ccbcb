"""The paper's workflow. dvc.yaml runs each stage with `python -m`, from the project's root."""

import gc
import sys
from importlib.util import find_spec

if find_spec("ssol") is None:
    sys.exit(f"pipeline: {sys.executable} has no ssol; activate the environment first: . .venv/bin/activate")
if sys.argv[0] == "-m":
    gc.set_threshold(50_000)  # at the usual 700, collecting takes a third of the time that a stage's imports do
