"""Forecasts to be made, of any items from any origins, and the way from batches of them to paths."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ssol.errors import SettingError
from ssol.members.member import Member
from ssol.nets.network import ONE_CALL, Network, Sampler
from ssol.nets.quantiles import CACHED_CELLS, KNOTS
from ssol.nets.windows import Windows
from ssol.panel.items import Item
from ssol.prepare.column_bounds import column_limits
from ssol.prepare.kinds import without_turning
from ssol.prepare.schema import Schema, Units
from ssol.training.loop import derive_seed

_BATCH_CELLS, _HISTORY_CELLS = 1_200_000, 500_000
_DRAWN_CELLS = 8_000_000
_QUANTILE_PATHS = 100
SHARED = "shared by the items"


class Case(NamedTuple):
    item_id: str | None
    history: np.ndarray
    """[time, channel]: a lookback of rows, at most."""
    clock: np.ndarray
    """Of those rows and then of the horizon's, as is `known`."""
    known: np.ndarray
    seed: int
    shared_seed: int
    """That of the noise which items have in common."""
    units: Units | None
    """None where they are found for a whole batch at once."""
    limits: np.ndarray | None = None
    """[2, time, target] over the horizon, where a bound names a column."""
    static: Mapping[str, str | float] | None = None


def still_values(constant: np.ndarray, history: np.ndarray) -> np.ndarray:
    """The value of each series [..., time] that has never moved, in training or since, and NaN for the others."""
    low, high = np.fmin.reduce(history, -1), np.fmax.reduce(history, -1)
    return np.where(constant & (low == high), low, np.nan)


@dataclass(frozen=True)
class Stacked:
    """A batch of cases as the network takes them."""

    schema: Schema
    cases: Sequence[Case]
    windows: Windows
    features: np.ndarray
    """[case, row, feature], as `Schema.timeline` gives them."""
    units: Units
    still: np.ndarray | None

    def restore(self, standard: Tensor) -> np.ndarray:
        """[case, sample, time, target] in the data's units."""
        paths = self.schema.restore(standard, self.units)
        if self.still is not None:
            still = self.still[:, None, None, self.schema.chosen]
            np.copyto(paths, still, where=~np.isnan(still))
        directions = self.units.directions[:, self.schema.chosen]
        for case, target in np.argwhere(directions).tolist():
            direction, history = directions[case, target], self.cases[case].history[:, self.schema.chosen[target]]
            last = direction * np.fmax.reduce(direction * history)
            paths[case, ..., target] = without_turning(paths[case, ..., target], direction, last)
        for its, limits in zip(paths, (case.limits for case in self.cases), strict=True):
            if limits is not None:
                its.clip(*limits[:, : its.shape[1]], out=its)
        return paths

    def draw(
        self, network: Network, samples: int, run: int, sampler: Sampler = ONE_CALL, rows: slice = slice(None)
    ) -> np.ndarray:
        """Noise comes in runs of `run` samples. Each case has its own, so its paths do not depend on its batch."""
        if rows != slice(None) and self.units.directions.any():  # A counter's rows are put in order all together.
            return self.draw(network, samples, run, sampler)[:, :, rows]
        windows, noise = self.windows.to(network.device), self._noise(network, samples, run)
        # Many paths come some runs at a time, so that the work on them needs little more memory than they do.
        runs = max(1, _DRAWN_CELLS // (run * len(self.cases) * network.layout.channels * network.length))
        counts = {first: min(runs * run, samples - first) for first in range(0, samples, runs * run)}
        member, blended = self.schema.member, None
        if member and member.share:
            blended = partial(member.blended, offered=self.offered(member, network.device), windows=windows)
        drawn = (network.sample(windows, islice(noise, runs), n, sampler, rows, blended) for n in counts.values())
        parts = map(self.restore, drawn)
        if len(counts) == 1:
            return next(parts)
        paths = np.empty((len(self.cases), samples, len(range(network.layout.horizon)[rows]), len(self.schema.targets)))
        for (first, count), part in zip(counts.items(), parts, strict=True):
            paths[:, first : first + count] = part
        return paths

    def offered(self, member: Member, device: torch.device) -> Tensor:
        """The member's quantiles, as the network has its own."""
        schema, known = self.schema, [case.known[:, : self.schema.encoder.width] for case in self.cases]
        knots = member.knots([case.history for case in self.cases], known, schema.layout.horizon, device)
        standard = self.units.scaling.standardise(knots.transpose(1, 2, 0, 3)).transpose(2, 0, 3, 1)
        return torch.from_numpy(np.sort(standard[:, :, schema.order], 1)).to(device)

    @torch.inference_mode()
    def quantiles(self, network: Network) -> np.ndarray:
        """As `draw`, but each cell's quantiles at `knot_scores()` stand in place of the samples."""
        noise = self._noise(network, _QUANTILE_PATHS, _QUANTILE_PATHS)
        return np.sort(self.restore(network.quantiles(self.windows.to(network.device), noise, _QUANTILE_PATHS)), 1)

    def _noise(self, network: Network, samples: int, run: int) -> Iterator[Tensor]:
        generators = [torch.Generator().manual_seed(case.seed) for case in self.cases]
        places = self.schema.places([case.item_id for case in self.cases]).tolist()
        for first in range(0, samples, run):
            noise = torch.empty(len(generators), *network.noise_shape(min(run, samples - first)))
            for own, generator in zip(noise.unbind(), generators, strict=True):
                own.normal_(generator=generator)
            seeds = [(case.shared_seed, first) for case in self.cases]
            yield network.shared_among(noise.to(network.device), places, seeds)


def stack(schema: Schema, cases: Sequence[Case], bounds: Any = "auto") -> Stacked:
    layout, lengths = schema.layout, np.array([len(case.history) for case in cases])
    rows = schema.rows_to_read(int(lengths.max()))
    histories = np.full((len(cases), layout.channels, rows), np.nan)
    clock = np.empty((len(cases), rows + layout.horizon), np.int64)
    known = np.empty((*clock.shape, cases[0].known.shape[1]), np.float32)
    for number, (case, first) in enumerate(zip(cases, (rows - lengths).tolist(), strict=True)):
        histories[number, :, first:], clock[number, first:], known[number, first:] = case.history.T, *case[2:4]
        if first:
            clock[number, :first], known[number, :first] = case.clock[0] + np.arange(-first, 0), case.known[0]
    units = schema.units_of_batch([case.units for case in cases], histories, lengths, bounds)
    values = np.full((*histories.shape[:2], clock.shape[1]), np.nan, np.float32)
    values[..., :rows] = units.scaling.standardise(histories.transpose(2, 0, 1)).transpose(1, 2, 0)[:, schema.order]
    by_channel = {name: part.expand(len(cases), -1)[..., None] for name, part in units.standard(schema.order).items()}
    given = schema.given([case.item_id for case in cases], [case.static for case in cases], clock, known, units)
    windows = Windows(torch.from_numpy(values), torch.from_numpy(clock), **given, **by_channel)
    constant = units.scaling.constant & (lengths[:, None] >= schema.least_still)
    return Stacked(schema, cases, windows, known, units, still_values(constant, histories) if constant.any() else None)


def batch_size(network: Network, samples: int, history_rows: int) -> int:
    """The cases to work on at once. More would fall out of the cache; with fewer, threads would wait for the GIL."""
    cases = min(_BATCH_CELLS // (samples * network.length), _HISTORY_CELLS // history_rows) // network.layout.channels
    return max(1, cases) * (16 if network.device.type == "cuda" else 1)


def noise_run(network: Network) -> int:
    """An even number of samples, so that no antithetic pair is split."""
    cells = CACHED_CELLS * (64 if network.device.type == "cuda" else 1)
    return 2 * max(4, cells // (2 * network.layout.channels * network.length))


class Batch(NamedTuple):
    rows: np.ndarray
    """[window]: the item's row at which each window's paths begin."""
    paths: np.ndarray
    """[window, sample, time, target], in the data's units."""
    truth: np.ndarray
    """[window, time, target]; NaN where there is nothing to score."""


def cases_at(schema: Schema, item: Item, origins: np.ndarray, seed: int) -> list[Case]:
    """A case sees only earlier rows, and its horizon's known columns."""
    layout = schema.layout
    if origins.min() < schema.least_history or origins.max() + layout.horizon > len(item.values):
        last = len(item.values) - layout.horizon
        raise SettingError(f"An origin lies outside the table; choose rows from {schema.least_history} to {last}.")
    units = schema.units_to_keep(item.values[: origins.min()])
    (clock, known), values, cases = schema.timeline(item), item.completed(), []
    by_row = column_limits(schema, item, item.known, len(item.values))
    for origin in origins.tolist():
        first, stop = max(0, origin - layout.lookback), origin + layout.horizon
        seeds = derive_seed(seed, item.id, origin), derive_seed(seed, SHARED, int(clock[origin]))
        timeline, limits = (clock[first:stop], known[first:stop]), None if by_row is None else by_row[:, origin:stop]
        cases.append(Case(item.id, values[first:origin], *timeline, *seeds, units, limits, item.static))
    return cases


def rolling_forecasts(
    schema: Schema,
    network: Network,
    item: Item,
    origins: Sequence[int] | np.ndarray,
    samples: int = 100,
    seed: int = 0,
    sampler: Sampler = ONE_CALL,
) -> Iterator[Batch]:
    """Forecasts whose first rows are `origins`. Items that are forecast from the same time move together."""
    origins, leads = np.asarray(origins, dtype=np.int64), np.arange(schema.layout.horizon)
    cases = cases_at(schema, item, origins, seed) if len(origins) else []
    step = batch_size(network, samples, schema.layout.lookback)
    for part in (slice(first, first + step) for first in range(0, len(origins), step)):
        truth = item.values[origins[part, None] + leads][..., schema.chosen]
        yield Batch(origins[part], stack(schema, cases[part]).draw(network, samples, samples, sampler), truth)


def quantiles_of(schema: Schema, network: Network, cases: Sequence[Case]) -> Iterator[np.ndarray]:
    """Batches [case, knot, time, target] of each cell's quantiles at `knot_scores()`."""
    step = batch_size(network, KNOTS, max(len(case.history) for case in cases))
    return (stack(schema, cases[first : first + step]).quantiles(network) for first in range(0, len(cases), step))
