"""The numbers under `revisions` in params.yaml stand for code, and so must move when its output does."""

import re
import shutil

import numpy as np
import pytest

from pipeline.stage import overlaid
from tests.pipeline import recipe_runs
from tests.pipeline.recipe_runs import ROOT, RUNS, record_of, revisions

# Shares of the largest value. Processors were seen to differ by 8e-4 for `default`, and by 2e-4 for the others.
TOLERANCES = dict.fromkeys(RUNS, 1e-3) | {"default": 4e-3, "suite": 4e-3, "scoring": 1e-5}


def check(name):
    cure = f"If that is meant, raise its revision and record it: python -m tests.pipeline.recipe_runs {name}"
    assert record_of(name).exists(), f"revisions.{name} has no recorded output. {cure}"
    now, recorded = RUNS[name](), np.load(record_of(name))
    moved = np.abs(now - recorded).max() / np.abs(recorded).max() if now.shape == recorded.shape else np.inf
    assert moved <= TOLERANCES[name], f"The output of {name} moved by {moved:.1e} of its largest value. {cure}"


@pytest.mark.parametrize("name", RUNS)
def test_an_output_moves_only_with_its_revision(name):
    check(name)


def test_a_moved_output_fails_until_the_command_has_raised_its_revision(tmp_path, monkeypatch):
    shutil.copy(ROOT / "params.yaml", tmp_path)
    shutil.copy(record_of("scoring"), tmp_path)
    before, output = revisions(), RUNS["scoring"]()
    monkeypatch.setattr(recipe_runs, "ROOT", tmp_path)
    monkeypatch.setattr(recipe_runs, "RECORDS", tmp_path)
    monkeypatch.setitem(RUNS, "scoring", lambda: 1.001 * output)
    with pytest.raises(AssertionError, match="recipe_runs scoring"):
        check("scoring")
    recipe_runs.raise_revision("scoring")
    check("scoring")
    assert revisions() == before | {"scoring": before["scoring"] + 1} and len(list(tmp_path.glob("*.npy"))) == 1


def test_each_revision_has_a_run_and_makes_a_stage_stale():
    stages = "".join((ROOT / name).read_text() for name in ("dvc.yaml", "prior/dvc.yaml"))
    assert set(revisions()) == {*RUNS, "peers"} == {"paper", *re.findall(r"revisions\.(\w+)", stages)}
    assert "revisions.${item.recipe}" in stages


def test_sections_merge_and_all_else_is_replaced():
    base = {"refit": False, "batch_rows": 8, "denoiser": {"steps": 5, "basis": "db1"}, "operator": {"steps": 5}}
    changes = {"batch_rows": 0, "denoiser": {"basis": "fourier"}, "operator": None, "conditioner": {"steps": 1}}
    assert overlaid(base, changes) == {"refit": False, **changes, "denoiser": {"steps": 5, "basis": "fourier"}}
    assert (base["batch_rows"], base["denoiser"]) == (8, {"steps": 5, "basis": "db1"})
