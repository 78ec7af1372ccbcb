"""A conditioner that learns from one table alone, and its training: first a location, then quantiles about it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import torch
from torch import Tensor, nn

from ssol.config import LoopSettings, Settings
from ssol.nets.layers import CycleTables
from ssol.nets.network import ConditionedNetwork
from ssol.nets.quantiles import KNOTS, knot_scores
from ssol.nets.windows import Layout, Windows
from ssol.prepare.scaling import fence
from ssol.training.loop import Run, train
from ssol.training.rows import Examples, WindowSource
from ssol.training.trainer import STEPS, Trainer, mean_where

PINNED_DEPTH = 1.0
"""How far below its floor a pinned cell is put, so that clamping gives the bound exactly."""
_VALIDATION_ROWS = 4096
# A value on a bound is aimed at this far beyond it, or its quantiles would settle on both sides of the bound.
_BOUND_MARGIN = 0.2


@dataclass(frozen=True)
class Located:
    """A location for each target cell, and whatever else the spread head reads."""

    location: Tensor
    unit: Tensor
    """The size of error to expect, up to a factor for each channel."""


class LocatedConditioner(nn.Module, ABC):
    """`location` trains before `spread`."""

    context: int
    """The number of features that it tells the denoiser of each channel."""
    rows_a_step: int
    """Of each window's target rows, those that one step of the spread learns from."""
    location: nn.Module
    spread: nn.Module
    fence: Tensor
    """[2, channel, 1]: values beyond these are outliers."""
    typical_error: Tensor
    """[channel, 1]: the location's mean absolute error, in its own units."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.register_buffer("fence", torch.tensor([-1e30, 1e30]).view(2, 1, 1).repeat(1, layout.channels, 1))
        self.register_buffer("typical_error", torch.ones(layout.channels, 1))

    @abstractmethod
    def prepare(self, values: Tensor, clock: Tensor, floor: Tensor) -> None:
        """Take fixed statistics from the training rows: values and floor [channel, row], clock [row]."""

    @abstractmethod
    def locate(self, windows: Windows, generator: torch.Generator | None = None) -> Located:
        """With a generator, dropout is on."""

    @abstractmethod
    def quantiles(self, windows: Windows, rows: Tensor | None = None) -> Tensor:
        """[window, channel, row, knot], for all target rows or the chosen ones. No gradient reaches the location."""

    @abstractmethod
    def location_loss(self, error: Tensor, counted: Tensor, squared_weight: float) -> Tensor: ...

    def spread_examples(self, examples: Examples, generator: torch.Generator) -> Examples:
        """A training batch as the spread is to see it."""
        return examples

    def settle_spread(self, validate: Callable[[], Tensor]) -> None:
        """What held-out rows decide once the spread is trained."""

    def without_outliers(self, values: Tensor) -> Tensor:
        """Hide values beyond the fence, unless there are so many that the series has moved there."""
        low, high = self.fence
        if values.is_cpu and torch.equal(values, values.clamp(low, high)):
            return values
        far = (values < low) | (values > high)
        return values.masked_fill(far & (far.sum(-1, keepdim=True) <= max(1, values.shape[-1] // 8)), torch.nan)


def _validator(
    loss: Callable[[Examples], Tensor], source: WindowSource, settings: Settings, section: LoopSettings, rows: int
) -> Callable[[], Tensor]:
    channels = source.layout.channels
    batches = list(source.spread(max(16, min(512, rows // channels)), settings.batch_size_for(section, channels)))
    sizes = [(~batch.truth.isnan()).sum() for batch in batches]
    total = torch.stack(sizes).sum().clamp_min(1)
    return lambda: torch.stack([loss(batch) * size for batch, size in zip(batches, sizes, strict=True)]).sum() / total


def _shift(examples: Examples, rows: Tensor | slice = slice(None)) -> Tensor | float:
    """A peak that the structure foresees is no outlier."""
    return 0.0 if examples.windows.shift is None else examples.windows.shift[..., rows]


def _fenced(conditioner: LocatedConditioner, truth: Tensor, shift: Tensor | float) -> tuple[Tensor, Tensor]:
    """The truth with outliers pulled in and gaps zeroed, and where it counts."""
    low, high = conditioner.fence
    return truth.clamp(low + shift, high + shift).nan_to_num(0.0), (~truth.isnan()).float()


def _location_loss(
    conditioner: LocatedConditioner, examples: Examples, squared_weight: float, generator: torch.Generator | None = None
) -> Tensor:
    truth, counted = _fenced(conditioner, examples.truth, _shift(examples))
    error = (conditioner.locate(examples.windows, generator).location - truth) * counted
    return conditioner.location_loss(error, counted, squared_weight)


def refit_location(
    conditioner: LocatedConditioner, source: WindowSource, settings: Settings, steps: int, run: Run
) -> None:
    """A few gentle steps, with nothing held out."""
    section = replace(settings.location, steps=steps, learning_rate=settings.location.learning_rate / 2)
    batch_size = settings.batch_size_for(section, source.layout.channels)

    def loss(generator: torch.Generator, progress: float) -> Tensor:
        return _location_loss(conditioner, source.draw(batch_size, generator), section.squared_weight, generator)

    train("location's refit", conditioner.location, loss, None, section, run)


def train_location(
    conditioner: LocatedConditioner, training: WindowSource, validation: WindowSource, settings: Settings, run: Run
) -> None:
    section, batch_size = settings.location, settings.batch_size_for(settings.location, training.layout.channels)

    def loss(examples: Examples, generator: torch.Generator | None = None) -> Tensor:
        return _location_loss(conditioner, examples, section.squared_weight, generator)

    validate = _validator(loss, validation, settings, section, _VALIDATION_ROWS)
    train("location", conditioner.location, lambda g, _: loss(training.draw(batch_size, g), g), validate, section, run)
    for module in conditioner.location.modules():
        if isinstance(module, CycleTables):
            module.bridge_unseen(~training.rows.values.isnan(), training.rows.clock)
    _measure_typical_error(conditioner, training, batch_size)


@torch.no_grad()
def _measure_typical_error(conditioner: LocatedConditioner, source: WindowSource, batch_size: int) -> None:
    errors, units = torch.zeros(2, *conditioner.typical_error.shape, device=conditioner.typical_error.device)
    for examples in source.spread(8 * batch_size, batch_size):
        located = conditioner.locate(examples.windows)
        truth, counted = _fenced(conditioner, examples.truth, _shift(examples))
        errors += ((located.location - truth).abs() * counted).sum((0, 2))[:, None]
        units += (located.unit * counted).sum((0, 2))[:, None]
    conditioner.typical_error.copy_(torch.where(units > 0, errors / units, 1.0).clamp_min(1e-4))


def pinball_loss(quantiles: Tensor, truth: Tensor, floor: Tensor, ceiling: Tensor) -> Tensor:
    """For each cell, over the knots. Any quantile beyond a bound is right when the truth lies on it."""
    scores = knot_scores(quantiles.device)
    # Unweighted, the tails would hardly learn; these weights are halfway to giving every knot the same pull.
    weights = torch.exp(scores**2 / 8)
    beyond = _BOUND_MARGIN * ((truth >= ceiling).float() - (truth <= floor).float())
    error = (truth + beyond)[..., None] - quantiles
    below, above = torch.special.ndtr(scores) * weights, torch.special.ndtr(-scores) * weights
    too_low, too_high = error.relu() @ below, (-error).relu() @ above
    return (too_low * (truth > floor) + too_high * (truth < ceiling)) * (4 / KNOTS)


def train_spread(
    conditioner: LocatedConditioner, training: WindowSource, validation: WindowSource, settings: Settings, run: Run
) -> None:
    layout, section = training.layout, settings.spread
    batch_size = settings.batch_size_for(section, layout.channels)

    def loss(examples: Examples, generator: torch.Generator) -> Tensor:
        windows, device = examples.windows, generator.device
        rows = torch.randperm(layout.targets, generator=generator, device=device)[: conditioner.rows_a_step]
        truth, counted = _fenced(conditioner, examples.truth.index_select(-1, rows), _shift(examples, rows))
        quantiles = conditioner.quantiles(windows, rows)
        median = quantiles[..., KNOTS // 2].clamp(windows.floor, windows.ceiling)
        # The squared error pulls the median towards the mean, which would lift a mostly-zero series off its floor.
        rests = (truth <= windows.floor).float().sum((0, 2), keepdim=True) > 0.2 * counted.sum((0, 2), keepdim=True)
        squared = section.squared_weight * (median - truth).square() * ~rests
        return mean_where(pinball_loss(quantiles, truth, windows.floor, windows.ceiling) + squared, counted)

    def training_loss(generator: torch.Generator, progress: float) -> Tensor:
        return loss(conditioner.spread_examples(training.draw(batch_size, generator), generator), generator)

    def validate() -> Tensor:
        leads.manual_seed(0)
        return on_validation()

    leads = torch.Generator(training.starts.device)
    on_validation = _validator(lambda examples: loss(examples, leads), validation, settings, section, _VALIDATION_ROWS)
    train("spread", conditioner.spread, training_loss, validate, section, run)
    conditioner.settle_spread(validate)


def prepare_from(conditioner: LocatedConditioner, source: WindowSource) -> None:
    """Take the fixed statistics from the rows that some training window covers."""
    rows, window = source.rows, source.layout.window
    edges = torch.zeros(rows.values.shape[1] + 1, device=source.starts.device)
    edges[source.starts] += 1
    edges[source.starts + window] -= 1
    values = rows.rest.masked_fill(edges.cumsum(0)[:-1] < 0.5, torch.nan)
    conditioner.fence.copy_(torch.from_numpy(fence(values.T.cpu().numpy())).clamp(-1e30, 1e30)[..., None])
    conditioner.prepare(values, rows.clock, rows.floor[rows.item].T)


class MarginalsTrainer(Trainer):
    """For a network whose conditioner is a located one."""

    steps = STEPS
    network: ConditionedNetwork

    def prepare(self) -> None:
        prepare_from(cast(LocatedConditioner, self.network.conditioner), self.training)

    def conditioner(self) -> None:
        conditioner = cast(LocatedConditioner, self.network.conditioner)
        for train_part in (train_location, train_spread):
            train_part(conditioner, self.training, self.validation, self.network.settings, self.run)
