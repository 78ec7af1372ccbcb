"""The parts of `paper` and `scored`."""

import numpy as np
import pandas as pd
import pytest
import pywt
import torch

import ssol
from ssol.config import DenoiserSettings, preset
from ssol.diffusion import fair_crps
from ssol.methods.paper import BandBlock, PaperNetwork
from ssol.nets.block import bands_of
from ssol.nets.quantiles import to_values
from ssol.nets.windows import Conditioning, Layout, Windows

SMALL = {"width": 32, "layers": 1}


@pytest.mark.parametrize(("truth", "exact"), [(0.0, (2**0.5 - 1) / np.pi**0.5), (10.0, 10 - np.pi**-0.5)])
def test_four_draws_give_a_normal_laws_crps_without_bias(truth, exact):
    drawn = torch.randn(200_000, 4, generator=torch.Generator().manual_seed(0))
    assert float(fair_crps(drawn, torch.full((1, 1), truth)).mean()) == pytest.approx(exact, abs=0.004)


def test_a_window_is_scaled_by_its_history_and_a_draw_is_scaled_back():
    nothing, layout = torch.nan, Layout("forecast", 2, 3, 1, (8,))
    values = torch.tensor([[[1.0, nothing, 5.0, nothing], [nothing] * 4]])
    windows = Windows(values, torch.arange(-1, 3)[None], *[torch.zeros(1, 4, 0)] * 3)
    network = PaperNetwork(layout, preset("paper"))
    knots, told = network.condition(windows)
    deviation, truth = 4.05**0.5, torch.tensor([[[7.0], [0.5]]])
    torch.testing.assert_close(told.given[0, 0], torch.tensor([-2.0, 0, 2, 0]) / deviation)
    # The origin is a quarter of the way through the cycle.
    torch.testing.assert_close(
        told.context[0], torch.tensor([[np.log(deviation), 1, 0, 0, -1], [0, 1, 0, 0, -1]]).float()
    )
    torch.testing.assert_close(to_values(knots, network.clean(windows, truth, None)[0][:, None, :, -1:])[:, 0], truth)


def test_bands_are_those_of_pywavelets():
    sizes = [len(band) for band in pywt.wavedec(np.zeros(48), "db1", "periodization", 3)]
    assert bands_of("db1", 3, 48).bincount()[bands_of("db1", 3, 48).unique()].tolist() == sizes
    assert all(len(bands_of(name, 4, n)) == n for name in ("db2", "fourier", "none") for n in (1, 2, 7, 45))


def test_a_coefficient_reaches_its_neighbours_in_its_own_band_alone():
    block = BandBlock(DenoiserSettings(basis="db1", wavelet_level=1, width=4), 1, 8, 1)
    block.local_gains.bias.data[:16] = 1

    def reached(coefficient):
        signal = block.basis.synthesise(torch.eye(8)[coefficient].view(1, 1, 1, 8))
        output = block(signal, torch.zeros(1, 1, 1, 1), Conditioning(torch.zeros(1, 1, 1)))
        return (block.basis.analyse(output).flatten().abs() > 1e-4).nonzero().flatten().tolist()

    assert [reached(number) for number in (1, 3, 4)] == [[0, 2], [2], [5]]


def test_scored_draws_the_spread_of_the_noise_at_a_level_that_it_never_saw():
    hours, rng = np.arange(2400), np.random.default_rng(0)
    times = pd.date_range("2024", periods=len(hours), freq="h")
    table = pd.DataFrame({"load": 10 + 2 * np.sin(hours * np.pi / 12) + rng.normal(0, 0.5, len(hours))}, times)
    settings = {"denoiser": SMALL | {"steps": 100}, "operator": {"steps": 500}}
    model = ssol.fit(table, 12, lookback=48, recipe="scored", settings=settings, quiet=True)
    paths = model.forecast(table + 100, samples=400).paths[..., 0]
    assert np.abs(paths.mean(0) - 110 - 2 * np.sin(hours[:12] * np.pi / 12)).mean() < 0.3
    assert paths.std(0).mean() == pytest.approx(0.5, rel=0.25)


def test_the_score_is_refused_where_it_would_be_ignored():
    with pytest.raises(ssol.SettingError, match="use the recipe scored"):
        ssol.config.Settings().changed({"operator": {"crps_weight": 1}})
