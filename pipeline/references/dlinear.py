"""DLinear (Zeng et al. 2023): one linear map of a channel's moving average, and one of the rest."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool1d, mse_loss, pad

from ssol.config import LoopSettings
from ssol.nets.network import seeded_weights
from ssol.nets.windows import Layout, Windows
from ssol.training.loop import Run, train
from ssol.training.rows import Examples, WindowSource

AVERAGED_ROWS = 25
LOOP = LoopSettings(steps=3000, batch_size=32, learning_rate=3e-3)
_HELD_OUT_WINDOWS, _HELD_OUT_CELLS = 1024, 8_000_000


def moving_average(history: Tensor) -> Tensor:
    """Centred, along the last axis of [window, channel, row], with the end values repeated."""
    return avg_pool1d(pad(history, (AVERAGED_ROWS // 2,) * 2, mode="replicate"), AVERAGED_ROWS, stride=1)


class DLinear(nn.Module):
    """A point forecaster for tables without gaps. Its bands are ours, so that one scorer serves every model."""

    errors: Tensor
    """[window, channel, row]: whole errors on the validation rows."""

    def __init__(self, layout: Layout, seed: int = 0) -> None:
        super().__init__()
        self.lookback = layout.lookback
        with seeded_weights(seed):
            self.trend, self.remainder = (nn.Linear(layout.lookback, layout.horizon) for _ in range(2))

    def forward(self, windows: Windows) -> Tensor:
        history = windows.values[..., : self.lookback]
        trend = moving_average(history)
        return self.trend(trend) + self.remainder(history - trend)

    def fit(self, training: WindowSource, validation: WindowSource, run: Run, effort: float = 1.0) -> None:
        def loss(examples: Examples) -> Tensor:
            return mse_loss(self(examples.windows), examples.truth)

        layout, loop = validation.layout, LOOP.changed({"steps": math.ceil(LOOP.steps * effort)})
        count = max(16, min(_HELD_OUT_WINDOWS, _HELD_OUT_CELLS // (layout.channels * layout.window)))
        held_out = next(validation.spread(count, count))
        train("dlinear", self, lambda g, _: loss(training.draw(loop.batch_size, g)), lambda: loss(held_out), loop, run)
        with torch.no_grad():
            self.errors = held_out.truth - self(held_out.windows)

    @torch.inference_mode()
    def sample(self, windows: Windows, samples: int, generator: torch.Generator) -> Tensor:
        """Paths [window, sample, channel, row]. Each adds a whole error, with either sign: the median is the point."""
        pairs = (len(windows.values), (samples + 1) // 2)
        errors = self.errors[torch.randint(len(self.errors), pairs, generator=generator, device=generator.device)]
        return self(windows)[:, None] + torch.stack((errors, -errors), dim=2).flatten(1, 2)[:, :samples]
