"""What each release offered is still offered. More may be added, so long as no old call changes its meaning."""

import json

import pandas as pd
import pytest

import ssol
from tests.release import release_3, surface
from tests.release.cases import STORED

RELEASES = pytest.mark.parametrize("release", [STORED, release_3.FOLDER], ids=lambda folder: folder.name)


def still_takes(released, today):
    names, kinds = [name for name, *_ in released], {name: kind for name, kind, _ in today}
    by_place = [name for name, kind, _ in released if kind.startswith("POSITIONAL")]
    defaults = {name: default for name, _, default in today}
    return (
        list(kinds)[: len(by_place)] == by_place
        and [name for name in kinds if name in names] == names
        and all(kinds[name] in (kind, "POSITIONAL_OR_KEYWORD") for name, kind, _ in released)
        and all(default in (None, defaults[name]) for name, _, default in released)
        and all(defaults[name] or kind.startswith("VAR") for name, kind in kinds.items() if name not in names)
    )


@RELEASES
def test_every_name_keeps_its_parameters_their_order_and_their_defaults(release):
    recorded, today = json.loads((release / "names.json").read_text()), surface.names()
    released = {name: was for name, was in recorded.items() if surface.is_promised(name)}
    assert [name for name in released if name not in today] == []
    assert {name: today[name] for name, was in released.items() if was and not still_takes(was, today[name])} == {}


@RELEASES
def test_every_command_keeps_its_flags_and_their_defaults(release):
    released, today = json.loads((release / "commands.json").read_text()), surface.commands()
    assert [name for name in released if name not in today] == []
    for name, now in today.items():
        was = released.get(name)
        if was is None:
            assert not now["required"] or f"{name.split()[0]} --help" not in released, name
            continue
        assert (now["values"], now["default"]) == (was["values"], was["default"]), name
        assert now["required"] <= was["required"], name
        assert now["choices"] is None or (was["choices"] and set(was["choices"]) <= set(now["choices"])), name


def test_anomalies_and_explanations_are_data_frames():
    assert issubclass(ssol.Anomalies, pd.DataFrame) and issubclass(ssol.Explanation, pd.DataFrame)


def test_every_make_target_stays():
    assert {"demo", "test", "test-system", "retrain", "schedule"} <= set(surface.make_targets())
