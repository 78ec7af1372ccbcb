"""What the prior learns from, in pretraining and on a user's table alike: the experts' advice beside what followed."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ssol.methods.forecaster.correlations import correlations
from ssol.methods.forecaster.experts.advice import Advice
from ssol.nets.quantiles import KNOTS, knot_scores, to_scores

LEADS = 12
"""The future rows that are learnt from each history. They tell little more than a few of them do."""
COUNT_SPREAD = 0.5
"""The share of its step over which a count is spread. Over all of it, the upper quantiles of a slow seller would lie
just under ½, where the least error rounds up to a sale."""
_LEAST_WIDTH = 0.02
_SCORE_LIMIT = 3.5


class PriorExamples(NamedTuple):
    """Some series with the same cycles and leads. Values are in the advice's units."""

    advice: Advice
    truth: Tensor
    """[series, lead]; NaN where there is nothing to score."""
    floor: Tensor
    """[series, 1]"""
    leads: Tensor
    periods: tuple[float, ...]
    extras: Tensor | None = None
    """[feature, series, lead]: what only one table can teach, such as its calendar."""

    def take(self, series: Tensor) -> "PriorExamples":
        extras = None if self.extras is None else self.extras.index_select(1, series)
        return PriorExamples(self.advice.take(series), self.truth[series], self.floor[series], *self[3:5], extras)


def joined(batches: Sequence[PriorExamples]) -> PriorExamples:
    """One batch for the combiner, which needs neither the leads nor the cycles to be the same."""
    first = batches[0]
    advice = Advice(*(torch.cat(parts, -2) for parts in zip(*(examples.advice for examples in batches), strict=True)))
    truth, floor = (
        torch.cat([examples.truth for examples in batches]),
        torch.cat([examples.floor for examples in batches]),
    )
    extras = None if first.extras is None else torch.cat([examples.extras for examples in batches], 1)  # type: ignore[misc]
    return PriorExamples(advice, truth, floor, first.leads, first.periods, extras)


def spread_counts(truth: Tensor, grain: Tensor | None, generator: torch.Generator) -> Tensor:
    """Smooth quantiles cannot follow a staircase, and rounding a draw gives the count back."""
    if grain is None:
        return truth
    return truth + COUNT_SPREAD * grain * (torch.rand(truth.shape, generator=generator, device=truth.device) - 0.5)


def censored_pinball(knots: Tensor, truth: Tensor, floor: Tensor) -> Tensor:
    """For each cell, of `knots` [knot, ...]. Where the truth is on the floor, any quantile below it is right."""
    scores = knot_scores(knots.device)
    # Between the CRPS, which hardly weighs the tails, and equal weights, which hardly weigh the median.
    weights = torch.exp(-(scores**2) / 10) * (4 / KNOTS)
    error = (truth.nan_to_num() - knots).flatten(1)
    too_low = (torch.special.ndtr(scores) * weights) @ error.relu()
    too_high = (torch.special.ndtr(-scores) * weights) @ (-error).relu()
    return (too_low.view_as(truth) * (truth > floor) + too_high.view_as(truth)) * ~truth.isnan()


def band_width(knots: Tensor) -> Tensor:
    """[series, lead]: between the cell's own and its series' mean, so that far and noisy cells count somewhat more."""
    width = (knots[-4] - knots[3]).detach() / 3.6 + _LEAST_WIDTH
    return (width * width.mean(-1, keepdim=True)).sqrt()


def normal_scores(knots: Tensor, examples: PriorExamples) -> Tensor:
    """[series, lead] of the truth; NaN where it is absent or on the floor."""
    scores = to_scores(knots.transpose(0, 1), examples.truth).clamp(-_SCORE_LIMIT, _SCORE_LIMIT)
    return scores.masked_fill(examples.truth <= examples.floor, torch.nan)


def copula_loss(response: Tensor, scores: Tensor, examples: PriorExamples) -> Tensor:
    """The negative log likelihood, for each lead, of a Student copula's scores under the operator's correlations.

    A Gaussian one would be ruled by the few paths that jump, and make all the others rough.
    """
    seen = ~scores.isnan()
    pairs, unit = seen[:, None] & seen[..., None], torch.eye(scores.shape[1], device=scores.device)
    among_seen = 0.999 * correlations(response, examples.leads, examples.periods) * pairs * (1 - unit) + unit
    lower = torch.linalg.cholesky(among_seen)
    squares = torch.linalg.solve_triangular(lower, scores.nan_to_num()[..., None], upper=False).square().sum((1, 2))
    freedom = 20
    misfit = (freedom + seen.sum(1)) / 2 * (squares / (freedom - 2)).log1p()
    return (lower.diagonal(0, 1, 2).log().sum(1) + misfit).mean() / scores.shape[1]
