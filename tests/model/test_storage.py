import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import ssol
from ssol.model.fitting import Fitting
from ssol.model.resuming import first_preset
from ssol.nets.network import first_parts
from ssol.training.checkpoints import load_checkpoint

RELEASED = Path(__file__).parent / "fixtures" / "model-1"
FIRST_PRESETS = json.loads((RELEASED.parent / "presets-1.json").read_text())
RELEASED_PRESETS = json.loads((RELEASED.parent / "presets-0.1.0.json").read_text())


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(RELEASED / "forecast", tmp_path / "m"))


@pytest.mark.parametrize("name", ["forecast", "impute", "paper"])
def test_a_released_model_opens_whole_and_draws_what_it_drew(name):
    model = ssol.load(RELEASED / name, device="cpu")
    result = getattr(model, model.task)(RELEASED / "table.csv", samples=2000)
    expected = pd.read_csv(RELEASED / f"{name}.csv")
    # Noise differs between processors and releases of torch, so the law is compared, not each path.
    width = (expected["0.95"] - expected["0.05"]).to_numpy()[:, None]
    columns = ["0.05", "0.5", "0.95"]
    assert (np.abs(result.to_frame()[columns] - expected[columns]).to_numpy() <= 0.15 * width + 1e-4).all()
    assert model.channels == ["load", "sun"] and model.record.seen_until == pd.Timestamp("2024-01-29 18:00+01:00")
    assert model.held_out.models["ssol"]["mae"] > 0 and model.record.curves["denoiser"]


def test_a_released_model_trains_on_with_its_own_settings():
    first = ssol.load(RELEASED / "forecast")
    assert ssol.fit(RELEASED / "table.csv", start_from=first, quiet=True).settings == first.settings


@pytest.mark.parametrize("name", FIRST_PRESETS)
def test_the_first_releases_defaults_are_known_to_the_letter(name):
    assert json.dumps(as_first_written(first_preset(*name.split()))) == json.dumps(FIRST_PRESETS[name])


def as_first_written(settings):
    assert not settings.pretrained
    written = {name: part for name, part in settings.to_json().items() if name in FIRST_PRESETS["default forecast"]}
    assert (written["operator"].pop("crps_weight"), written["operator"].pop("composition_weight")) == (0, 1)
    return written


def first_releases_folder(fitting, settings, held):
    """As that release named it. The name depends on the starting weights, and so on the processor."""
    first, schema = json.loads((RELEASED / "forecast" / "model.json").read_text()), fitting.model.schema.to_json()
    schema = {name: part for name, part in schema.items() if name in first}
    schema["layout"] = {name: schema["layout"][name] for name in first["layout"]}
    for column in schema["known"]["columns"]:
        del column["seen"]
    digest = hashlib.sha256(json.dumps([schema, settings, 1.0, 0, held, "cpu"]).encode())
    rows = [part for part in vars(fitting._trainer.training.rows).values() if part is not None]
    for tensor in (*rows, *fitting.model.network.state_dict().values()):
        digest.update(np.ascontiguousarray(tensor.numpy()).tobytes())
    return digest.hexdigest()[:16]


def as_released(table, **asked):
    with mock.patch("ssol.nets.network.usual_parts", first_parts):
        return Fitting(table, **asked)


@pytest.mark.parametrize("name", RELEASED_PRESETS)
def test_a_fit_that_release_0_1_0_began_goes_on_with_its_parts_and_defaults(name, tmp_path):
    (recipe, task), table = name.split(), pd.DataFrame({"load": np.random.default_rng(0).normal(size=20_000)})
    asked = {
        "horizon": 4 if task == "forecast" else None,
        "lookback": 8,
        "recipe": recipe,
        "task": task,
        "device": "cpu",
    }
    begun = as_released(table, **asked, settings=RELEASED_PRESETS[name] | {"pretrained": False})
    shutil.copytree(RELEASED.parent / "fit-1", tmp_path / first_releases_folder(begun, RELEASED_PRESETS[name], 3000))
    model = Fitting(table, **asked, checkpoints=tmp_path).model
    assert (model.network.parts, model.settings) == (begun.model.network.parts, begun.model.settings)
    assert Fitting(table, **asked).model.network.parts != model.network.parts


def test_a_fit_that_the_first_release_left_unfinished_resumes_with_its_settings(tmp_path):
    small = {"location": {"width": 8}}
    asked = {"horizon": 4, "lookback": 8, "known": "price", "effort": 0.05, "settings": small, "device": "cpu"}
    fresh = Fitting(RELEASED / "table.csv", **asked | {"settings": small | {"pretrained": False}})
    settings = as_first_written(fresh.model.settings)
    settings["location"] |= {"batch_size": 64, "patience": 5}
    settings["spread"] |= {"batch_size": 48, "patience": 5}
    settings["denoiser"] |= {"steps": 23}
    settings["operator"] |= {"steps": 13, "pairs": 63}
    shutil.copytree(RELEASED.parent / "fit-1", tmp_path / first_releases_folder(fresh, settings, 17))

    model = ssol.fit(RELEASED / "table.csv", **asked, checkpoints=tmp_path, quiet=True)
    begun = load_checkpoint(RELEASED.parent / "fit-1" / "location.npz")[0]["curve"]
    assert [vars(check) for check in model.record.curves["location"][:2]] == begun
    assert len(model.record.curves["location"]) > 2 and as_first_written(model.settings) == settings


def test_the_first_releases_lookback_and_paper_recipe_are_found_too_but_only_for_the_same_fit(tmp_path, caplog):
    load = np.random.default_rng(0).normal(np.sin(np.arange(4000) * np.pi / 48), 0.3)
    table = pd.DataFrame({"load": load}, pd.date_range("2024", periods=4000, freq="15min"))
    asked = {"horizon": 4, "recipe": "paper", "device": "cpu"}
    first = as_released(table, **asked, lookback=480, settings=FIRST_PRESETS["paper forecast"])
    name = first_releases_folder(first, as_first_written(first.model.settings), 600)
    shutil.copytree(RELEASED.parent / "fit-1", tmp_path / name)

    other = Fitting(table + 1, **asked, checkpoints=tmp_path).model
    assert (other.lookback, other.settings.denoiser.log_sigma_mean) == (672, 1.5) and "earlier" not in caplog.text
    same = Fitting(table, **asked, checkpoints=tmp_path).model
    assert (same.lookback, same.settings) == (480, first.model.settings) and "An earlier release" in caplog.text


def test_a_saved_model_gives_the_same_paths_and_holds_no_pickle(tmp_path):
    model = ssol.fit(RELEASED / "table.csv", horizon=4, known="price", effort=0.01, quiet=True)
    for _ in range(2):
        model.save(tmp_path / "m")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["m", "model.json", "weights.safetensors"]
    drawn = [one.forecast(RELEASED / "table.csv").paths for one in (model, ssol.load(tmp_path / "m"))]
    np.testing.assert_array_equal(*drawn)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda content: content.update(format_version=99), "version 99, newer"),
        (lambda content: content.update(format_version=2, parts={"table": 7, "block": 1}), "'table' that this ssol"),
        (lambda content: content.pop("layout"), "damaged .'layout' is missing"),
        (lambda content: content["scaling"]["centre"].pop(), "damaged .*every channel"),
        (lambda content: content["settings"]["denoiser"].update(width=5), "damaged"),
    ],
)
def test_a_newer_or_damaged_description_is_refused(folder, change, cause):
    content = json.loads((folder / "model.json").read_text())
    change(content)
    (folder / "model.json").write_text(json.dumps(content))
    with pytest.raises(ssol.ModelError, match=cause):
        ssol.load(folder)


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors"])
def test_a_truncated_file_is_refused(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    with pytest.raises(ssol.ModelError, match="damaged"):
        ssol.load(folder)


def test_saving_never_replaces_other_files(folder):
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(ssol.OutputError, match="other files"):
        ssol.load(folder).save(folder)
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_kill_between_the_renames_of_a_save_loses_no_model(folder):
    folder.rename(folder.with_name(".m.previous"))
    assert ssol.load(folder).horizon == 4


SAVE_HALF = """
import pathlib, sys
from ssol.files import staging

with staging(pathlib.Path(sys.argv[1])) as fresh:
    fresh.mkdir()
    (fresh / "weights.safetensors").touch()
    print(fresh.name, flush=True)
    sys.stdin.read()
"""


def test_a_save_removes_what_a_killed_one_left_and_spares_one_at_work(folder):
    def hidden_after_a_save():
        ssol.load(folder).save(folder)
        return {path.name for path in folder.parent.glob(".*")}

    others = {".0123456789ab-m2", ".notes-m"}
    for name in others:
        folder.with_name(name).touch()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SAVE_HALF, folder], **pipes) as saver:
        staged = saver.stdout.readline().strip()
        assert hidden_after_a_save() == {staged, *others}
        saver.kill()
    assert folder.with_name(staged).is_dir() and hidden_after_a_save() == others
