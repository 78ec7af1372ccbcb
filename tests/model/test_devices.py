from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch

import ssol
from ssol.methods.forecaster import network
from tests.model.pretend_gpu import GPU, Generator, PretendGpu

MODEL = Path(__file__).parent / "fixtures/model-1/forecast"


@pytest.mark.skipif(torch.cuda.is_available(), reason="this GPU works")
def test_a_gpu_that_torch_lists_but_cannot_use(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert [ssol.load(MODEL).network.device.type for _ in range(2)] == ["cpu", "cpu"]
    assert caplog.text.count("torch cannot use the GPU") == 1
    with pytest.raises(ssol.SettingError, match=r"^torch cannot use the device 'cuda' \(.+\); choose cpu or auto\.$"):
        ssol.load(MODEL, "cuda")


@pytest.fixture
def pretend_gpu(monkeypatch):
    if torch.cuda.is_available():
        pytest.skip("test_fitting.py uses the real one")
    monkeypatch.setattr("ssol.devices._best_device", lambda: GPU)
    monkeypatch.setattr(torch, "Generator", Generator)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    with PretendGpu():
        yield


def test_the_pretended_gpu_refuses_what_a_real_one_would(pretend_gpu):
    there = torch.ones(2, device=GPU)
    for fault in (lambda: there + torch.ones(2), there.numpy, lambda: torch.ones(2)[there.long()]):
        with pytest.raises((RuntimeError, TypeError), match=r"same device|to numpy"):
            fault()
    assert (there * torch.tensor(2.0))[torch.tensor([0])].cpu().numpy() == [2]


def shops():
    rng, hours = np.random.default_rng(0), np.arange(520)
    table = pd.DataFrame({"time": pd.date_range("2024", periods=520, freq="h"), "price": rng.uniform(size=520)})
    day = np.sin(hours * np.pi / 12)
    parts = [
        table.assign(shop=shop, sold=rng.poisson(2 + day), sun=day.clip(0) * rng.uniform(1, 2, 520)) for shop in "ab"
    ]
    return pd.concat(parts, ignore_index=True).assign(sun=lambda table: table["sun"].mask(table.index % 97 == 50))


@pytest.mark.parametrize("recipe", ["default", "paper", "scored"])
@pytest.mark.parametrize("task", ["forecast", "impute"])
def test_a_whole_fit_and_its_paths_keep_to_the_gpu(pretend_gpu, recipe, task, tmp_path, monkeypatch):
    monkeypatch.setattr("ssol.training.trainer.Trainer.held_out_windows", 8)
    table, reading = shops(), {"id": "shop", "known": "price", "quiet": True}
    asked = {"horizon": 4 if task == "forecast" else None, "task": task, "recipe": recipe, "validation": 40}
    model = ssol.fit(table, **asked, **reading, lookback=24, effort=0.004, checkpoints=tmp_path / "progress")
    assert model.network.device == GPU and {"denoiser", "operator"} <= set(model.record.curves)
    model.save(tmp_path / "m")
    if task == "forecast":
        table.loc[table.index % 520 >= 516, ["sold", "sun"]] = np.nan
    there, here = (getattr(one, task)(table, samples=4) for one in (model, ssol.load(tmp_path / "m", "cpu")))
    np.testing.assert_allclose(there["a"].paths, here["a"].paths, atol=1e-3)
    if task == "forecast":
        assert model.anomalies(table[:60], quiet=True).judged and there["a"].explain() is not None


def test_kinds_past_days_and_a_member_keep_to_the_gpu(pretend_gpu, tmp_path, monkeypatch):
    def member(histories, known, horizon, levels):
        return [np.quantile(history, levels, axis=0)[:, None].repeat(horizon, 1) for history in histories]

    def site(name):
        on, is_open = (rng.random(100) < 0.6).repeat(7), (days % 7 < 6) & (days % 31 > 0)
        load, walk = 20 + 10 * on + 0.1 * rng.normal(size=700), rng.normal(size=700).cumsum()
        kinds = {"load": load, "walk": walk, "flag": on * 1, "meter": load.cumsum(), "returns": -load * is_open}
        return pd.DataFrame({"time": pd.date_range("2024", periods=700), "site": name, "open": is_open * 1, **kinds})

    monkeypatch.setattr(network, "recalled", recalled := Mock(wraps=network.recalled))
    rng, days = np.random.default_rng(0), np.arange(700)
    table, future = (pd.concat(parts) for parts in zip(*((one[:-7], one[-7:]) for one in map(site, "ab")), strict=True))
    model = ssol.fit(table, 7, id="site", known="open", season=7, member=member, effort=0.01, quiet=True)
    assert model.network.device == GPU and model.network.conditioner.prior.walks.any()
    model.save(tmp_path / "m")
    models = model, ssol.load(tmp_path / "m", "cpu", member)
    there, here = (one.forecast(table, future=future[["time", "site", "open"]], samples=4)["a"] for one in models)
    np.testing.assert_allclose(there.paths, here.paths, atol=1e-2)
    assert recalled.call_args_list[0].args[0].is_cuda
