"""The pretrained prior: the experts' advice on each series, weighed; its shipped weights; and what it learns from.

No weight belongs to a position, a channel or a period, so it serves any series. Its training examples are the advice
beside what followed, in pretraining and on a user's table alike.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from ssol.devices import as_array, in_threads
from ssol.errors import SettingError
from ssol.methods.forecaster.correlations import RESPONSES, Memory, correlations
from ssol.methods.forecaster.experts.advice import KINDS, Advice, Histories, group_widths
from ssol.methods.forecaster.schema import PriorLayout
from ssol.methods.forecaster.tails import within_reason
from ssol.methods.forecaster.weighing import SILENT, weigh
from ssol.nets.layers import phase_features, zero_linear
from ssol.nets.quantiles import KNOTS, accumulation, applied, knot_scores, to_scores
from ssol.nets.windows import Conditioning, Windows

_STEEPEST = 12
_PART_CELLS = 3072
PATH = Path(__file__).parents[2] / "data" / "prior.npz"
LEADS = 12
"""The future rows that are learnt from each history. They tell little more than a few of them do."""
COUNT_SPREAD = 0.5
"""The share of its step over which a count is spread. Over all of it, the upper quantiles of a slow seller would lie
just under ½, where the least error rounds up to a sale."""
_LEAST_WIDTH = 0.02
_SCORE_LIMIT = 3.5


def _outputs() -> list[tuple[str, str]]:
    """The kind and the group of each. The network's own keep their released places, so that a new expert comes last."""
    rows = [group for group, width in group_widths().experts.items() for _ in range(width)]
    rows.insert(rows.index(("wholes", "past cycles")), ("wholes", "level, trend and terms"))
    at = rows.index(("widths", "distance from zero")) + 1
    return [*rows[:at], *((own, "") for own in ("gaps",) * (KNOTS - 1) + ("damping", "growth", "shift")), *rows[at:]]


class Combiner(nn.Module):
    """Reads each series' features once, and then weighs the experts lead by lead."""

    accumulate: Tensor
    usual_terms: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.cell_width = cell_width = 3 * width // 8
        widths, outputs = group_widths(), _outputs()
        self.kinds = [kind for kind, _ in outputs]
        self.runs = [(kind, len(list(run))) for kind, run in groupby(self.kinds)]
        kinds = [*KINDS, "gaps", "damping", "growth", "shift"]
        self.by_kind = np.argsort([kinds.index(kind) for kind in self.kinds], kind="stable")
        self.enter = nn.Linear(sum(widths.series_features.values()), width)
        self.inner = nn.ModuleList(nn.Linear(width, width) for _ in range(2))
        self.outer = nn.ModuleList(zero_linear(width, width) for _ in range(2))
        self.modulate = zero_linear(width, 4 * cell_width + len(outputs))
        self.first = nn.Linear(sum(widths.lead_features.values()), cell_width)
        self.second = nn.Linear(cell_width, cell_width)
        self.third = nn.Linear(cell_width, cell_width)
        self.leave = zero_linear(cell_width, len(outputs))
        usual = [name in ("short cycle", "long cycle") for kind, name in outputs if kind == "terms"]
        self.register_buffer("usual_terms", torch.tensor(usual).float().view(-1, 1, 1), persistent=False)
        self.register_buffer("accumulate", accumulation(), persistent=False)

    def _modulation(self, advice: Advice) -> Tensor:
        """[unit, series]: what each series does to the layers of its cells."""
        series = self.enter(advice.summary)
        for inner, outer in zip(self.inner, self.outer, strict=True):
            series = series + outer(silu(inner(series)))
        return self.modulate(silu(series) / 2).T

    @torch.no_grad()
    def weighed(self, advice: Advice) -> Tensor:
        """As `forward`, compiled."""
        (count, leads), order = advice.effect.shape, self.by_kind
        layers = self.first, self.second, self.third, self.leave
        weights, biases = [as_array(one.weight) for one in layers], [as_array(one.bias)[:, None] for one in layers]
        modulation = as_array(self._modulation(advice))
        shift, stretch, second, third = modulation[: -len(order)].reshape(4, -1, count)
        own = (modulation[-len(order) :] + biases[3])[order]
        modulating = shift + biases[0], stretch, second + biases[1] * (1 + stretch), third + biases[2], own
        by_series = advice.nearness, advice.cycle_level, advice.levels, advice.slopes
        by_cell = advice.lead_features, advice.terms, advice.widths, advice.ahead, advice.effect, advice.wholes
        work = partial(
            weigh,
            knots := np.empty((KNOTS, count * leads), np.float32),
            (*(as_array(part).reshape(-1, count) for part in by_series), *modulating),
            tuple(as_array(part).reshape(-1, count * leads) for part in by_cell),
            (*weights[:3], weights[3][order]),
            as_array(self.usual_terms).ravel(),
        )
        in_threads(work, [(first, first + _PART_CELLS) for first in range(0, count * leads, _PART_CELLS)])
        return torch.from_numpy(knots.reshape(KNOTS, count, leads))

    def forward(self, advice: Advice, hint: Tensor | None = None) -> Tensor:
        """Quantiles [knot, series, lead] in the advice's units. `hint` is added to the first layer of each cell."""
        modulation = self._modulation(advice)[..., None]
        shift, stretch, second_shift, third_shift, own = modulation.split([self.cell_width] * 4 + [len(self.kinds)])
        shape = (-1, *advice.lead_features.shape[1:])
        shift = shift if hint is None else shift + hint
        hidden = (applied(self.first, advice.lead_features.flatten(1)).view(shape) + shift).relu_()
        second = torch.addcmul(second_shift, applied(self.second, hidden.flatten(1)).view(shape), 1 + stretch)
        hidden = hidden + second.relu_()
        hidden = hidden + (applied(self.third, hidden.flatten(1)).view(shape) + third_shift).relu_()
        outputs = applied(self.leave, hidden.flatten(1) / 2).view(shape) + own
        if outputs.requires_grad:
            outputs.register_hook(_tamed)
        return self._quantiles(advice, outputs)

    def _quantiles(self, advice: Advice, outputs: Tensor) -> Tensor:
        """Every weight is bounded, so that no input can take the forecast far from the experts'."""
        logits: dict[str, Tensor] = {}
        for (kind, _), run in zip(self.runs, outputs.split([size for _, size in self.runs]), strict=True):
            logits[kind] = torch.cat((logits[kind], run)) if kind in logits else run
        levels, slopes, terms, wholes, widths = (logits[kind] for kind in KINDS)
        gaps, (damping,), (growth,), shift = (logits[own] for own in ("gaps", "damping", "growth", "shift"))
        trend = (slopes.softmax(0) * advice.slopes).sum(0) * advice.ahead * (1.5 * (2 * damping - 2).sigmoid())
        level = (levels.softmax(0) * advice.levels).sum(0) + trend
        added = ((self.usual_terms + 1.5 * (terms / 3).tanh()) * advice.terms).sum(0)
        grown = 1 + growth.sigmoid() * ((level - advice.cycle_level) * advice.nearness).clamp(-1, 4)
        built = level + added * grown + advice.effect
        shares = torch.cat((wholes[:1] + 4, wholes[1:])).softmax(0)
        median = shares[0] * built + (shares[1:] * advice.wholes).sum(0)
        width = ((widths - 2.5).clamp(-12, 3).exp() * (widths > SILENT / 2) * advice.widths).sum(0) + 1e-3
        offsets = (self.accumulate @ gaps.clamp(-6, 5).exp().flatten(1)).view(-1, *width.shape)
        return torch.addcmul(median, width, offsets + 8 * (shift / 8).tanh())


def _tamed(gradient: Tensor) -> Tensor:
    """A series whose experts lie thousands of bands apart would take the whole step for itself."""
    sizes = gradient.square().sum((0, 2), keepdim=True).sqrt()
    return gradient * (_STEEPEST * sizes.median() / (sizes + 1e-12)).clamp_max(1)


def migrated(stored: Mapping[str, Tensor], network: nn.Module) -> dict[str, Tensor]:
    """Weights for a network with a prior in it, with none for the features and experts that were added since."""
    weights = {name.replace("weigher.", "combiner."): weight for name, weight in stored.items()}  # its name until 0.3.0
    for name, today in network.state_dict().items():
        if name not in weights or weights[name].shape == today.shape:
            continue
        if name.endswith(("combiner.enter.weight", "combiner.first.weight", "memory.enter.weight")):
            weights[name] = pad(weights[name], (0, max(0, today.shape[1] - weights[name].shape[1])))
        elif "combiner.modulate." in name or "combiner.leave." in name:
            added = torch.zeros_like(today[len(weights[name]) :], device="cpu")
            if name.endswith("leave.bias"):  # A term has no weight at a logit of zero; the others need a very low one.
                added += torch.tensor([SILENT * (kind != "terms") for kind, _ in _outputs()[len(weights[name]) :]])
            weights[name] = torch.cat((weights[name], added))
    return weights


class Prior(nn.Module):
    def __init__(self, layout: PriorLayout, width: int) -> None:
        super().__init__()
        self.combiner, self.memory = Combiner(width), Memory(width)
        self.layout, self.cycles = layout, tuple(map(int, layout.periods)) if layout.anchored else ()
        self.context = RESPONSES + 2 * len(self.cycles)

    def advice(self, windows: Windows, leads: np.ndarray, drivers: list[int]) -> Advice:
        """On every window's every channel, with these known features. A history may be shorter than the lookback."""
        assert windows.zero is not None and windows.grain is not None
        count, width, rows = windows.values.shape
        origin = rows - self.layout.horizon
        parts = (windows.values[..., :origin], windows.zero, windows.grain)
        values, zero, grain = (part.reshape(count * width, -1).cpu().numpy() for part in parts)
        known = windows.known.cpu().numpy()[..., drivers].mT.repeat(width, 0) if drivers else None
        clock = windows.clock[:, origin].cpu().numpy().repeat(width)
        histories = Histories(values, zero, grain, clock, self.layout.periods, known)
        return Advice.of(histories, leads).to(windows.values.device)

    @torch.no_grad()
    def quantiles(self, advice: Advice) -> Tensor:
        """[knot, series, lead] in the advice's units."""
        return within_reason(self.combiner.weighed(advice) if advice.effect.is_cpu else self.combiner(advice), advice)

    def findings(self, channels: Sequence[str]) -> list[str]:
        return []

    def rested(self, knots: Tensor, windows: Windows) -> Tensor:
        return knots

    def told(self, advice: Advice, windows: Windows) -> Conditioning:
        """How each series answers a shock, and the origin's place in each cycle."""
        shape = windows.values.shape[:2]
        timing = phase_features(windows.clock[:, -self.layout.horizon, None], self.cycles).expand(*shape, -1)
        return Conditioning(torch.cat((self.memory(advice.summary).unflatten(0, shape), timing), -1))


@cache
def _weights(path: Path) -> dict[str, Tensor]:
    with np.load(path, allow_pickle=False) as archive:
        return {name: torch.from_numpy(archive[name]) for name in archive.files}


def load_prior(prior: nn.Module) -> None:
    weights = migrated(_weights(PATH), prior)
    if prior.get_parameter("combiner.enter.bias").shape != (width := weights["combiner.enter.bias"].shape):
        raise SettingError(f"The shipped prior has a width of {width[0]}; leave prior.width at that.")
    prior.load_state_dict(prior.state_dict() | weights)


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

    @staticmethod
    def joined(batches: Sequence["PriorExamples"]) -> "PriorExamples":
        """One batch for the combiner, which needs neither the leads nor the cycles to be the same."""
        first = batches[0]
        advice = Advice(*(torch.cat(parts, -2) for parts in zip(*(one.advice for one in batches), strict=True)))
        truth, floor = torch.cat([one.truth for one in batches]), torch.cat([one.floor for one in batches])
        extras = None if first.extras is None else torch.cat([one.extras for one in batches], 1)  # type: ignore[misc]
        return PriorExamples(advice, truth, floor, first.leads, first.periods, extras)

    def normal_scores(self, knots: Tensor) -> Tensor:
        """[series, 2, lead]: those of the truth, or NaN; and the share of a score's variance that the floor lets show.

        A value on the floor gets any score below the floor's. Without such values, the others would all lie high, and
        so seem to move together.
        """
        scores, edge = (
            to_scores(knots.transpose(0, 1), part).clamp(-_SCORE_LIMIT, _SCORE_LIMIT)
            for part in (self.truth, self.floor.expand_as(self.truth))
        )
        chance, density = torch.special.ndtr(edge), torch.exp(-(edge**2) / 2) / math.sqrt(2 * math.pi)
        share = torch.rand(edge.shape, generator=torch.Generator().manual_seed(0)).to(edge.device)
        scores = torch.where(
            self.truth <= self.floor, torch.special.ndtri(share * chance).clamp_min(-_SCORE_LIMIT), scores
        )
        shown = 1 - chance + edge * density + density**2 / chance
        return torch.stack((scores, shown.masked_fill(edge <= -_SCORE_LIMIT, 1)), 1)

    def copula_loss(self, response: Tensor, scores: Tensor) -> Tensor:
        """The negative log likelihood, for each lead, of a Student copula's scores under the operator's correlations.

        A Gaussian one would be ruled by the few paths that jump, and make all the others rough.
        """
        scores, shown = scores.unbind(1)
        seen, unit = ~scores.isnan(), torch.eye(scores.shape[1], device=scores.device)
        pairs = (shown * seen)[:, None] * (shown * seen)[..., None]
        among_seen = 0.999 * correlations(response, self.leads, self.periods) * pairs * (1 - unit) + unit
        lower = torch.linalg.cholesky(among_seen)
        squares = torch.linalg.solve_triangular(lower, scores.nan_to_num()[..., None], upper=False).square().sum((1, 2))
        freedom = 20
        misfit = (freedom + seen.sum(1)) / 2 * (squares / (freedom - 2)).log1p()
        return (lower.diagonal(0, 1, 2).log().sum(1) + misfit).mean() / scores.shape[1]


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
