import json
from hashlib import md5
from pathlib import Path

import numpy as np
import pandas as pd

import ssol
from pipeline.stages import pretrain
from ssol.methods.forecaster import prior as shipped

TOY = "pretrain: {seed: 0, series: 960, steps: 30, memory_steps: 4, width: 16}"


def test_the_stage_is_seeded_and_its_weights_forecast(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("prior", "metrics", pretrain.WEIGHTS.parent):
        Path(folder).mkdir(parents=True)
    Path("prior/params.yaml").write_text(TOY)
    made = []
    for _ in range(2):
        pretrain.make_weights()
        made.append(pretrain.WEIGHTS.read_bytes())
    assert made[0] == made[1] and json.loads(pretrain.METRICS.read_text())["bytes"] == len(made[0])

    monkeypatch.setattr(shipped, "PATH", tmp_path / pretrain.WEIGHTS)
    week = np.array([5, 9, 7, 8, 6, 1, 2.5])
    table = pd.DataFrame({"y": np.tile(week, 20)}, pd.date_range("2024-01-01", periods=140))
    model = ssol.fit(table, 7, effort=0, settings={"prior": {"width": 16}}, quiet=True)
    assert model.network.conditioner.prior.combiner.leave.weight.any()
    np.testing.assert_allclose(model.forecast(table).quantiles([0.5])[0, :, 0], week, atol=1)


def test_the_shipped_weights_are_those_of_the_stage_and_within_five_megabytes():
    lock = (Path(__file__).parents[2] / "prior" / "dvc.lock").read_text()
    assert md5(shipped.PATH.read_bytes()).hexdigest() in lock and shipped.PATH.stat().st_size < 5e6
