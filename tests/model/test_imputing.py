import numpy as np
import pandas as pd
import pytest

import ssol
from ssol.inference import fills
from ssol.results import result as results

ROWS = 2000


@pytest.fixture(scope="module")
def truth():
    rng, hours = np.random.default_rng(0), np.arange(ROWS)
    slow = pd.Series(rng.normal(size=ROWS)).ewm(alpha=0.02).mean().to_numpy() * 10
    rough = rng.normal(size=ROWS)
    columns = {"slow": slow, "nightly": 50 + 20 * np.cos(hours * np.pi / 12) + rough, "twin": rough, "copy": 2 * rough}
    return pd.DataFrame(columns, index=pd.date_range("2024-01-01", periods=ROWS, freq="h"))


@pytest.fixture(scope="module")
def table(truth):
    table = truth.mask(np.random.default_rng(1).random(truth.shape) < 0.1)
    table.loc[table.index.hour == 1, "nightly"] = np.nan
    table.iloc[:5, 0] = table.iloc[-5:, 0] = table.iloc[900:1100, 0] = np.nan
    return table


@pytest.fixture(scope="module")
def model(table):
    steps = {"location": 300, "spread": 400, "denoiser": 100, "operator": 50}
    settings = {name: {"steps": count} for name, count in steps.items()}
    with pytest.MonkeyPatch.context() as patch:
        # Or the checks outlast so short a training.
        patch.setattr("ssol.methods.marginals._VALIDATION_ROWS", 512)
        return ssol.fit(table, task="impute", settings=settings, quiet=True)


@pytest.fixture(scope="module")
def result(model, table):
    return model.impute(table)


def test_observed_cells_come_back_exactly_and_every_gap_is_filled(result, table):
    seen = table.notna().to_numpy()
    assert (result.paths[:, seen] == table.to_numpy()[seen]).all() and np.isfinite(result.paths).all()
    np.testing.assert_array_equal(result.gaps, ~seen)
    pd.testing.assert_frame_equal(result.filled().where(seen), table, check_freq=False)


def test_bands_hold_the_truth_and_widen_inside_a_gap_longer_than_the_window(result, truth):
    low, high = result.quantiles([0.05, 0.95])
    # The long gap is one draw of a slow process, so only the scattered gaps can show a rate.
    scattered = result.gaps & (truth.index.hour != 1)[:, None]
    scattered[900:1100, 0] = False
    assert 0.84 < ((low <= truth) & (truth <= high)).to_numpy()[scattered].mean() < 0.98
    width = (high - low)[:, 0]
    assert width[980:1020].mean() > 2 * width[scattered[:, 0]].mean()


def test_one_channel_informs_another(result, table, truth):
    cells = (table["twin"].isna() & table["copy"].notna()).to_numpy()
    assert np.abs(result.mean()[cells, 2] - truth["twin"][cells]).mean() < 0.3


def test_an_hour_that_is_missing_every_day_follows_its_neighbours(result, truth):
    cells = truth.index.hour == 1
    assert np.abs(result.mean()[cells, 1] - truth["nightly"][cells]).mean() < 2


def test_drawing_in_blocks_gives_the_same_paths(model, table, result, monkeypatch):
    monkeypatch.setattr(fills, "_BLOCK_CELLS", 100_000)
    monkeypatch.setattr(results, "KEPT_CELLS", 0)
    np.testing.assert_allclose(model.impute(table).quantiles(), result.quantiles(), atol=1e-3)


def test_absent_rows_a_table_shorter_than_the_window_and_an_empty_channel(model, truth, caplog):
    short = truth[:20].drop(truth.index[7]).assign(twin=np.nan)
    paths = model.impute(short).paths
    assert paths.shape == (100, 20, 4) and np.isnan(paths[..., 2]).all() and np.isfinite(paths[..., [0, 1, 3]]).all()
    assert "Left empty, with no value to go on: 'twin'" in caplog.text


def test_its_own_check_beats_linear_interpolation(model, table):
    scores = model.check_imputation(table).models
    assert scores["ssol"]["mae"] < 0.8 * scores["linear_interpolation"]["mae"]


def test_the_other_task_and_too_few_values_are_refused(model, table):
    with pytest.raises(ssol.ModelError, match="trained to impute"):
        model.forecast(table)
    with pytest.raises(ssol.DataError, match=r"Only \d+ values"):
        ssol.fit(table[["twin"]].where(pd.Series(np.arange(ROWS) % 100 == 0, table.index), axis=0), task="impute")
