import numpy as np
import torch

from pipeline.references.dlinear import DLinear, moving_average
from ssol.nets.windows import Layout
from ssol.training.loop import Run
from ssol.training.rows import ForecastWindows, Rows


def test_the_moving_average_repeats_the_ends():
    series = np.random.default_rng(0).normal(size=40)
    expected = np.convolve(np.pad(series, 12, "edge"), np.full(25, 1 / 25), "valid")
    np.testing.assert_allclose(moving_average(torch.tensor(series)[None, None])[0, 0], expected, atol=1e-12)


def test_it_learns_a_cycle_down_to_the_noise_and_its_median_is_its_point():
    clock, generator = torch.arange(1500), torch.Generator().manual_seed(0)
    values = torch.sin(clock * (2 * torch.pi / 12)) + 0.2 * torch.randn(2, 1500, generator=generator)
    unbounded, layout = torch.full((1, 2), torch.inf), Layout("forecast", 2, 48, 6)
    rows = Rows(values, clock, torch.zeros(1500, 0), torch.zeros_like(clock), -unbounded, unbounded)
    training, validation, test = (
        ForecastWindows(rows, part, layout) for part in clock[:1400].tensor_split([900, 1150])
    )
    model = DLinear(layout)
    model.fit(training, validation, Run(), effort=0.1)
    windows, truth = next(test.spread(200, 200))
    paths = model.sample(windows, 200, generator)
    low, median, high = paths.quantile(torch.tensor([0.05, 0.5, 0.95]), dim=1)
    torch.testing.assert_close(median, model(windows).detach(), atol=1e-5, rtol=0)
    assert (median - truth).square().mean().sqrt() < 0.23
    assert 0.85 < ((low <= truth) & (truth <= high)).float().mean() < 0.95
