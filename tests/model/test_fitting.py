"""Promises of every fit: no look ahead, one result for one seed, resuming, and devices."""

import numpy as np
import pandas as pd
import pytest
import torch

import ssol
from ssol.config import preset
from ssol.inference.cases import rolling_forecasts
from ssol.model.fitting import Fitting
from ssol.prepare.cycles import find_cycles
from ssol.training import loop
from ssol.training.rows import WindowSource

QUICK = {"horizon": 6, "lookback": 24, "validation": 100, "effort": 0.02, "quiet": True, "device": "cpu"}
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(scope="module")
def frame():
    noise = np.random.default_rng(0).normal(size=(500, 3))
    values = np.sin(np.arange(500) * np.pi / 12)[:, None] * [1, 2, 3] + 0.2 * noise
    return pd.DataFrame(values, columns=["c", "a", "b"], index=pd.date_range("2024-01-01", periods=500, freq="h"))


@pytest.fixture(scope="module")
def model(frame):
    return ssol.fit(frame, **QUICK)


def paths_at(model, frame, origin):
    return next(rolling_forecasts(model.schema, model.network, model.schema.read(frame).items[0], [origin])).paths


def test_the_result_has_the_promised_shape(model, frame):
    result = model.forecast(frame, samples=7)
    assert (result.paths.shape, result.paths.dtype, result.channels) == ((7, 6, 3), np.float64, ["c", "a", "b"])
    assert list(result.timestamps) == list(pd.date_range("2024-01-21 20:00", periods=6, freq="h"))
    assert list(result.to_frame()) == ["timestamp", "channel", "mean", "0.05", "0.5", "0.95"]
    assert set(model.held_out.models) == {"ssol", "seasonal_naive"}


def test_one_seed_gives_one_result_whatever_the_order_of_columns(model, frame):
    again = ssol.fit(frame[["a", "b", "c"]], **QUICK).forecast(frame)
    np.testing.assert_array_equal(again.paths[..., [2, 0, 1]], model.forecast(frame).paths)
    assert not np.allclose(model.forecast(frame, seed=1).paths, model.forecast(frame).paths)


@pytest.mark.parametrize("recipe", ["default", "paper", "scored"])
def test_rows_after_the_origin_change_nothing(frame, recipe):
    model, changed = ssol.fit(frame, **{**QUICK, "effort": 0.005}, recipe=recipe), frame.copy()
    changed[450:] = 1000.0
    np.testing.assert_array_equal(paths_at(model, changed, 450), paths_at(model, frame, 450))
    assert not np.allclose(paths_at(model, changed, 451), paths_at(model, frame, 451))


def test_the_paper_recipe_learns_to_forecast_and_stage_two_keeps_that(frame):
    small = {"denoiser": {"steps": 400, "width": 32, "layers": 1, "learning_rate": 5e-3}, "operator": {"steps": 300}}
    model = ssol.fit(frame, **{**QUICK, "effort": 1}, recipe="paper", settings=small)
    # The mean of the table errs by 1, and the noise alone by 0.19.
    assert model.held_out.models["ssol"]["rmse"] < 0.35


def test_without_the_prior_the_lookback_holds_seven_cycles_and_a_history_of_three_still_serves(caplog):
    values = np.sin(np.arange(4000) * np.pi / 72) + np.random.default_rng(0).normal(0, 0.1, 4000)
    table = pd.DataFrame({"sun": values}, pd.date_range("2024-01-01", periods=4000, freq="10min"))
    model = ssol.fit(table, horizon=72, effort=0.1, settings={"pretrained": False}, quiet=True)
    assert model.lookback == 1008
    future = np.sin(np.arange(4000, 4072) * np.pi / 72)
    for rows in (1008, 432):
        assert np.abs(model.forecast(table[-rows:]).mean()[:, 0] - future).mean() < 0.1
        assert (f"has {rows} rows" in caplog.text) == (rows == 432)
    with pytest.raises(ssol.DataError, match="has 431 rows, and the model needs at least 432"):
        model.forecast(table[-431:])


def test_without_a_refit_scaling_and_training_see_the_training_rows_only(frame):
    fitting = Fitting(frame, **QUICK, settings={"refit": False})
    np.testing.assert_allclose(fitting.model.schema.scaling.centre, frame[:400].mean())
    np.testing.assert_allclose(fitting.model.schema.scaling.scale, frame[:400].std(ddof=0))
    # A lookback of empty rows comes first, so a window's start is the row of its first forecast.
    assert int(fitting._trainer.training.starts.max()) + 6 == 400 == int(fitting._trainer.validation.starts.min())


def test_a_fit_killed_in_stage_one_resumes_to_the_unbroken_result(model, frame, tmp_path, monkeypatch):
    save, saved = loop.save_checkpoint, []

    def save_then_die(path, *content):
        save(path, *content)
        saved.append(path.stem)
        if saved.count("denoiser") == 1 and path.stem == "denoiser":
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "save_checkpoint", save_then_die)
    with pytest.raises(KeyboardInterrupt):
        ssol.fit(frame, checkpoints=tmp_path, **QUICK)
    before = len(saved)
    resumed = ssol.fit(frame, checkpoints=tmp_path, **QUICK)
    assert "location" not in saved[before:] and not any(tmp_path.iterdir())
    np.testing.assert_array_equal(resumed.forecast(frame).paths, model.forecast(frame).paths)


def test_a_warm_start_goes_on_from_the_earlier_model_and_leaves_it_alone(model, frame):
    before = model.forecast(frame).paths
    warm = ssol.fit(frame, start_from=model, validation=100, quiet=True)
    assert warm.held_out.models["ssol"]["crps"] <= model.held_out.models["ssol"]["crps"]
    assert warm.settings == model.settings
    np.testing.assert_array_equal(model.forecast(frame).paths, before)
    with pytest.raises(ssol.SettingError, match="horizon of 6 steps"):
        ssol.fit(frame, horizon=7, start_from=model)


def test_batches_shrink_until_they_fit_in_memory(frame, monkeypatch):
    draw, sizes = WindowSource.draw, []

    def draw_at_most(limit):
        def limited(self, count, generator):
            sizes.append(count)
            if count > limit:
                raise torch.OutOfMemoryError
            return draw(self, count, generator)

        monkeypatch.setattr(WindowSource, "draw", limited)

    draw_at_most(20)
    assert ssol.fit(frame, **QUICK).settings.location.batch_size == 32 and sizes[:3] == [32, 16, 16]
    draw_at_most(0)
    with pytest.raises(ssol.TrainingError, match="GPU's memory"):
        ssol.fit(frame, **QUICK)


def test_cycles_come_from_the_data():
    rng, clock = np.random.default_rng(0), np.arange(3000)
    noise = rng.normal(size=(3000, 1))
    daily, weekly = np.sin(clock * np.pi / 12)[:, None], (clock % 168 >= 120)[:, None]
    found = [
        find_cycles([(values, clock)], (24, 168))
        for values in (
            noise.cumsum(0),
            daily + noise,
            daily + 2 * weekly + noise,
            3 * (clock % 37 < 9)[:, None] + noise,
        )
    ]
    assert found == [(), (24,), (24, 168), (37,)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"device": "cuda:99"}, "absent"),
        ({"device": "tpu"}, "auto, cpu"),
        ({"recipe": "best"}, "default, paper"),
        ({"settings": {"denoiser": {"widht": 3}}}, "no setting 'widht'"),
        ({"settings": {"denoiser": {"steps": 0}}}, "at least 1"),
        ({"horizon": None}, "needs a horizon"),
        ({"validation": 3}, "at least 6"),
        ({"bounds": (2, 1)}, "no range"),
    ],
)
def test_bad_settings_are_refused_before_training(frame, options, cause):
    with pytest.raises(ssol.SettingError, match=cause):
        Fitting(frame, **QUICK | options)


@needs_cuda
@pytest.mark.parametrize("recipe", ["default", "paper", "scored"])
@pytest.mark.parametrize("task", ["forecast", "impute"])
def test_a_model_trained_on_cuda_draws_the_same_paths_on_a_cpu(frame, tmp_path, task, recipe):
    options = (
        QUICK | {"device": "auto", "task": task, "recipe": recipe} | ({"horizon": None} if task == "impute" else {})
    )
    model, table = ssol.fit(frame, **options), frame.mask(frame > 2.9)
    assert model.network.device.type == "cuda"
    model.save(tmp_path / "m")
    on_cpu = getattr(ssol.load(tmp_path / "m", device="cpu"), task)(table)
    np.testing.assert_allclose(on_cpu.paths, getattr(model, task)(table).paths, atol=0.1)


def test_a_checkpoint_holds_its_settings_and_is_found_only_by_the_same_fit(frame, tmp_path, monkeypatch):
    begun = Fitting(frame, **QUICK, checkpoints=tmp_path).model.settings
    monkeypatch.setattr("ssol.model.fitting.preset", lambda *names: preset().changed({"batch_rows": 99}))
    assert Fitting(frame, **QUICK, checkpoints=tmp_path).model.settings == begun
    others = (frame + 1, {}), (frame.shift(freq="h"), {}), (frame, {"seed": 1}), (frame, {"columns": "a"})
    for table, change in others:
        assert Fitting(table, **QUICK | change, checkpoints=tmp_path).model.settings.batch_rows == 99


def test_a_checkpoint_is_not_found_after_any_change_to_the_table_or_to_the_model_to_start_from(frame, tmp_path):
    table = pd.concat(frame[:200].assign(site=site, kind="x", price=frame.c * 0 + 2) for site in "pq").dropna()
    options = QUICK | {"validation": 20, "id": "site", "static": "kind", "known": "price", "checkpoints": tmp_path}
    for one in (table, table.copy(), table.assign(kind="y"), table.assign(price=3.0)):
        Fitting(one, **options)
    assert len(list(tmp_path.iterdir())) == 3
    for bounds in (None, (-9, 9)):  # The two have the same weights.
        earlier = ssol.fit(table, **options | {"effort": 0, "validation": None, "bounds": bounds})
        Fitting(table, start_from=earlier, effort=0.02, checkpoints=tmp_path)
    assert len(list(tmp_path.iterdir())) == 5
