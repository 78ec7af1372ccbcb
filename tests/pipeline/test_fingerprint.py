import sys
from pathlib import Path

import numpy as np

import ssol
from pipeline.fingerprint import fingerprint, sources
from pipeline.parts import Parts
from pipeline.protocol import standardised_forecasts
from pipeline.workspace import ROOT
from ssol.panel.items import Panel

# They carry, check or report on numbers that other files make.
MOVE_NO_NUMBER = (
    "__init__",
    "errors",
    "files",
    "tables/",
    "model/devices",
    "limits",
    "messages",
    "model/trained",
    "model/model",
    "model/record",
)


def test_the_digests_cover_the_source_that_training_and_scoring_run(monkeypatch):
    monkeypatch.chdir(ROOT)
    values = np.sin(np.arange(600)[:, None] / [3.82, 7.64]) + np.random.default_rng(0).normal(0, 0.1, (600, 2))
    panel, package, ran = Panel.from_array(values, "ab", "2020-01-01", "h"), Path(ssol.__file__).parent, set()
    options = {"lookback": 24, "effort": 0.005, "bounds": None, "quiet": True}
    fit = ssol.fit
    sys.setprofile(lambda frame, event, _: frame.f_code.co_name != "<module>" and ran.add(frame.f_code.co_filename))
    try:
        fit(panel, task="impute", **options)
        model = fit(panel, 8, **options)
        list(standardised_forecasts(Parts("toy", panel, (400, 500, 600), ""), model, np.array([550]), 4, 0))
    finally:
        sys.setprofile(None)
    used = {Path(file).relative_to(package).as_posix() for file in ran if Path(file).is_relative_to(package)}
    listed = {file.as_posix().removeprefix("src/ssol/") for kind in ("training", "scoring") for file in sources(kind)}
    assert "training/loop.py" in used
    assert not {file for file in used - listed if not file.startswith(MOVE_NO_NUMBER)}, "add these to dvc.yaml"


def test_only_listed_source_changes_the_digest(project):
    def digest_after(change):
        with Path("src/ssol", change).open("a") as file:
            file.write("# changed\n")
        fingerprint("training")
        return Path("data/code/training").read_text()

    assert digest_after("cli/main.py") == digest_after("ops/tracking.py") != digest_after("nets/network.py")
