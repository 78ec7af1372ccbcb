"""What each release stored still draws the very paths that it drew."""

import hashlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from ssol.config import Settings
from ssol.methods.paper import Paper
from ssol.methods.stored.first import first_method
from ssol.methods.stored.tuned import PlainImputer, TunedForecaster
from ssol.model.fitting import Fitting
from tests.release import cases, format_2, format_3, release_3, unfinished
from tests.release.cases import STORED, TABLE, UNFINISHED

TOLERANCE = 1e-3


def assert_as_released(name, paths, folder=STORED):
    with np.load(folder / "answers.npz") as answers:
        released = answers[name]
    assert paths.shape == released.shape
    # Items differ in size a hundredfold, so each is held to its own channels' largest values.
    largest = np.abs(released).max(axis=(-3, -2), keepdims=True)
    np.testing.assert_allclose(paths / largest, released / largest, rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("name", cases.ANSWERS)
def test_a_stored_model_draws_the_same_paths(name):
    assert_as_released(name, cases.ANSWERS[name]())


@pytest.mark.parametrize("name", format_2.ANSWERS)
def test_a_model_of_format_2_draws_the_same_paths(name):
    assert_as_released(name, format_2.ANSWERS[name](), format_2.FOLDER)


@pytest.mark.parametrize("name", format_3.ANSWERS)
def test_a_model_of_format_3_draws_the_same_paths(name):
    assert_as_released(name, format_3.ANSWERS[name](), format_3.FOLDER)


@pytest.mark.parametrize("name", release_3.ANSWERS)
def test_a_forecaster_of_release_3_draws_the_same_paths(name):
    assert_as_released(name, release_3.ANSWERS[name](), release_3.FOLDER)


def released_folder_name():
    """A frozen copy of the release's hash. It ends with the starting weights, whose last bits depend on the processor.

    So they are made afresh, from the release's own settings and not from today's defaults.
    """
    start = Fitting(TABLE, **UNFINISHED | {"settings": cases.stored("table").settings})
    digest = hashlib.sha256((STORED / "unfinished" / "hashed.bin").read_bytes())
    for tensor in start.model.network.state_dict().values():
        digest.update(tensor.contiguous().numpy().tobytes())
    return digest.hexdigest()[:16]


def test_an_unfinished_fit_resumes_to_the_same_paths(tmp_path):
    checkpoints = STORED / "unfinished" / "checkpoints"
    shutil.copytree(checkpoints, tmp_path / released_folder_name())
    model = cases.resumed(tmp_path)
    assert_as_released("resumed", cases.paths_of(model.forecast(TABLE, samples=20)))
    # A fit that began again could end at the same paths, but not with the same timings.
    for loop in ("location", "spread", "denoiser", "operator"):
        with np.load(checkpoints / f"{loop}.npz") as checkpoint:
            begun = [check["seconds"] for check in json.loads(checkpoint["header"].item())["curve"]]
        assert [check.seconds for check in model.record.curves[loop]][: len(begun)] == begun
    assert len(model.record.curves["operator"]) > len(begun)


@pytest.mark.parametrize("name", unfinished.FITS)
@pytest.mark.parametrize("release", ["0.1.0", "0.3.0"])
def test_a_releases_checkpoints_are_found_and_bring_its_settings(release, name, tmp_path, monkeypatch):
    described = json.loads((unfinished.FIXTURES / release / "unfinished.json").read_text())[name]
    third = {"paper": Paper, "impute": PlainImputer, "shops": TunedForecaster}[name]
    monkeypatch.setattr("ssol.model.fitting.method_for", first_method if release == "0.1.0" else lambda *_: third)
    settings = Settings(pretrained=False).changed(json.loads(described)[1])
    monkeypatch.setattr("ssol.methods.method.with_changes", lambda *_: settings)
    start, digest = unfinished.begun(name)._trainer, hashlib.sha256(described.encode())
    monkeypatch.undo()
    rows = [part for part in vars(replace(start.training.rows)).values() if part is not None]
    for tensor in (*rows, *start.network.state_dict().values()):
        digest.update(tensor.contiguous().numpy().tobytes())
    shutil.copytree(STORED / "unfinished" / "checkpoints", tmp_path / digest.hexdigest()[:16])

    found = unfinished.begun(name, tmp_path).model
    assert replace(found.settings, prior=settings.prior, trees=settings.trees) == settings
    assert found.network.parts == start.network.parts
    assert len(list(tmp_path.glob("*/denoiser.safetensors"))) == 1 == len(list(tmp_path.iterdir()))


def leaves(content, path=()):
    if not isinstance(content, dict | list):
        return {path: content}
    parts = content.items() if isinstance(content, dict) else enumerate(content)
    return {key: leaf for name, part in parts for key, leaf in leaves(part, (*path, name)).items()}


@pytest.mark.parametrize("name", cases.BACKTESTS)
def test_a_stored_model_gets_the_same_scores(name):
    released, found = json.loads((STORED / f"backtest-{name}.json").read_text()), cases.BACKTESTS[name]().to_json()
    parts = ("models", "comparisons", "by_channel", "by_item", "by_lead", "origins", "first_origin", "last_origin")
    expected, found = leaves({part: released[part] for part in parts}), leaves(found)
    for key, value in expected.items():
        # The release took Student's t from a table of three digits, which moves the ends of its intervals.
        slack = 1e-3 if key[-1] in ("low", "high") else 1e-5
        assert found[key] == (pytest.approx(value, rel=1e-4, abs=slack) if type(value) is float else value), key
