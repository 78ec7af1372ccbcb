"""Falling back on the last value where a table has nothing else to teach, as on a random walk.

There the networks learn their one history by heart, and early stopping has no better state to keep.
"""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor

from ssol.nets.conditioners.forecasting import ForecastConditioner
from ssol.nets.conditioners.located import LocatedConditioner
from ssol.training.rows import WindowSource

# The gain on the last value that luck gives the best of many checks on one held-out horizon, and the most to ask for.
_LUCKY_GAIN, _MOST_GAIN = 0.3, 0.1


@torch.no_grad()
def fall_back(conditioner: LocatedConditioner, validation: WindowSource, validate: Callable[[], Tensor]) -> bool:
    """Make the location repeat the last value, unless it clearly beats that or the table has a cycle."""
    layout = conditioner.layout
    if not isinstance(conditioner, ForecastConditioner) or layout.cycles:
        return False
    trained, loss = copy.deepcopy(conditioner.location.state_dict()), validate()
    conditioner.location.repeat_last_value()
    needed = min(_MOST_GAIN, _LUCKY_GAIN / math.sqrt(len(validation) / layout.horizon))
    if loss >= (1 - needed) * validate():
        return True
    conditioner.location.load_state_dict(trained)
    return False


@contextmanager
def plain_spread(conditioner: LocatedConditioner) -> Iterator[None]:
    """While the spread trains in here, it stays centred and reads only the lead time and the history's roughness."""
    assert isinstance(conditioner, ForecastConditioner)
    with ExitStack() as hooks:
        for weight, free in conditioner.spread.plain_weights():
            weight.data.mul_(free)
            hooks.enter_context(weight.register_hook(free.mul))
        yield
