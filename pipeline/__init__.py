"""The paper's workflow. dvc.yaml runs each stage as `python -m pipeline.<stage>` from the project's root."""

import sys
from importlib.util import find_spec

if find_spec("ssol") is None:
    sys.exit(f"pipeline: {sys.executable} has no ssol; activate the environment first: . .venv/bin/activate")
