"""From the simulator to the shipped weights: first the combiner, and then the memory of what it leaves unexplained."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.pretraining.simulator import simulate
from ssol.config import LoopSettings
from ssol.files import atomic_path
from ssol.methods.forecaster.correlations import Memory
from ssol.methods.forecaster.experts.advice import Advice
from ssol.methods.forecaster.prior import Combiner, PriorExamples, band_width, censored_pinball
from ssol.nets.network import seeded_weights
from ssol.training.loop import Run, derive_seed, train

_SIMULATED_TOGETHER, _SERIES_A_BATCH, _BATCHES_A_STEP = 96, 24, 11
_MOST_VALIDATION = 400


@dataclass(frozen=True)
class Budget:
    series: int
    steps: int
    memory_steps: int
    width: int


def simulated_batches(series: int, seed: int, rows: int | None = None) -> list[PriorExamples]:
    batches = []
    for number in range(-(-series // _SIMULATED_TOGETHER)):
        drawn = simulate(np.random.default_rng([seed, number]), _SIMULATED_TOGETHER, rows)
        advice = Advice.of(drawn.histories, drawn.leads)
        truth, floor = (advice.in_units(torch.from_numpy(part)) for part in (drawn.truth, drawn.floor))
        whole = PriorExamples(advice, truth, floor, torch.from_numpy(drawn.leads), drawn.histories.periods)
        batches += [whole.take(part) for part in torch.arange(_SIMULATED_TOGETHER).split(_SERIES_A_BATCH)]
    return batches


def _picked(total: int, count: int, generator: torch.Generator) -> list[int]:
    return torch.randint(total, (count,), generator=generator).tolist()


def pretrain(budget: Budget, run: Run) -> nn.ModuleDict:
    batches = simulated_batches(budget.series, derive_seed(run.seed, "training"))
    fresh = simulated_batches(
        min(budget.series // 4, _MOST_VALIDATION * _SERIES_A_BATCH), derive_seed(run.seed, "validation")
    )
    with seeded_weights(run.seed):
        combiner, memory = Combiner(budget.width), Memory(budget.width)
    _train_combiner(combiner, batches, PriorExamples.joined(fresh), budget.steps, run)
    _train_memory(memory, combiner, batches, fresh, budget.memory_steps, run)
    return nn.ModuleDict({"combiner": combiner, "memory": memory})


def _train_combiner(
    combiner: Combiner, batches: list[PriorExamples], fresh: PriorExamples, steps: int, run: Run
) -> None:
    def loss(generator: torch.Generator, progress: float) -> Tensor:
        batch = PriorExamples.joined([batches[number] for number in _picked(len(batches), _BATCHES_A_STEP, generator)])
        return relative_pinball(combiner(batch.advice), batch)

    def validate() -> Tensor:
        return (censored_pinball(combiner(fresh.advice), fresh.truth, fresh.floor).mean(1) + 0.02).log().mean()

    settings = LoopSettings(steps=steps, learning_rate=2e-3, weight_decay=0.03, ema=0.998, patience=20)
    train("weigher", combiner, loss, validate, settings, run)  # The name seeds the batches, and so stays.


def _train_memory(
    memory: Memory, combiner: Combiner, batches: list[PriorExamples], fresh: list[PriorExamples], steps: int, run: Run
) -> None:
    def of(some: list[PriorExamples]) -> Tensor:
        batch = PriorExamples.joined(some)
        with torch.no_grad():
            scores = batch.normal_scores(combiner(batch.advice)).split(_SERIES_A_BATCH)
        responses = memory(batch.advice.summary).split(_SERIES_A_BATCH)
        return torch.stack(
            [one.copula_loss(*parts) for one, *parts in zip(some, responses, scores, strict=True)]
        ).mean()

    def loss(generator: torch.Generator, progress: float) -> Tensor:
        return of([batches[number] for number in _picked(len(batches), _BATCHES_A_STEP // 2, generator)])

    settings = LoopSettings(steps=steps, learning_rate=3e-3, weight_decay=0.03, patience=20)
    train("memory", memory, loss, lambda: of(fresh[::4]), settings, run)


def relative_pinball(knots: Tensor, examples: PriorExamples) -> Tensor:
    """Each series counts alike, however hard it is."""
    return (censored_pinball(knots, examples.truth, examples.floor) / band_width(knots)).mean()


def save_prior(module: nn.Module, path: Path) -> None:
    with atomic_path(path) as temporary:
        np.savez(temporary, **{name: weight.half().numpy() for name, weight in module.state_dict().items()})
