"""Learning the errors that the prior makes on one table, with boosted trees."""

import json
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ssol.config import TreeSettings
from ssol.methods.forecaster.corrected import CorrectedPrior
from ssol.methods.forecaster.prior import censored_pinball
from ssol.methods.forecaster.trees import DEPTH, MOST_NEIGHBOURS, Trees, middle_and_spread, recent_rows
from ssol.methods.forecaster.trials import Trial, mean_of_series, pinball, seen_truths, trials
from ssol.nets.quantiles import TAILS, knot_scores, thinned
from ssol.training.rows import ForecastWindows

_HUBER, _FARTHEST = 0.5, 6.0
_PATIENCE, _STRETCHES = 30, 3
_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
_WIDENINGS = (0.0, -0.4, -0.3, -0.2, -0.1, 0.1, 0.2, 0.3)
_TELLING_HORIZONS, _TELLING_PATHS = 2, 10
_LEAST_CELLS = 200
_REFIT_SHARE = 0.3
_DENSITY = torch.softmax(-(knot_scores() ** 2) / 2, 0).numpy()


class Errors(NamedTuple):
    """The cells of some trials. Values are measured from the prior's median, in its spreads."""

    features: np.ndarray
    """[feature, cell]"""
    knots: np.ndarray
    """[knot, cell]"""
    truth: np.ndarray
    """Where it lay on the floor, a draw from the quantiles below that: any of them would have been right."""
    floor: np.ndarray
    weights: np.ndarray
    ages: np.ndarray

    def joined(self, other: "Errors") -> "Errors":
        return Errors(*(np.concatenate(pair, -1) for pair in zip(self, other, strict=True)))

    def losses(self, shift: np.ndarray, stretch: np.ndarray) -> np.ndarray:
        knots = np.maximum(shift + self.knots * np.exp(stretch), self.floor)
        return (
            pinball(torch.from_numpy(knots)[None], torch.from_numpy(np.maximum(self.truth, self.floor))[None])[
                0
            ].numpy()
            * self.weights
        )


@torch.no_grad()
def errors_on(prior: CorrectedPrior, source: ForecastWindows, targets: np.ndarray, count: int, seed: int) -> Errors:
    parts, generator = [], torch.Generator(source.starts.device).manual_seed(seed)

    def neighbours(one: Trial) -> Tensor:
        """Only the rows that the features read: a whole window of every channel would cost as much as the forecast."""
        layout, rows = source.layout, recent_rows(prior.layout)
        if not 1 < layout.channels <= MOST_NEIGHBOURS:
            return one.windows.values
        return source.rows.values.unfold(1, rows, 1)[:, one.starts + layout.lookback - rows].transpose(0, 1)

    for one in trials(source, targets, count, seed):
        view = prior.view(one.windows, one.leads, one.channels)
        median, spread = middle_and_spread(view.knots)
        truth, floor = seen_truths(prior, view, one, generator)
        knots = prior.restored(view, view.knots, one.windows, one.rows)[:, :, 0].transpose(0, 1)
        series = source.rows.item[one.starts, None] * source.layout.channels + one.channels
        about = middle_and_spread(knots)[1], source.ages(one.starts)[:, None].expand_as(truth), series.expand_as(truth)
        cells = [((part - median) / spread).cpu().numpy() for part in (view.knots, truth, floor)]
        features = prior.features(view, one.leads, one.channels, neighbours(one))
        cells = [features, *cells, *(part.cpu().numpy() for part in about)]
        parts.append([part[..., np.isfinite(cells[2])] for part in cells])
    return _weighted(*(np.concatenate(part, -1) for part in zip(*parts, strict=True)), seed=seed)


def _weighted(*cells: np.ndarray, seed: int) -> Errors:
    features, knots, truth, floor, sizes, ages, series = cells
    # Halfway between counting each cell alike and counting by the data's units: a stormy week matters more.
    weights = np.sqrt(sizes / mean_of_series(sizes, series)).astype(np.float32)
    floor = np.nan_to_num(floor, nan=-1e9).clip(-1e9)
    below = (_DENSITY[:, None] * (knots <= floor)).cumsum(0)
    drawn = (below < below[-1] * np.random.default_rng(seed).random(len(truth))).sum(0)
    truth = np.where(truth > floor + 1e-4, truth, np.minimum(np.take_along_axis(knots, drawn[None], 0)[0], floor))
    return Errors(features, knots, truth.clip(-30, 30), floor, weights, ages)


def best_tails(errors: Errors, trees: Trees) -> Tensor:
    """The prior allows for any accident. On a table that has none, its tails would swell every mean and total."""
    if len(errors.truth) < _LEAST_CELLS:
        return torch.ones(2)
    shift, stretch = trees.outputs(errors.features)  # Or thinner tails would make up for bands that the trees narrow.
    parts = shift + errors.knots * np.exp(stretch), errors.truth, errors.floor, errors.weights
    knots, truth, floor, weights = map(torch.from_numpy, parts)

    def loss(*tails: float) -> float:
        losses = censored_pinball(thinned(knots, torch.tensor(tails)), truth.maximum(floor), floor)
        return float((losses * weights).sum())

    return torch.tensor([min(TAILS, key=lambda kept: loss(kept, 1)), min(TAILS, key=lambda kept: loss(1, kept))])


class Forest(NamedTuple):
    features: np.ndarray
    thresholds: np.ndarray
    leaves: np.ndarray


def _blank(count: int) -> Forest:
    """No value passes its thresholds, so a tree may leave its last levels unused."""
    thresholds, leaves = np.full((count, DEPTH), 3e38, np.float32), np.zeros((count, 1 << DEPTH), np.float32)
    return Forest(np.zeros((count, DEPTH), np.int64), thresholds, leaves)


def _grown(
    loss: str, count: int, cells: tuple[Any, ...], held_out: tuple[Any, ...] | None, settings: TreeSettings, seed: int
) -> Forest:
    """`cells` are features, targets and weights. With `held_out` ones, it stops at the count that suits those."""
    from catboost import CatBoostRegressor, Pool

    def pool(features: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Pool:
        return Pool(features.T, targets, weight=weights)

    forest = _blank(count)
    if np.ptp(cells[1]) == 0:
        return _blank(0)
    model = CatBoostRegressor(
        loss_function=loss,
        iterations=count,
        depth=DEPTH,
        learning_rate=settings.learning_rate,
        l2_leaf_reg=100.0,
        rsm=0.25,
        border_count=24,
        bootstrap_type="Bernoulli",
        subsample=0.4,
        random_strength=1.0,
        leaf_estimation_method="Gradient",
        leaf_estimation_iterations=1,
        boost_from_average=False,
        boosting_type="Plain",
        random_seed=seed % 2**31,
        thread_count=torch.get_num_threads(),
        allow_writing_files=False,
        verbose=False,
    )
    model.fit(pool(*cells), eval_set=held_out and pool(*held_out), early_stopping_rounds=held_out and _PATIENCE)
    with TemporaryDirectory() as folder:
        model.save_model(f"{folder}/trees.json", format="json")
        trees = json.loads(Path(folder, "trees.json").read_bytes())["oblivious_trees"]
    for number, tree in enumerate(trees):
        forest.leaves[number, : len(tree["leaf_values"])] = tree["leaf_values"]
        for level, split in enumerate(tree["splits"] or ()):
            forest.features[number, level], forest.thresholds[number, level] = (
                split["float_feature_index"],
                split["border"],
            )
    return Forest(*(part[: len(trees)] for part in forest))


def _plant(
    trees: Trees, shifting: Sequence[Forest], stretching: Sequence[Forest], shares: Sequence[float], widening: float = 0
) -> None:
    kept = [
        [one._replace(leaves=share * one.leaves) for one in forests if share]
        for forests, share in zip((shifting, stretching), shares, strict=True)
    ]
    constant = _blank(int(widening != 0))
    parts = zip(*kept[0], *kept[1], constant._replace(leaves=constant.leaves + np.float32(widening)), strict=True)
    state = {name: torch.from_numpy(np.concatenate(its)) for name, its in zip(Forest._fields, parts, strict=True)}
    trees.load_state_dict(state | {"shifting": torch.tensor(sum(len(one.leaves) for one in kept[0]))})


class Boosting:
    """One forest moves the quantiles, and a second stretches them. Held-out origins say how much of each to keep."""

    def __init__(self, trees: Trees, training: Errors, held_out: Errors, settings: TreeSettings, seed: int) -> None:
        self.trees, self.training, self.held_out, self.settings, self.seed = trees, training, held_out, settings, seed
        self.shifting: list[Forest] = []
        self.stretching: list[Forest] = []
        self.shares, self.widening = (0.0, 0.0), 0.0
        self._plant()

    def learn(self, horizons: float, paths: float) -> None:
        """The held-out rows span so many `horizons`, and the training rows hold so many `paths` that do not overlap.

        From a few paths the trees learn one episode, such as a boom, and held-out rows just after it will agree.
        """
        held_out, most = self.held_out, self.settings.count
        if min(len(self.training.truth), len(held_out.truth)) < _LEAST_CELLS:
            return
        self._grow(self.training, held_out, (most, math.ceil(most / 4)))
        shift, stretch = self._outputs(held_out)
        # The trees' own errors in training are too small to say how wide the bands should be on the whole.
        stretch -= (centre := np.average(stretch, weights=held_out.weights))
        stretches = np.searchsorted(np.quantile(held_out.ages, np.arange(1, _STRETCHES) / _STRETCHES), held_out.ages)
        belief = horizons / (horizons + _TELLING_HORIZONS) * paths / (paths + _TELLING_PATHS)

        def best(choices: Sequence[float], losses: Callable[[float], np.ndarray]) -> float:
            """One stretch of time can be luck, however many items share it, so the luckiest counts half."""
            sums = np.array([np.bincount(stretches, losses(choice), _STRETCHES) for choice in choices])
            gains = sums[0] - sums
            return belief * choices[int(np.argmax(gains.sum(1) - gains.max(1) / 2))]

        moved = best(_SHARES, lambda share: held_out.losses(share * shift, 0 * stretch))
        stretched = best(_SHARES, lambda share: held_out.losses(moved * shift, share * stretch))
        widened = best(_WIDENINGS, lambda more: held_out.losses(moved * shift, stretched * stretch + more))
        self.shares, self.widening = (moved, stretched), widened - stretched * centre
        self._plant()

    def refit(self) -> None:
        """A few more trees for the shift, which see the held-out origins too."""
        if self.shares[0]:
            count = math.ceil(_REFIT_SHARE * len(self.shifting[0].leaves))
            self._grow(self.training.joined(self.held_out), None, (count, 0))
            self._plant()

    def _plant(self) -> None:
        _plant(self.trees, self.shifting, self.stretching, self.shares, self.widening)

    def _outputs(self, errors: Errors) -> np.ndarray:
        _plant(whole := Trees(), self.shifting, self.stretching, (1, 1))
        return whole.outputs(errors.features)

    def _grow(self, training: Errors, held_out: Errors | None, counts: Sequence[int]) -> None:
        def grown(loss: str, count: int, target: Callable[[Errors], np.ndarray]) -> Forest:
            if not count:
                return _blank(0)
            cells: Any = [part and (part.features, target(part), part.weights) for part in (training, held_out)]
            return _grown(loss, count, cells[0], cells[1], self.settings, self.seed)

        def misses(errors: Errors) -> np.ndarray:
            return (errors.truth - self._outputs(errors)[0]).clip(-_FARTHEST, _FARTHEST)

        def excesses(errors: Errors) -> np.ndarray:
            """The log of each error over what its quantiles lead one to expect, to first order."""
            shift, stretch = self._outputs(errors)
            expected = _DENSITY @ np.abs(errors.knots).clip(max=_FARTHEST)
            return (np.abs(errors.truth - shift) * np.exp(-stretch)).clip(max=_FARTHEST) / expected.clip(0.5) - 1

        self.shifting.append(grown(f"Huber:delta={_HUBER}", counts[0], misses))
        self.stretching.append(grown("RMSE", counts[1], excesses))
