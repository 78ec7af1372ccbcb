import subprocess
import sys
import time
from pathlib import Path

import pytest

from ssol import load
from ssol.training import loop

FIT = "fit my.csv --horizon 6h --lookback 24 --effort 0.01"


def test_an_interrupted_fit_resumes_and_ends_as_an_unbroken_one(ssol, monkeypatch):
    descend, steps, line = loop._State.descend, [], f"{FIT} --recipe scored"
    ssol(f"{line} --out unbroken")

    def counted(state, loss):
        steps.append(None)
        if len(steps) == limit:
            raise KeyboardInterrupt
        return descend(state, loss)

    monkeypatch.setattr(loop._State, "descend", counted)
    first, second = load("unbroken").record.curves.values()
    total, limit = first[-1].step + second[-1].step, first[-1].step + second[0].step + 1
    ssol(f"{line} --out resumed --checkpoints progress", status=130)
    assert not Path("resumed").exists()
    ssol(f"{line} --out resumed --checkpoints progress")
    assert limit > 1 and len(steps) == total + 1  # Only the step that was cut short is taken again.
    assert not list(Path("progress").iterdir())
    assert Path("resumed/weights.safetensors").read_bytes() == Path("unbroken/weights.safetensors").read_bytes()


@pytest.mark.system
def test_a_killed_fit_leaves_no_model_and_then_resumes(ssol):
    line = "fit my.csv --horizon 6h --lookback 24 --recipe scored --effort 0.1 --quiet"
    command = [sys.executable, "-m", "ssol", *line.split(), "--out", "resumed", "--checkpoints", "progress"]
    with subprocess.Popen(command) as process:
        deadline = time.monotonic() + 600
        while process.poll() is None and time.monotonic() < deadline and not list(Path().glob("progress/*/[!.]*")):
            time.sleep(0.01)
        process.kill()
    assert list(Path().glob("progress/*/[!.]*")) and not Path("resumed").exists()
    ssol(f"{line} --out resumed --checkpoints progress")
    ssol(f"{line} --out unbroken")
    assert Path("resumed/weights.safetensors").read_bytes() == Path("unbroken/weights.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("table", "model", "task"), [("my.csv", "model", "forecast"), ("data.csv", "filler", "impute")]
)
def test_a_warm_start_may_replace_its_own_model(ssol, table, model, task):
    before = load(model)
    with Path(table).open("a") as file:
        file.write("2024-01-13 00:00:00,80,1,40\n")
    assert ssol(f"fit {table} --from {model} --out {model} --quiet") == ("", "")
    after = load(model)
    assert (after.task, after.lookback, after.horizon) == (task, before.lookback, before.horizon)
    assert after.record.seen_until > before.record.seen_until
