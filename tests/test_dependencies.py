"""Every lower bound in pyproject.toml is a version that the tests run with."""

import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def versions(lines, operator):
    needs = (Requirement(line) for line in lines if not line.startswith("#"))
    return {(need.name, part.version) for need in needs for part in need.specifier if part.operator == operator}


def test_each_bound_is_pinned_in_the_older_environment_or_in_the_main_one():
    lowest = subprocess.check_output([sys.executable, ROOT / ".ci/lowest.py"], text=True).split()
    older, main = versions(lowest, "=="), versions((ROOT / "constraints.txt").read_text().splitlines(), "==")
    assert len(older) == len(lowest) == len(PROJECT["dependencies"]) - 1 and "torch" in dict(main - older)
    for needs in (PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()):
        assert versions(needs, ">=") <= older | main
