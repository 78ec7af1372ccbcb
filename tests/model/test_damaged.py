"""A `model.json` that no fit could have written is refused when it is loaded, before it takes much memory."""

import json
import operator
import shutil
from functools import reduce

import numpy as np
import pandas as pd
import pytest
import torch

import ssol
from ssol.cli.main import main
from tests.release.cases import STORED, TABLE

ODD = [None, -1, 0, 2.5, 10**12, "x", [], [[1]], {}]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED / "table", tmp_path / "m")


def put(folder, text, place, value):
    content = json.loads(text)
    reduce(operator.getitem, place[:-1], content)[place[-1]] = value
    (folder / "model.json").write_text(json.dumps(content))


def damage(folder, place, value):
    keys = [int(key) if key.isdigit() else key for key in place.split(".")]
    put(folder, (folder / "model.json").read_text(), keys, value)


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        ("scaling.scale.0", np.nan, "the number NaN"),
        ("scaling.scale.0", 0, "a scale above zero"),
        ("scaling.centre.0", np.inf, "the number Infinity"),
        ("scaling.centre.0", None, "lacks a centre"),
        ("scaling", None, "scaling does not go"),
        ("layout.known", 1, "every known column"),
        ("layout.lookback", 10**9, "window is out of range"),
        ("layout.task", "impute", "task does not go"),
        ("training.seen_until", None, "got `null`"),
        ("settings.denoiser.width", 1, "weights do not fit it at 'denoiser."),
        ("settings.denoiser.layers", 10**9, "larger network"),
    ],
)
def test_the_command_names_the_damage(folder, place, value, cause, capsys):
    damage(folder, place, value)
    assert main(["forecast", str(TABLE), "--model", str(folder)]) == 2
    out, error = capsys.readouterr()
    assert not out and "is damaged" in error and cause in error


def test_a_size_beyond_the_weights_is_refused_before_it_is_allocated(folder):
    damage(folder, "settings.location.width", 20_000)
    with torch.profiler.profile(profile_memory=True) as profile, pytest.raises(ssol.ModelError, match="damaged"):
        ssol.load(folder, device="cpu")
    assert sum(max(0, event.self_cpu_memory_usage) for event in profile.events()) < 20e6


def places(content, above=()):
    """Of every value and section. A list's first entry stands for the others, as do the first curve and score."""
    keys = list(content) if isinstance(content, dict) else range(len(content)) if isinstance(content, list) else ()
    for key in keys[:1] if isinstance(content, list) or {"curves", "models"} & {*above[-2:]} else keys:
        yield (*above, key)
        yield from places(content[key], (*above, key))


def test_whatever_stands_anywhere_the_model_is_refused_or_forecasts(folder):
    text, table, refused = (folder / "model.json").read_text(), ssol.load(folder).schema.read(TABLE), 0
    for place in places(json.loads(text)):
        for value in ODD:
            put(folder, text, place, value)
            try:
                model = ssol.load(folder, device="cpu")
                assert np.isfinite(model.forecast(table, samples=2).paths).all() and str(model.held_out)
            except ssol.ModelError:
                refused += 1
    assert refused > 500


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        ("layout.periods", [0], "prior does not go"),
        ("layout.drivers", 3, "prior does not go"),
        ("layout.table_lookback", 10**9, "prior does not go"),
        ("layout.items", 10**9, "prior does not go"),
        ("counts", [], "prior does not go"),
        ("settings.prior.width", 20_000, "larger network"),
        ("settings.denoiser.wavelet_level", 10**12, "wavelet level"),
    ],
)
def test_damage_to_what_the_prior_reads(tmp_path, place, value, cause):
    ssol.fit(TABLE, horizon=6, effort=0, quiet=True).save(tmp_path / "m")
    damage(tmp_path / "m", place, value)
    with pytest.raises(ssol.ModelError, match=f"is damaged.*{cause}"):
        ssol.load(tmp_path / "m", device="cpu")


@pytest.fixture(scope="module")
def structured(tmp_path_factory):
    """Two shops that shut on holidays and follow a mailing, and the folder of a model whose trees know their sizes."""
    rng, days = np.random.default_rng(0), pd.date_range("2022", periods=800)
    mail, shut = rng.random(800) < 0.1, np.isin(days.strftime("%m-%d"), ["01-01", "05-01", "10-03", "12-25", "12-26"])
    sold = (100 + 40 * np.roll(mail, 2) + rng.normal(size=(2, 800))) * ~shut
    shops = [
        pd.DataFrame({"day": days, "mail": mail * 1.0, "sold": sold[at], "shop": "ab"[at], "size": at}) for at in (0, 1)
    ]
    table, folder = pd.concat(shops, ignore_index=True), tmp_path_factory.mktemp("structured") / "m"
    table.loc[table.day > days[-4], "sold"] = np.nan
    model = ssol.fit(table, 3, id="shop", known="mail", static="size", holidays="DE", effort=0.05, quiet=True)
    model.save(folder)
    assert {"column", "holiday"} <= {
        term.source for term in model.schema.structure.terms
    } and model.schema.attributes.columns
    return model.schema.read(table), folder


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("structure.terms.0", {"source": "column", "code": 0, "form": "fading", "number": 1}),
        ("structure.terms.0", {"source": "column", "code": 0, "form": "later", "number": -2}),
        ("structure.terms.0", {"source": "column", "code": 0, "origin": 1e300}),
        ("structure.terms.0", {"source": "column", "code": 0, "form": "squared"}),
        ("structure.terms.0", {"source": "column", "code": 1}),
        ("structure.terms.0", {"source": "named holiday", "code": 99}),
        ("structure.terms.0", {"source": "date", "code": -1}),
        ("structure.terms.0", {"source": "peak", "code": 0}),
        ("structure.terms.0", {"source": "moon", "code": 0}),
        ("structure.terms.0.wave", 7),
        ("structure.terms.0.rest", 1e300),
        ("structure.sizes.0", []),
        ("structure.stops", [[0, 0, -1]]),
        ("structure.stops", [[9, 0, 0]]),
        ("structure.offsets", [-1]),
        ("structure.holidays", "FR"),
        ("structure.holidays", None),
        ("attributes", []),
        ("attributes.columns", {}),
        ("attributes.columns.size", ["a", "b"]),
        ("attributes.items.a.size", None),
        ("attributes.items", {"z": {}}),
    ],
    ids=str,
)
def test_damage_to_the_structure_and_the_attributes(structured, tmp_path, place, value):
    folder = shutil.copytree(structured[1], tmp_path / "m")
    damage(folder, place, value)
    with pytest.raises(ssol.ModelError, match="is damaged"):
        ssol.load(folder, device="cpu")
