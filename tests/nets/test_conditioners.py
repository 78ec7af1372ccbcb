import pytest
import torch

from ssol.config import preset
from ssol.methods.imputer import ImputerNetwork
from ssol.methods.stored.first import TableNetwork
from ssol.nets.windows import Layout, Windows

TASKS = [Layout("forecast", 3, 24, 6, (4, 12), known=2), Layout("impute", 3, 24, 0, (4, 12), known=2)]


def conditioner_and_windows(layout):
    generator = torch.Generator().manual_seed(0)
    conditioner = (TableNetwork if layout.horizon else ImputerNetwork)(layout, preset(task=layout.task)).conditioner
    for weight in conditioner.parameters():
        weight.data += 0.02 * torch.randn(weight.shape, generator=generator)
    values = torch.randn(2, 3, layout.window, generator=generator)
    values[1, :, 5:9] = torch.nan
    clock, known = torch.arange(layout.window).repeat(2, 1), torch.randn(2, layout.window, 2, generator=generator)
    unbounded = torch.full((2, 3, 1), torch.inf)
    return conditioner, Windows(values, clock, known, -unbounded, unbounded)


@pytest.mark.parametrize("layout", TASKS, ids=lambda layout: layout.task)
def test_off_the_cpu_a_training_step_never_asks_for_a_value(layout):
    """Tensors on the meta device have none, so whatever would wait for a GPU raises."""
    conditioner, windows = conditioner_and_windows(layout)
    conditioner, windows = conditioner.to("meta"), windows.to("meta")
    quantiles = conditioner.quantiles(windows, torch.arange(4, device="meta"))
    (quantiles.sum() + conditioner.locate(windows).location.sum()).backward()
    assert quantiles.shape == (2, 3, 4, 19) and conditioner.spread.head.leave.weight.grad is not None


@pytest.mark.parametrize("layout", TASKS, ids=lambda layout: layout.task)
def test_the_short_cuts_of_a_cpu_change_no_quantile(layout, monkeypatch):
    conditioner, windows = conditioner_and_windows(layout)
    each = [Windows(*(part[[number]] for part in list(vars(windows).values())[:5])) for number in (0, 1)]
    quick = torch.cat([conditioner.quantiles(one) for one in each])
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    torch.testing.assert_close(conditioner.quantiles(windows), quick, atol=1e-4, rtol=1e-4)
