"""Fine-tuning the prior on one table."""

import math
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor, nn

from ssol.config import PriorSettings
from ssol.methods.forecaster.lessons import (
    LEADS,
    Lesson,
    band_width,
    censored_pinball,
    copula_loss,
    joined,
    normal_scores,
    spread_counts,
)
from ssol.methods.forecaster.prior import Prior, thinned
from ssol.training.loop import Run, train
from ssol.training.rows import ForecastWindows

_READ_TOGETHER, _LESSON = 128, 32
_HELD_OUT_SHARE = 0.25
_MOST_PASSES = 5
_TAILS = (1.0, 0.8, 0.6, 0.4, 0.2, 0.0)
# One absurd value would leave no digits of the held-out loss for the others.
_FARTHEST = 1000
_MEMORY_SHARE, _REFIT_SHARE = 0.2, 0.4
# Up to half of what fine-tuning changed is taken back in the end; a quarter, with this many held-out horizons.
_TELLING_HORIZONS = 8


class Tuning:
    settings: PriorSettings
    run: Run

    def __init__(self, prior: Prior, training: ForecastWindows, validation: ForecastWindows) -> None:
        self.prior, self.sources = prior, (training, validation)
        self.weighing = nn.ModuleList((prior.combiner, prior.hints))
        self._untuned = [weight.detach().clone() for weight in self.weighing.parameters()]

    @cached_property
    def _training(self) -> list[Lesson]:
        return self._lessons(self.sources[0], self.settings.series, "training")

    @cached_property
    def _held_out(self) -> list[Lesson]:
        return self._lessons(self.sources[1], int(_HELD_OUT_SHARE * self.settings.series), "held out")

    @torch.no_grad()
    def _lessons(self, source: ForecastWindows, count: int, name: str) -> list[Lesson]:
        """Single channels of windows; the later in their item, the likelier."""
        layout, device = self.prior.layout, source.starts.device
        generator, lessons = self.run.generator(device, "lessons", name), []
        count = max(_LESSON, min(count, len(source) * layout.channels * math.ceil(layout.horizon / LEADS)))
        chances = torch.exp(-2 * source.ages(source.starts).double()).cumsum(0)
        evenly = (torch.randperm(count, generator=generator, device=device) + 0.5) * (chances[-1] / count)
        for starts in source.starts[torch.searchsorted(chances, evenly)].split(_READ_TOGETHER):
            channels = torch.randint(layout.channels, starts.shape, generator=generator, device=device)
            leads = torch.randperm(layout.horizon, generator=generator, device=device)[:LEADS].sort().values
            windows, truth = source.at(starts, generator, channels)
            advice, extras = self.prior.read(windows, leads.cpu().numpy(), channels[:, None])
            truth = spread_counts(truth[..., leads], windows.grain, generator).maximum(windows.floor)
            truth = truth.masked_fill(windows.values.isnan().all(-1, keepdim=True), torch.nan)
            truth, floor = (advice.in_units(part[:, 0]) for part in (truth, windows.floor))
            truth = truth.clamp(-_FARTHEST, _FARTHEST)
            whole = Lesson(advice, truth, floor, leads, layout.periods, extras)
            lessons += [whole.take(part) for part in torch.arange(len(starts), device=device).split(_LESSON)]
        return lessons

    def _picked(self, lessons: list[Lesson], generator: torch.Generator) -> list[Lesson]:
        count = max(1, self.settings.batch_size // _LESSON)
        chosen = torch.randint(len(lessons), (count,), generator=generator, device=generator.device)
        return [lessons[number] for number in chosen.tolist()]

    def _knots(self, lesson: Lesson) -> Tensor:
        assert lesson.extras is not None
        return self.prior.weigh(lesson.advice, lesson.extras)

    def _yardstick(self, knots: Tensor, lesson: Lesson) -> Tensor:
        """Halfway between the band and the table's own scale: a stormy week matters more than a calm one."""
        return (band_width(knots) * (band_width(knots) + self._usual_width / lesson.advice.unit) / 2).sqrt()

    @cached_property
    def _usual_width(self) -> Tensor:
        some = joined(self._training[:16])
        return some.advice.unit.median()

    def _loss(self, lessons: list[Lesson], generator: torch.Generator) -> Tensor:
        batch = joined(self._picked(lessons, generator))
        knots = self._knots(batch)
        return (censored_pinball(knots, batch.truth, batch.floor) / self._yardstick(knots, batch)).mean()

    def tune(self) -> None:
        """The combiner, and then the memory. Each stays as it came unless the held-out rows prefer the change."""
        series = sum(len(lesson.truth) for lesson in self._training)
        steps = min(self.settings.steps, math.ceil(_MOST_PASSES * series / self.settings.batch_size))
        held_out = [joined(self._held_out[first : first + 8]) for first in range(0, len(self._held_out), 8)]
        with torch.no_grad():
            yardsticks = [self._yardstick(self._knots(batch), batch) for batch in held_out]

        def validate() -> Tensor:
            losses = (censored_pinball(self._knots(batch), batch.truth, batch.floor) for batch in held_out)
            return torch.cat([loss / size for loss, size in zip(losses, yardsticks, strict=True)]).mean()

        settings = replace(self.settings, steps=steps)
        train("prior", self.weighing, lambda g, _: self._loss(self._training, g), validate, settings, self.run)
        self._choose_tails()
        self._tune_memory(replace(settings, steps=math.ceil(_MEMORY_SHARE * steps), learning_rate=2e-3))

    @torch.no_grad()
    def _choose_tails(self) -> None:
        """The prior allows for any accident. A gradient would take too long to tell it that this table has none."""
        lessons, losses = self._training[:120] + self._held_out, self.prior.tails.new_zeros(2, len(_TAILS))
        for batch in (joined(lessons[first : first + 8]) for first in range(0, len(lessons), 8)):
            knots = self._knots(batch)
            yardstick = self._yardstick(knots, batch)
            for place, tail in enumerate(_TAILS):
                for side, tails in enumerate(losses.new_tensor([(tail, 1), (1, tail)])):
                    losses[side, place] += (
                        censored_pinball(thinned(knots, tails), batch.truth, batch.floor) / yardstick
                    ).sum()
        self.prior.tails.copy_(losses.new_tensor(_TAILS)[losses.argmin(1)])

    def _tune_memory(self, settings: PriorSettings) -> None:
        def scored(lessons: list[Lesson]) -> list[Lesson]:
            with torch.no_grad():
                return [lesson._replace(truth=normal_scores(self._knots(lesson), lesson)) for lesson in lessons]

        def of(lessons: list[Lesson]) -> Tensor:
            losses = [copula_loss(self.prior.memory(one.advice.summary), one.truth, one) for one in lessons]
            return torch.stack(losses).mean()

        training, held_out = scored(self._training[:160]), scored(self._held_out[::4])
        train(
            "memory",
            self.prior.memory,
            lambda g, _: of(self._picked(training, g)),
            lambda: of(held_out),
            settings,
            self.run,
        )

    def refit(self, best_step: int) -> None:
        """Go on for a part of the steps that helped, with the held-out rows among the others, and then step back.

        However many items there are, a short stretch of time shows only its own boom or slump, which will not last.
        """
        lessons = self._training + self._held_out
        settings = replace(self.settings, steps=math.ceil(_REFIT_SHARE * best_step))
        train("prior's refit", self.weighing, lambda g, _: self._loss(lessons, g), None, settings, self.run)
        held_out = self.sources[1]
        horizons = len(held_out) / len(held_out.rows.item[held_out.starts].unique()) / held_out.layout.horizon
        with torch.no_grad():
            for weight, untuned in zip(self.weighing.parameters(), self._untuned, strict=True):
                weight.lerp_(untuned, 0.5 * _TELLING_HORIZONS / (_TELLING_HORIZONS + horizons))
        self._choose_tails()
