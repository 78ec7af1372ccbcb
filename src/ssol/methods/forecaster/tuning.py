"""Fine-tuning the prior's combiner on one table, for many short series.

Trees have too few origins there to be believed in full, and see nothing of a slow seller whose median is zero.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from ssol.config import PriorSettings
from ssol.methods.forecaster.corrected import CorrectedPrior
from ssol.methods.forecaster.prior import Prior, PriorExamples, band_width, censored_pinball
from ssol.methods.forecaster.trials import seen_truths, trials
from ssol.training.loop import Run, best_step, derive_seed, train
from ssol.training.rows import ForecastWindows

SERIES_A_BATCH = 32
# One absurd value would leave no digits of the held-out loss for the others.
FARTHEST = 1000
_HELD_OUT_SHARE, _REFIT_SHARE = 0.25, 0.4
_MOST_PASSES = 5
# Up to half of what fine-tuning changed is taken back in the end; a quarter, with this many held-out horizons.
_TELLING_HORIZONS = 8
_BUDGET_SHARE = 0.5
"""Of the steps and the series that it takes to fine-tune without trees."""


class Tuning:
    settings: PriorSettings
    run: Run

    def __init__(self, prior: Prior, sources: tuple[ForecastWindows, ForecastWindows], tuned: nn.Module) -> None:
        """`sources` are the training and the held-out windows."""
        self.prior, self.sources, self.tuned = prior, sources, tuned
        self._untuned = [weight.detach().clone() for weight in tuned.parameters()]

    @cached_property
    def _training(self) -> list[PriorExamples]:
        return self._batches(self.sources[0], self.settings.series, "training")

    @cached_property
    def _held_out(self) -> list[PriorExamples]:
        return self._batches(self.sources[1], int(_HELD_OUT_SHARE * self.settings.series), "held out")

    def _batches(self, source: ForecastWindows, count: int, name: str) -> list[PriorExamples]:
        raise NotImplementedError

    def _picked(self, batches: list[PriorExamples], generator: torch.Generator) -> list[PriorExamples]:
        count = max(1, self.settings.batch_size // SERIES_A_BATCH)
        chosen = torch.randint(len(batches), (count,), generator=generator, device=generator.device)
        return [batches[number] for number in chosen.tolist()]

    def _knots(self, examples: PriorExamples) -> Tensor:
        return self.prior.combiner(examples.advice)

    def _yardstick(self, knots: Tensor, examples: PriorExamples) -> Tensor:
        """Halfway between the band and the table's own scale: a stormy week matters more than a calm one."""
        return (band_width(knots) * (band_width(knots) + self._usual_width / examples.advice.unit) / 2).sqrt()

    @cached_property
    def _usual_width(self) -> Tensor:
        return PriorExamples.joined(self._training[:16]).advice.unit.median()

    def _loss(self, batches: list[PriorExamples], generator: torch.Generator) -> Tensor:
        batch = PriorExamples.joined(self._picked(batches, generator))
        knots = self._knots(batch)
        return (censored_pinball(knots, batch.truth, batch.floor) / self._yardstick(knots, batch)).mean()

    @property
    def _steps(self) -> int:
        series = sum(len(examples.truth) for examples in self._training)
        return min(self.settings.steps, math.ceil(_MOST_PASSES * series / self.settings.batch_size))

    def tune(self) -> None:
        """The weights stay as they came unless the held-out rows prefer the change."""
        firsts = range(0, len(self._held_out), 8)
        held_out = [PriorExamples.joined(self._held_out[first : first + 8]) for first in firsts]
        with torch.no_grad():
            yardsticks = [self._yardstick(self._knots(batch), batch) for batch in held_out]

        def validate() -> Tensor:
            losses = (censored_pinball(self._knots(batch), batch.truth, batch.floor) for batch in held_out)
            return torch.cat([loss / size for loss, size in zip(losses, yardsticks, strict=True)]).mean()

        settings = replace(self.settings, steps=self._steps)
        train("prior", self.tuned, lambda g, _: self._loss(self._training, g), validate, settings, self.run)

    def refit(self) -> None:
        """Go on for a part of the steps that helped, with the held-out rows among the others, and then step back.

        However many items there are, a short stretch of time shows only its own boom or slump, which will not last.
        """
        batches, helped = self._training + self._held_out, best_step(self.run.curves["prior"])
        settings = replace(self.settings, steps=math.ceil(_REFIT_SHARE * helped))
        train("prior's refit", self.tuned, lambda g, _: self._loss(batches, g), None, settings, self.run)
        horizons = self.sources[1].horizons_an_item()
        with torch.no_grad():
            for weight, untuned in zip(self.tuned.parameters(), self._untuned, strict=True):
                weight.lerp_(untuned, 0.5 * _TELLING_HORIZONS / (_TELLING_HORIZONS + horizons))


class TuningBesideTrees(Tuning):
    prior: CorrectedPrior

    def __init__(
        self,
        prior: CorrectedPrior,
        sources: tuple[ForecastWindows, ForecastWindows],
        targets: np.ndarray,
        settings: PriorSettings,
        run: Run,
    ) -> None:
        super().__init__(prior, sources, prior.combiner)
        steps, series = (math.ceil(_BUDGET_SHARE * count) for count in (settings.steps, settings.series))
        self.targets, self.settings, self.run = targets, replace(settings, steps=steps, series=series), run

    @torch.no_grad()
    def _batches(self, source: ForecastWindows, count: int, name: str) -> list[PriorExamples]:
        device, batches = source.starts.device, []
        generator = self.run.generator(device, name)
        for one in trials(source, self.targets, max(SERIES_A_BATCH, count), derive_seed(self.run.seed, name)):
            view = self.prior.view(one.windows, one.leads, one.channels)
            truth, floor = seen_truths(self.prior, view, one, generator)
            truth = (view.sign * truth).masked_fill(truth.isinf(), torch.nan).clamp(-FARTHEST, FARTHEST)
            floor = floor.masked_fill(floor.isnan() | (view.sign < 0), -torch.inf)
            whole = PriorExamples(view.advice.times(view.sign), truth, floor, torch.from_numpy(one.leads), ())
            batches += [whole.take(part) for part in torch.arange(len(truth), device=device).split(SERIES_A_BATCH)]
        return batches
