"""For each kind of stage, a digest of the source that can move its numbers, found by following its imports."""

import ast
import hashlib
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from pipeline.stage import CODE, run_stage, sha256_of
from ssol.config import RECIPES
from ssol.files import write_text

MOVE_NO_NUMBER = (
    *(f"pipeline/{name}.py" for name in ("cost", "flow", "publishing", "stage")),
    *(f"src/ssol/{name}.py" for name in ("errors", "files", "limits", "messages")),
    *(f"src/ssol/model/{name}.py" for name in ("devices", "inference/heldout", "integrity", "model", "record")),
    *(f"src/ssol/model/{name}.py" for name in ("resuming", "trained")),
    "src/ssol/report/",
    "src/ssol/tables/",
)
"""They carry, check or report numbers. Only `split` reads a table, and it depends on the reader itself."""

_NETS, _TRAINING = "src/ssol/nets/", "src/ssol/training/"
_WHOLE_WINDOWS = (
    *(_NETS + name for name in ("denoisers/bands.py", "standardising.py")),
    _TRAINING + "stream.py",
    "src/ssol/recipes.py",
)
ONLY_FOR = {
    "default": (
        *(f"{_NETS}conditioners/{name}.py" for name in ("blend", "forecasting", "known", "location", "prior")),
        *(_NETS + name for name in ("conditioners/spread.py", "conditioners/weigher.py", "experts/", "shipped.py")),
        *(_NETS + name for name in ("denoisers/colouring.py", "denoisers/ties.py")),
        *(_TRAINING + name for name in ("blending.py", "lessons.py", "tuning.py")),
    ),
    "paper": _WHOLE_WINDOWS,
    "scored": _WHOLE_WINDOWS,
    "imputation": (
        *(f"{_NETS}conditioners/{name}.py" for name in ("imputing", "related")),
        _TRAINING + "masks.py",
        "src/ssol/recipes.py",
    ),
}
"""Source that every kind of model imports, and only some run."""

READS = {
    "src/ssol/nets/shipped.py": ("src/ssol/data/prior.npz",),
    "src/ssol/recipes.py": ("metrics/published/settings.csv",),
    "benchmarks/peers/environment.py": ("benchmarks/peers/requirements.txt",),
    "benchmarks/peers/stage.py": ("benchmarks/peers/worker.py", "benchmarks/peers/entrants/published.py"),
}
"""What a file opens or starts, and no import shows."""

DIGESTS = {
    **{f"{job}-{name}": (name, f"pipeline/{job}.py") for job in ("train", "evaluate", "checks") for name in RECIPES},
    "horizons": ("default", "pipeline/horizons.py"),
    "ablations": ("scored", "pipeline/ablations.py"),
    "imputation": ("imputation", "pipeline/imputation.py"),
    "references": ("default", "pipeline/references.py"),
    "baselines": ("", "pipeline/baselines.py"),
    "peer": ("", "benchmarks/peers/stage.py"),
    "suite": ("default", "src/ssol/model/fitting.py", "src/ssol/model/inference/forecasts.py"),
}
"""The kind of model that each stage runs, and the files that it starts from."""


@cache
def _modules_in(source: bytes) -> set[str]:
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            found |= {str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)}
    return {module for module in found if module.startswith(("ssol.", "pipeline.", "benchmarks."))}


def _imported(file: str) -> Iterator[str]:
    for module in _modules_in(Path(file).read_bytes()):
        stem = "src/" * module.startswith("ssol.") + module.replace(".", "/")
        yield from filter(os.path.isfile, (f"{stem}.py", f"{stem}/__init__.py"))


def sources(name: str) -> list[str]:
    kind, *waiting = DIGESTS[name]
    of_others = {path for paths in ONLY_FOR.values() for path in paths} - {*ONLY_FOR.get(kind, ())}
    found: set[str] = set()
    while waiting:
        if (file := waiting.pop()) not in found and not file.startswith((*MOVE_NO_NUMBER, *of_others)):
            found.add(file)
            waiting += [*READS.get(file, ()), *(_imported(file) if file.endswith(".py") else ())]
    return sorted(found)


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node


def digest_of(file: str) -> str:
    """Comments, docstrings and layout count for nothing."""
    return _of_code(Path(file).read_bytes()) if file.endswith(".py") else sha256_of(Path(file))


@cache
def _of_code(source: bytes) -> str:
    return hashlib.sha256(ast.unparse(_WithoutDocstrings().visit(ast.parse(source))).encode()).hexdigest()


def fingerprint() -> None:
    CODE.mkdir(parents=True, exist_ok=True)
    for name in DIGESTS:
        write_text(CODE / name, "".join(f"{digest_of(file)[:12]} {file}\n" for file in sources(name)))


if __name__ == "__main__":
    run_stage(fingerprint)
