import sys
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML

import ssol
from pipeline.fingerprint import DIGESTS, MOVE_NO_NUMBER, fingerprint, sources
from pipeline.imputation import score_mask
from pipeline.parts import Parts
from pipeline.protocol import standardised_forecasts
from pipeline.stage import device_name, overlaid
from pipeline.workspace import ROOT
from ssol.panel.items import Panel


@pytest.mark.parametrize("kind", ["default", "paper", "scored", "imputation"])
def test_a_digest_covers_the_source_that_its_stage_runs(kind, monkeypatch):
    monkeypatch.chdir(ROOT)
    values = np.sin(np.arange(600)[:, None] / [3.82, 7.64]) + np.random.default_rng(0).normal(0, 0.1, (600, 2))
    panel, package = Panel.from_array(values, "ab", "2020-01-01", "h"), Path(ssol.__file__).parent
    parts, fit = Parts("toy", panel, (400, 500, 600), ""), ssol.fit

    def watched(work):
        ran = set()
        sys.setprofile(lambda frame, *_: frame.f_code.co_name != "<module>" and ran.add(frame.f_code.co_filename))
        try:
            answer = work()
        finally:
            sys.setprofile(None)
        ours = (Path(file).relative_to(package) for file in ran if Path(file).is_relative_to(package))
        return answer, {name for file in ours if not (name := f"src/ssol/{file.as_posix()}").startswith(MOVE_NO_NUMBER)}

    # Held-out scores go into no result.
    monkeypatch.setattr("ssol.model.fitting.held_out_scores", lambda *_: None)
    asked = {"task": "impute"} if kind == "imputation" else {"horizon": 8, "recipe": kind}
    model, training = watched(lambda: fit(panel, lookback=24, effort=0.005, bounds=None, quiet=True, **asked))
    assert "src/ssol/training/loop.py" in training
    if kind == "imputation":
        scoring = watched(lambda: score_mask(parts, model, np.array([550]), 0.5, 3, 4, 0))[1]
        assert not (training | scoring) - {*sources(kind)}
    else:
        scoring = watched(lambda: list(standardised_forecasts(parts, model, np.array([550]), 4, 0)))[1]
        assert (training - {*sources(f"train-{kind}")}, scoring - {*sources(f"evaluate-{kind}")}) == (set(), set())


def test_the_stage_code_depends_on_all_that_the_stages_import_and_not_on_the_reader(monkeypatch):
    monkeypatch.chdir(ROOT)
    stages = YAML(typ="safe").load(Path("dvc.yaml"))["stages"]
    deps = stages["code"]["deps"]
    assert not {file for name in DIGESTS for file in sources(name) if not any(map(Path(file).is_relative_to, deps))}
    reading = [
        name for name, stage in stages.items() if any(map(Path("src/ssol/tables").is_relative_to, stage["deps"]))
    ]
    assert reading == ["split"]


def test_a_change_reaches_the_digests_of_the_stages_that_run_it(project):
    def digests():
        fingerprint()
        return {name: Path("data/code", name).read_text() for name in DIGESTS}

    def moved_by(file, line="CHANGED = True"):
        before = digests()
        with Path(file).open("a") as source:
            source.write(f"{line}\n")
        return {name for name, text in digests().items() if text != before[name]}

    assert not moved_by("src/ssol/tables/reading.py") | moved_by("src/ssol/nets/network.py", '# why\n"""And how."""')
    assert moved_by("src/ssol/nets/conditioners/related.py") == {"imputation"}
    assert moved_by("pipeline/evaluate.py") == {"evaluate-default", "evaluate-paper", "evaluate-scored", "horizons"}
    assert moved_by("src/ssol/panel/grid.py") == {*DIGESTS}
    assert {"train-default", "train-paper"} & moved_by("src/ssol/data/prior.npz") == {"train-default"}


def test_settings_merge_as_they_did_for_the_recorded_results():
    # No digest covers the merge, so DVC would not see it change.
    base = {"refit": False, "batch_rows": 8, "denoiser": {"steps": 5, "basis": "db1"}, "operator": {"steps": 5}}
    changes = {"batch_rows": 0, "denoiser": {"basis": "fourier"}, "operator": None, "conditioner": {"steps": 1}}
    assert overlaid(base, changes) == {"refit": False, **changes, "denoiser": {"steps": 5, "basis": "fourier"}}
    assert (base["batch_rows"], base["denoiser"]) == (8, {"steps": 5, "basis": "db1"})


def test_a_device_that_dvc_cannot_see_is_refused(project):
    Path("params.yaml").write_text("device: auto\n")
    with pytest.raises(ssol.SettingError, match="give cpu or cuda"):
        device_name()
