"""The forecaster's steps: the trees, the table's own network and its share, the blocks, and the refit."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
import torch

from ssol.diffusion import fair_crps
from ssol.methods.forecaster.boosting import Boosting, best_tails, errors_on
from ssol.methods.forecaster.corrected import CorrectedPrior
from ssol.methods.forecaster.network import ForecasterNetwork, choose_shares
from ssol.methods.forecaster.tuning import TuningBesideTrees
from ssol.methods.marginals import prepare_from, refit_location, train_location, train_spread
from ssol.training.loop import best_step, derive_seed
from ssol.training.rows import ForecastWindows, WindowSource
from ssol.training.trainer import SCORED_WINDOWS, STEPS, Trainer

_CALIBRATION_CELLS, _MOST_CALIBRATED = 16_000, 2048
_REFIT_SHARE = 0.3
# Fine-tuning adds to the trees only on many series, each with few held-out horizons.
_TUNED_PATHS, _TUNED_HORIZONS = 100, 2
_DRAWS, _JUDGED_TOGETHER = 8, 8
_HELD_OUT_ROWS, _BANK_ROWS, _LEAST_ROWS, _LEAST_WINDOWS = 500_000, 1_000_000, 256, 64


class ForecasterTrainer(Trainer):
    network: ForecasterNetwork
    training: ForecastWindows
    validation: ForecastWindows
    widening_prior = 8.0
    """The prior's bands are about right before any calibration."""

    def __init__(
        self,
        network: ForecasterNetwork,
        training: WindowSource,
        validation: WindowSource,
        warm: bool,
        targets: np.ndarray,
        share_surprises: Callable[[], None],
    ) -> None:
        super().__init__(network, training, validation, warm)
        self.steps = STEPS if network.has_blocks else ("conditioner", "calibration")
        self.blend, self.targets, self._share_surprises = network.conditioner, targets, share_surprises
        # A warm start shortens the loops, but corrects the prior anew.
        self._trees, self._prior_settings = network.settings.trees, network.settings.prior
        self._boosting: Boosting | None = None

    def prepare(self) -> None:
        if self.blend.table is not None and len(self._table_sources[0]):
            prepare_from(self.blend.table, self._table_sources[0])

    def conditioner(self) -> None:
        blend, settings = self.blend, self.network.settings
        self._learn_prior()
        if blend.table is None or not all(self._table_sources):
            return
        if not blend.share.any() if self.warm else _new_driver(*self._table_sources, self.network.layout.drivers):
            return
        for train_part in (train_location, train_spread):
            train_part(blend.table, *self._table_sources, settings, self.run)
        # After a refit the table's network has seen some of these rows, and would look better than it is.
        if not (self.warm and settings.refit):
            choose_shares(blend, self.validation)

    def _learn_prior(self) -> None:
        prior, section, held_out = cast(CorrectedPrior, self.blend.prior), self._trees, self.validation
        seed = self.run.seed
        training, checking = [
            errors_on(prior, source, self.targets, math.ceil(share * section.origins), derive_seed(seed, share))
            for source, share in ((self.training, 0.8), (held_out, 0.2))
        ]
        self._boosting = Boosting(prior.trees, training, checking, section, seed)
        self._boosting.learn(1 + held_out.horizons_an_item(), self._paths)
        prior.tails.copy_(best_tails(training.joined(checking), prior.trees))

    def _refit_prior(self) -> None:
        if self._boosting is not None:
            self._boosting.refit()
        if self._paths >= _TUNED_PATHS and self.validation.horizons_an_item() < _TUNED_HORIZONS:
            prior, sources = cast(CorrectedPrior, self.blend.prior), (self.training, self.validation)
            tuning = TuningBesideTrees(prior, sources, self.targets, self._prior_settings, self.run)
            tuning.tune()
            tuning.refit()
            self._share_surprises()  # The errors that all items had in common have changed with the weights.

    @property
    def _paths(self) -> float:
        """How many the training rows hold that do not overlap."""
        return len(self.training) * len(self.targets) / self.training.layout.horizon

    def operator(self) -> None:
        super().operator()
        self._finish_operator()

    def _finish_operator(self) -> None:
        """It serves if its paths score better than the shipped one's on each half of the held-out windows."""
        shipped, trained = (self._path_scores(pays) for pays in (False, True))
        halves = zip(trained.chunk(2), shipped.chunk(2), strict=True)
        ratios = torch.stack([(own.sum(0) / other.sum(0)).nanmean() for own, other in halves])
        self.network.operator_pays.copy_(ratios.max() < 1)

    def _path_scores(self, pays: bool) -> torch.Tensor:
        """[window, figure]: the CRPS of cells, of steps, of sums over rows and channels, and of peaks."""
        network, generator, scores = self.network, torch.Generator().manual_seed(0), []
        network.operator_pays.fill_(pays)
        for windows, truth in self.validation.spread(self.held_out_windows, _JUDGED_TOGETHER):
            drawn = network.sample(windows, [network.noise(len(truth), 2 * _DRAWS, generator)], 2 * _DRAWS)[:, ::2]
            both = torch.cat((truth[:, None], drawn.clamp(windows.floor[:, None], windows.ceiling[:, None])), 1)
            both = both.masked_fill(truth[:, None].isnan(), torch.nan)
            figures = both, both.diff(), both.nansum(-1), both.nansum(-2), both.nan_to_num(-torch.inf).amax(-1)
            scores.append(torch.stack([fair_crps(one[:, 1:], one[:, :1]).flatten(1).nansum(1) for one in figures], 1))
        return torch.cat(scores)

    def calibration(self) -> None:
        super().calibration()
        self._share_surprises()

    def refit(self) -> bool:
        blend, settings, curves = self.blend, self.network.settings, self.run.curves
        if not settings.refit:
            return False
        self._refit_prior()
        if blend.table is not None and blend.share.any() and (steps := best_step(curves.get("location", []))):
            training, validation = self._table_sources
            starts = torch.cat((training.starts, *[validation.starts] * 2))
            source = ForecastWindows(training.rows, starts, training.layout)
            refit_location(blend.table, source, settings, math.ceil(_REFIT_SHARE * steps), self.run)
        return True

    def _most_held_out(self, cells: int) -> int:
        """Small windows come in greater numbers: the mean of a slow seller moves as much as the calibration errs."""
        return self._affordable(max(SCORED_WINDOWS, min(_MOST_CALIBRATED, _CALIBRATION_CELLS // cells)), _HELD_OUT_ROWS)

    def _bank_size(self) -> int:
        return self._affordable(super()._bank_size(), _BANK_ROWS)

    def _affordable(self, windows: int, rows: int) -> int:
        """The experts take their time over every row of every history."""
        layout, longest = self.network.layout, int(self.training.rows.item.bincount().max())
        history = min(layout.lookback, max(_LEAST_ROWS, longest - layout.window))
        return (
            windows if layout.table_lookback else min(windows, max(_LEAST_WINDOWS, rows // (history * layout.channels)))
        )

    @cached_property
    def _table_sources(self) -> tuple[ForecastWindows, ForecastWindows]:
        return self._for_table(self.training), self._for_table(self.validation)

    def _for_table(self, source: ForecastWindows) -> ForecastWindows:
        """The table's own network needs a whole horizon, and cannot do with much less history than its lookback."""
        layout, items, starts = self.network.layout.of_table, source.rows.item, source.starts
        least = max(4, layout.lookback // 2) if layout.pooled else layout.lookback
        history = starts - torch.searchsorted(items, items[starts])  # Each item follows a lookback of empty rows.
        starts = starts[(source.rows_ahead(starts) >= layout.horizon) & (history >= least)]
        rows = replace(source.rows, values=source.rows.rest, gain=None, shift=None)
        return ForecastWindows(rows, starts + source.layout.lookback - layout.lookback, layout)


def _new_driver(training: ForecastWindows, validation: ForecastWindows, drivers: int) -> bool:
    """Whether a known column first moves in the held-out rows. The table's network would only dilute its effect."""

    def moves(source: ForecastWindows) -> torch.Tensor:
        changes = (source.rows.known[:, :drivers].diff(dim=0) != 0).cumsum(0)
        return (changes[source.starts + source.layout.window - 2] > changes[source.starts]).any(0)

    return bool((moves(validation) & ~moves(training)).any())
