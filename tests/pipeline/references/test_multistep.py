import pytest
import torch

from pipeline.references.comparison import MULTI_STEP, build, peak_mib, runtime
from pipeline.references.d3u import from_patches, to_patches
from ssol.config import LoopSettings, OperatorSettings
from ssol.errors import DataError, SettingError
from ssol.nets.windows import Layout
from ssol.training.loop import Run
from ssol.training.rows import ForecastWindows, Rows

LAYOUT = Layout("forecast", channels=2, lookback=24, horizon=8)


def source(values):
    count, unbounded = values.shape[1], torch.full((1, 2), torch.inf)
    rows = Rows(values, torch.arange(count), torch.zeros(count, 0), torch.zeros(count).long(), -unbounded, unbounded)
    return ForecastWindows(rows, torch.arange(count - LAYOUT.window), LAYOUT)


def white_noise(seed):
    """Two channels round 3, with a spread of 0.5 and a correlation of 0.8."""
    first, second = torch.randn(2, 3000, generator=torch.Generator().manual_seed(seed))
    return 3 + 0.5 * torch.stack((first, 0.8 * first + 0.6 * second))


@pytest.mark.parametrize("rows", [1, 8, 13, 96])
def test_patches_put_together_give_the_series_back(rows):
    x = torch.randn(3, rows, generator=torch.Generator().manual_seed(0))
    assert torch.equal(from_patches(to_patches(x), rows), x)


@pytest.mark.parametrize("name", MULTI_STEP)
def test_both_samplers_recover_a_known_law(name):
    model, training, validation = build(name, LAYOUT), source(white_noise(0)), source(white_noise(1))
    model.forecaster_loop = LoopSettings(steps=100, learning_rate=1e-2)
    model.denoiser_loop = LoopSettings(steps=100, batch_size=16)
    model.operator_loop = OperatorSettings(steps=150, batch_size=16, pairs=256, learning_rate=5e-3)
    model.fit(training, validation, Run())
    model.fit_one_call(training, Run())
    windows = next(validation.spread(8, 8)).windows
    for in_one_call in (False, True):
        paths = model.sample(windows, 40, torch.Generator().manual_seed(0), in_one_call=in_one_call)
        assert paths.shape == (8, 40, 2, 8)
        assert float(paths.mean()) == pytest.approx(3, abs=0.12)
        assert float(paths.std(1).mean()) == pytest.approx(0.5, abs=0.15)
        if name == "nsdiff":  # D3U treats each channel alone
            deviations = (paths - paths.mean(1, keepdim=True)).transpose(0, 2).flatten(1)
            assert float(deviations.corrcoef()[0, 1]) == pytest.approx(0.8, abs=0.12)


def test_a_table_with_gaps_and_an_unknown_name_are_refused():
    values = white_noise(0)
    values[0, 5] = torch.nan
    with pytest.raises(DataError, match="without gaps"):
        build("d3u", LAYOUT).fit(source(values), source(values), Run())
    with pytest.raises(SettingError, match="d3u, nsdiff"):
        build("tmdm", LAYOUT)


def test_peak_memory_is_the_most_held_at_once():
    def call():
        for _ in range(3):
            pair = torch.empty(2**18), torch.empty(2**19)
            del pair

    assert peak_mib(call, torch.device("cpu")) == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize(("name", "calls"), [("ssol", 1), ("d3u", 20), ("nsdiff", 20)])
def test_runtime_measures_every_model(name, calls):
    cost = runtime(name, source(white_noise(0)), samples=2, budget=0.02)
    assert cost["calls"] == calls
    assert cost["sampling_peak_mib"] > 0
    assert cost["training_peak_mib"] > 0
