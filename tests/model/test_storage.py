import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ssol

RELEASED = Path(__file__).parent / "fixtures" / "model-1"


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
