import runpy
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("file", ["pipeline/cost.py", "benchmarks/memory.py", "benchmarks/startup.py"])
def test_it_imports_without_the_module_that_windows_lacks(file, monkeypatch):
    monkeypatch.setitem(sys.modules, "resource", None)
    names = runpy.run_path(str(Path(__file__).parents[2] / file))
    assert (names["peak_mib"]() if "peak_mib" in names else names["processor_seconds"]("-c", "sum(range(10**7))")) > 0
