"""Training without a conditioner: windows cut afresh at every step, and the score that `scored` adds to stage 2."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ssol.config import OperatorSettings
from ssol.diffusion.losses import fair_crps
from ssol.diffusion.samplers import one_call
from ssol.nets.conditioning import Conditioning
from ssol.nets.network import Network
from ssol.nets.standardising import deviation_of
from ssol.training.bank import mean_over_drawn, whole_windows
from ssol.training.loop import Run
from ssol.training.rows import Examples, WindowSource
from ssol.training.stages import Bindable, train_printed_operator

_DRAWS = 4
_VALIDATION_ROWS = 2000


@dataclass(frozen=True)
class Stream:
    """In place of a bank, which could hold only a few hundred of a wide table's windows."""

    network: Network
    source: WindowSource

    @property
    def device(self) -> torch.device:
        return self.network.device

    def draw(self, count: int, generator: torch.Generator) -> tuple[Tensor, Conditioning]:
        return self._prepared(self.source.draw(count, generator))

    def _prepared(self, examples: Examples) -> tuple[Tensor, Conditioning]:
        clean, conditioning = whole_windows(self.network, examples)
        return clean[:, None], conditioning

    def noise(self, conditioning: Conditioning, generator: torch.Generator, draws: int = 1) -> Tensor:
        shape = (len(conditioning.context), draws, self.network.layout.channels, self.network.length)
        return torch.randn(shape, generator=generator, device=self.device)

    def crps(self, operator: Bindable, batch: tuple[Tensor, Conditioning], generator: torch.Generator) -> Tensor:
        """Of a few one-call draws a window, in the table's units."""
        clean, conditioning = batch
        drawn = one_call(operator.bind(conditioning), self.noise(conditioning, generator, _DRAWS))
        scale = deviation_of(conditioning) if "bands" in self.network.parts else 1
        return mean_over_drawn(scale * fair_crps(drawn, clean), conditioning)

    def validator(self, operator: Bindable, batch_size: int) -> Callable[[], Tensor]:
        """The composition loss is least for a constant operator, so it cannot say which weights are best; this can."""
        count = max(16, _VALIDATION_ROWS // self.network.layout.channels)
        batches = [self._prepared(examples) for examples in self.source.spread(count, batch_size)]

        def validate() -> Tensor:
            generator = torch.Generator(self.device).manual_seed(0)
            return torch.stack([self.crps(operator, batch, generator) for batch in batches]).mean()

        return validate


def train_whole_operator(
    training: Stream, validation: Stream, settings: OperatorSettings, batch_size: int, run: Run
) -> None:
    """Stage 2 of `paper`, and with a `crps_weight`, that of `scored`."""
    operator = training.network.operator

    def score(generator: torch.Generator, progress: float) -> Tensor:
        batch = training.draw(max(2, batch_size // 2), generator)
        return settings.crps_weight * training.crps(operator, batch, generator)

    added, validate = score if settings.crps_weight else None, validation.validator(operator, batch_size)
    train_printed_operator(operator, training, settings, batch_size, run, added, validate)
