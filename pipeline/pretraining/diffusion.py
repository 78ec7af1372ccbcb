"""The paper's two stages on the normal scores of simulated series: a rival to the shipped linear operator."""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from pipeline.pretraining.training import simulated_batches
from ssol.config import DenoiserSettings, OperatorSettings
from ssol.methods.forecaster.correlations import DOUBTS, RESPONSES, colour
from ssol.methods.forecaster.prior import Prior
from ssol.nets.block import FrequencyAwareBlock
from ssol.nets.network import seeded_weights
from ssol.nets.quantiles import to_scores
from ssol.nets.windows import Conditioning
from ssol.training.loop import Run, derive_seed
from ssol.training.trainer import Bank, train_denoiser, train_operator

ROWS = 32
"""Those that it draws. A shorter horizon takes the first of them."""
_BATCH, _PAIRS = 256, 12_000


@dataclass(frozen=True)
class Budget:
    series: int
    denoiser_steps: int
    operator_steps: int
    width: int


def context_of(response: Tensor, summary: Tensor, periods: tuple[float, ...]) -> Tensor:
    """[..., feature]: each series' answer to a shock, the frequencies of the cycles, and all that the prior reads."""
    frequencies = pad(torch.tensor([(period <= 2 * ROWS) / period for period in periods]), (0, 2 - len(periods)))
    return torch.cat((response, frequencies.expand(*response.shape[:-1], 2), summary / 4), -1)


class _SimulatedBank(Bank):
    def noise(self, conditioning: Conditioning, generator: torch.Generator) -> Tensor:
        """As the linear operator colours it, so that a silent block draws what that does."""
        context = conditioning.context
        white = torch.randn(len(context), 1, 1, DOUBTS + ROWS, generator=generator)
        kinds, places = context[:, 0, RESPONSES : RESPONSES + 2].unique(dim=0, return_inverse=True)
        coloured = white.new_empty(len(context), 1, 1, ROWS)
        for number, frequencies in enumerate(kinds.tolist()):
            periods, some = tuple(round(1 / one, 2) for one in frequencies if one), places == number
            coloured[some] = colour(white[some], context[some, :, :RESPONSES], periods)
        return coloured


@torch.no_grad()
def _bank(prior: Prior, series: int, seed: int) -> Bank:
    generator, cleans, contexts = torch.Generator().manual_seed(seed), [], []
    for batch in simulated_batches(series, seed, ROWS):
        scores = to_scores(prior.quantiles(batch.advice).transpose(0, 1), batch.truth)
        share = torch.rand(scores.shape, generator=generator)
        below = torch.special.ndtri((share * torch.special.ndtr(scores)).clamp_min(1e-6))
        cleans.append(torch.where(batch.truth <= batch.floor, below, scores))
        contexts.append(context_of(prior.memory(batch.advice.summary), batch.advice.summary, batch.periods))
    return _SimulatedBank(torch.cat(cleans)[:, None], Conditioning(torch.cat(contexts)[:, None]))


def pretrain_diffusion(prior: Prior, budget: Budget, run: Run) -> FrequencyAwareBlock:
    """The one-call operator."""
    sizes = {"training": budget.series, "validation": budget.series // 16}
    training, fresh = (_bank(prior, size, derive_seed(run.seed, "diffusion", name)) for name, size in sizes.items())
    first = DenoiserSettings(steps=budget.denoiser_steps, learning_rate=3e-3, width=budget.width, layers=3)
    with seeded_weights(run.seed):
        denoiser = FrequencyAwareBlock(first, 1, ROWS, training.conditioning.context.shape[-1], gaps=False)
    train_denoiser(denoiser, training, fresh, first, _BATCH, run)
    operator = copy.deepcopy(denoiser)
    operator.transports = True
    second = OperatorSettings(steps=budget.operator_steps, learning_rate=2e-3, pairs=min(_PAIRS, budget.series))
    train_operator(operator, denoiser, training, second, _BATCH, run)
    return operator
