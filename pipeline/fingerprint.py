"""One small file that stands for many source files, so that dvc.yaml lists them once."""

from pathlib import Path

from ruamel.yaml import YAML

from pipeline.stage import CODE, run_stage, sha256_of
from ssol.files import write_text


def sources(kind: str) -> list[Path]:
    """The files that the stage `<kind>_code` depends on."""
    deps = map(Path, YAML(typ="safe").load(Path("dvc.yaml"))["stages"][f"{kind}_code"]["deps"])
    return sorted(file for dep in deps for file in (dep.rglob("*.py") if dep.is_dir() else [dep]))


def fingerprint(kind: str) -> None:
    CODE.mkdir(parents=True, exist_ok=True)
    write_text(CODE / kind, "".join(f"{sha256_of(file)}  {file.as_posix()}\n" for file in sources(kind)))


if __name__ == "__main__":
    run_stage(fingerprint)
