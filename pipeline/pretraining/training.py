"""From the simulator to the shipped weights: first the combiner, and then the memory of what it leaves unexplained."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.pretraining.simulator import simulate
from ssol.config import LoopSettings
from ssol.methods.forecaster.correlations import Memory
from ssol.methods.forecaster.experts.advice import Advice
from ssol.methods.forecaster.lessons import (
    Lesson,
    censored_pinball,
    copula_loss,
    joined,
    normal_scores,
    relative_pinball,
)
from ssol.methods.forecaster.prior import Combiner
from ssol.nets.network import seeded_weights
from ssol.training.loop import Run, derive_seed, train

_SIMULATED_TOGETHER, _LESSON, _LESSONS_A_STEP = 96, 24, 11
_MOST_VALIDATION = 400


@dataclass(frozen=True)
class Budget:
    series: int
    steps: int
    memory_steps: int
    width: int


def simulated_lessons(series: int, seed: int) -> list[Lesson]:
    lessons = []
    for number in range(-(-series // _SIMULATED_TOGETHER)):
        drawn = simulate(np.random.default_rng([seed, number]), _SIMULATED_TOGETHER)
        advice = Advice.of(drawn.histories, drawn.leads)
        truth, floor = (advice.in_units(torch.from_numpy(part)) for part in (drawn.truth, drawn.floor))
        whole = Lesson(advice, truth, floor, torch.from_numpy(drawn.leads), drawn.histories.periods)
        lessons += [whole.take(part) for part in torch.arange(_SIMULATED_TOGETHER).split(_LESSON)]
    return lessons


def _picked(total: int, count: int, generator: torch.Generator) -> list[int]:
    return torch.randint(total, (count,), generator=generator).tolist()


def pretrain(budget: Budget, run: Run) -> nn.ModuleDict:
    lessons = simulated_lessons(budget.series, derive_seed(run.seed, "training"))
    fresh = simulated_lessons(min(budget.series // 4, _MOST_VALIDATION * _LESSON), derive_seed(run.seed, "validation"))
    with seeded_weights(run.seed):
        combiner, memory = Combiner(budget.width), Memory(budget.width)
    _train_combiner(combiner, lessons, joined(fresh), budget.steps, run)
    _train_memory(memory, combiner, lessons, fresh, budget.memory_steps, run)
    return nn.ModuleDict({"combiner": combiner, "memory": memory})


def _train_combiner(combiner: Combiner, lessons: list[Lesson], fresh: Lesson, steps: int, run: Run) -> None:
    def loss(generator: torch.Generator, progress: float) -> Tensor:
        batch = joined([lessons[number] for number in _picked(len(lessons), _LESSONS_A_STEP, generator)])
        return relative_pinball(combiner(batch.advice), batch)

    def validate() -> Tensor:
        return (censored_pinball(combiner(fresh.advice), fresh.truth, fresh.floor).mean(1) + 0.02).log().mean()

    settings = LoopSettings(steps=steps, learning_rate=2e-3, weight_decay=0.03, ema=0.998, patience=20)
    train("weigher", combiner, loss, validate, settings, run)  # The name seeds the batches, and so stays.


def _train_memory(
    memory: Memory, combiner: Combiner, lessons: list[Lesson], fresh: list[Lesson], steps: int, run: Run
) -> None:
    def of(some: list[Lesson]) -> Tensor:
        batch = joined(some)
        with torch.no_grad():
            scores = normal_scores(combiner(batch.advice), batch).split(_LESSON)
        responses = memory(batch.advice.summary).split(_LESSON)
        return torch.stack([copula_loss(*parts) for parts in zip(responses, scores, some, strict=True)]).mean()

    def loss(generator: torch.Generator, progress: float) -> Tensor:
        return of([lessons[number] for number in _picked(len(lessons), _LESSONS_A_STEP // 2, generator)])

    settings = LoopSettings(steps=steps, learning_rate=3e-3, weight_decay=0.03, patience=20)
    train("memory", memory, loss, lambda: of(fresh[::4]), settings, run)
