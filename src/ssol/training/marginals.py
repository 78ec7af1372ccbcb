"""Training the conditioner: first its location, then its quantiles."""

import copy
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from ssol.config import LoopSettings, Settings
from ssol.nets.conditioners.forecasting import ForecastConditioner
from ssol.nets.conditioners.located import LocatedConditioner
from ssol.nets.conditioners.quantiles import QuantileHead
from ssol.nets.conditioning import KNOTS, knot_scores
from ssol.nets.layers import CycleTables
from ssol.training.loop import Run, train
from ssol.training.persistence import fall_back
from ssol.training.rows import Examples, WindowSource

_VALIDATION_ROWS = 4096
_LEADS_A_STEP, _GAP_ROWS_A_STEP = 16, 24
_SHIFT_FACTORS = (1.0, 0.5, 0.0)
_STALE_SHARE = 0.04
# A value on a bound is aimed at this far beyond it, or its quantiles would settle on both sides of the bound.
_BOUND_MARGIN = 0.2


def mean_where(errors: Tensor, counted: Tensor) -> Tensor:
    return (errors * counted).sum() / counted.sum().clamp_min(1)


def _validator(
    loss: Callable[[Examples], Tensor], source: WindowSource, settings: Settings, section: LoopSettings, rows: int
) -> Callable[[], Tensor]:
    channels = source.layout.channels
    batches = list(source.spread(max(16, min(512, rows // channels)), settings.batch_size(section, channels)))
    sizes = [(~batch.truth.isnan()).sum() for batch in batches]
    total = torch.stack(sizes).sum().clamp_min(1)
    return lambda: torch.stack([loss(batch) * size for batch, size in zip(batches, sizes, strict=True)]).sum() / total


def _fenced(conditioner: LocatedConditioner, truth: Tensor) -> tuple[Tensor, Tensor]:
    """The truth with outliers pulled in and gaps zeroed, and where it counts."""
    return truth.clamp(conditioner.fence[0], conditioner.fence[1]).nan_to_num(0.0), (~truth.isnan()).float()


def _location_loss(
    conditioner: LocatedConditioner, examples: Examples, squared_weight: float, generator: torch.Generator | None = None
) -> Tensor:
    truth, counted = _fenced(conditioner, examples.truth)
    error = (conditioner.locate(examples.windows, generator).location - truth) * counted
    if conditioner.layout.horizon:
        flat = error.flatten()
        return (flat.abs().sum() + squared_weight * flat.dot(flat)) / counted.sum().clamp_min(1)
    return _filling_loss(error, counted, squared_weight)


def refit_location(
    conditioner: LocatedConditioner, source: WindowSource, settings: Settings, steps: int, run: Run
) -> None:
    """A few gentle steps, with nothing held out."""
    section = replace(settings.location, steps=steps, learning_rate=settings.location.learning_rate / 2)
    batch_size = settings.batch_size(section, source.layout.channels)

    def loss(generator: torch.Generator, progress: float) -> Tensor:
        return _location_loss(conditioner, source.draw(batch_size, generator), section.squared_weight, generator)

    train("location's refit", conditioner.location, loss, None, section, run)


def train_location(
    conditioner: LocatedConditioner, training: WindowSource, validation: WindowSource, settings: Settings, run: Run
) -> bool:
    """Whether it fell back on repeating the last value."""
    section, batch_size = settings.location, settings.batch_size(settings.location, training.layout.channels)

    def loss(examples: Examples, generator: torch.Generator | None = None) -> Tensor:
        return _location_loss(conditioner, examples, section.squared_weight, generator)

    validate = _validator(loss, validation, settings, section, _VALIDATION_ROWS)
    train("location", conditioner.location, lambda g, _: loss(training.draw(batch_size, g), g), validate, section, run)
    for module in conditioner.location.modules():
        if isinstance(module, CycleTables):
            module.bridge_unseen(~training.rows.values.isnan(), training.rows.clock)
    # Beside the prior, a network that has learnt nothing just gets no weight.
    fell_back = not training.layout.pretrained and fall_back(conditioner, validation, validate)
    _measure_typical_error(conditioner, training, batch_size)
    return fell_back


def _filling_loss(error: Tensor, counted: Tensor, squared_weight: float) -> Tensor:
    """Windows with few hidden cells have few and small errors, which the long gaps of the others would drown."""
    share, squared = counted.mean((1, 2), keepdim=True), error.square()
    typical = (squared.mean((1, 2), keepdim=True) / share.clamp_min(1e-6) + 0.01).sqrt().detach()
    return mean_where(error.abs() + squared_weight * squared / typical, counted * (share + 0.05).rsqrt())


@torch.no_grad()
def _measure_typical_error(conditioner: LocatedConditioner, source: WindowSource, batch_size: int) -> None:
    errors, units = torch.zeros(2, *conditioner.typical_error.shape, device=conditioner.typical_error.device)
    for examples in source.spread(8 * batch_size, batch_size):
        located, (truth, counted) = conditioner.locate(examples.windows), _fenced(conditioner, examples.truth)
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
    batch_size = settings.batch_size(section, layout.channels)
    rows_a_step = _LEADS_A_STEP if layout.horizon else _GAP_ROWS_A_STEP

    def loss(examples: Examples, generator: torch.Generator) -> Tensor:
        windows, device = examples.windows, generator.device
        rows = torch.randperm(layout.targets, generator=generator, device=device)[:rows_a_step]
        truth, counted = _fenced(conditioner, examples.truth.index_select(-1, rows))
        quantiles = conditioner.quantiles(windows, rows)
        median = quantiles[..., KNOTS // 2].clamp(windows.floor, windows.ceiling)
        # The squared error pulls the median towards the mean, which would lift a mostly-zero series off its floor.
        rests = (truth <= windows.floor).float().sum((0, 2), keepdim=True) > 0.2 * counted.sum((0, 2), keepdim=True)
        squared = section.squared_weight * (median - truth).square() * ~rests
        return mean_where(pinball_loss(quantiles, truth, windows.floor, windows.ceiling) + squared, counted)

    def training_loss(generator: torch.Generator, progress: float) -> Tensor:
        examples = training.draw(batch_size, generator)
        return loss(_with_stale_ends(examples, layout.lookback, generator) if layout.horizon else examples, generator)

    def validate() -> Tensor:
        leads.manual_seed(0)
        return on_validation()

    leads = torch.Generator(training.starts.device)
    on_validation = _validator(lambda examples: loss(examples, leads), validation, settings, section, _VALIDATION_ROWS)
    train("spread", conditioner.spread, training_loss, validate, section, run)
    if isinstance(conditioner, ForecastConditioner):
        _temper_shift(conditioner.spread.head, validate)


@torch.no_grad()
def _temper_shift(head: QuantileHead, validate: Callable[[], Tensor]) -> None:
    """The head moves the median by what the location missed in training, which later rows may not bear out."""
    trained, losses = copy.deepcopy(head.state_dict()), {}
    for factor in _SHIFT_FACTORS:
        head.scale_shift(factor)
        losses[factor] = float(validate())
        head.load_state_dict(trained)
    head.scale_shift(min(losses, key=losses.__getitem__))


def _with_stale_ends(examples: Examples, lookback: int, generator: torch.Generator) -> Examples:
    """Cut a few histories short, so that bands widen after a trailing gap even if the training rows had none."""
    values = examples.windows.values
    chance, length = torch.rand(2, *values.shape[:2], 1, generator=generator, device=values.device)
    stale = (torch.arange(values.shape[-1], device=values.device) >= lookback * (1 - 1.5 * length**2)) & (
        chance < _STALE_SHARE
    )
    return Examples(replace(examples.windows, values=values.masked_fill(stale, torch.nan)), examples.truth)
