"""Filling a table of any length from overlapping windows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ssol.errors import DataError
from ssol.files import PathLike
from ssol.inference.cases import still_values
from ssol.messages import listed, log, quoted
from ssol.nets.layers import bridge
from ssol.nets.network import Network
from ssol.panel.items import Item, Panel
from ssol.prepare.column_bounds import column_limits, narrowed
from ssol.prepare.kinds import without_turning
from ssol.prepare.scaling import is_whole
from ssol.prepare.schema import Schema
from ssol.results.item_paths import ItemPaths
from ssol.results.result import Result, check_quantiles
from ssol.results.totals import IdColumns
from ssol.tables import filled_frame, write_filled
from ssol.training.loop import derive_seed
from ssol.training.rows import echoes_of

_BLOCK_CELLS = 4_000_000
_CHUNK_CELLS = 400_000


class _FilledPaths(ItemPaths):
    """Windows overlap by half and fade into one another.

    They cut their noise from one field that spans the table, so two windows draw nearly the same path where they
    overlap, and the fade neither breaks a path nor narrows the band.
    """

    observed: np.ndarray

    def __init__(self, schema: Schema, network: Network, item: Item, samples: int, seed: int, bounds: Any) -> None:
        self.observed = item.values[:, schema.chosen]
        super().__init__(item.timestamps, samples, len(schema.targets), (item.timestamps, self.observed))
        self.schema, self.network, self.seed = schema, network, derive_seed(seed, item.id)
        self.window, self.hop = schema.layout.window, max(1, schema.layout.window // 2)
        self.block_rows = self.hop * max(2, _BLOCK_CELLS // (samples * schema.layout.channels * self.hop))
        self.units = schema.units(item.values, bounds)
        self.by_row = column_limits(schema, item, item.known, len(item.values), bounds)
        self.limits = narrowed(self.units.limits[:, schema.chosen], self.by_row)
        self.before = max(0, self.window - len(item.values))
        self.rows = schema.rows(item, self.units, self.before)
        self.units = replace(self.units, whole=(whole := is_whole(item.values, 0)))
        self.whole_numbers, self.empty = whole[schema.chosen], np.isnan(self.observed).all(0)
        self.still = still_values(self.units.scaling.constant, item.values.T)[schema.chosen]
        self.counters = {at: way for at, way in enumerate(self.units.directions[schema.chosen].tolist()) if way}
        last = len(self.rows.clock) - self.window
        starts = torch.cat((torch.arange(0, last, self.hop), torch.tensor([last])))
        gaps = np.concatenate((np.zeros(self.before + 1), (np.isnan(self.observed) & ~self.empty).any(1).cumsum()))
        self.starts = starts[torch.from_numpy(gaps[starts.numpy() + self.window] > gaps[starts.numpy()])]
        self.outside = torch.stack([self._outside(channel) for channel in self.rows.rest], dim=1)

    def _outside(self, channel: Tensor) -> Tensor:
        """[window, 4], as `Windows.outside` has it."""
        bridged = bridge(torch.nn.functional.pad(channel, (1, 1), value=torch.nan))
        left, right = self.starts, self.starts + self.window + 1
        sides = (bridged.before[left], bridged.since[left] + 1), (bridged.after[right], bridged.until[right] + 1)
        return torch.cat([torch.stack(side, -1).masked_fill(side[1].isinf()[:, None], torch.nan) for side in sides], -1)

    def _noise(self, first: int, stop: int) -> Tensor:
        """[sample, channel, row] of the field, which is seeded piece by piece."""
        seeds = (derive_seed(self.seed, piece) for piece in range(first // self.hop, -(-stop // self.hop)))
        generators = (torch.Generator().manual_seed(seed) for seed in seeds)
        pieces = [self.network.noise(1, self.shape[0], generator, self.hop)[0] for generator in generators]
        return torch.cat(pieces, dim=-1)[..., first % self.hop :][..., : stop - first]

    def draw(self, rows: slice) -> np.ndarray:
        """A counter's gap is put in order as a whole, so the rows are drawn from a reading of each to a reading."""
        readings = {at: np.flatnonzero(~np.isnan(self.observed[:, at])) for at in self.counters if not self.empty[at]}
        first = min((its[its <= rows.start].max(initial=0) for its in readings.values()), default=rows.start)
        ends = (its[its >= rows.stop - 1].min(initial=len(self.observed) - 1) + 1 for its in readings.values())
        wider = slice(int(first), int(max(ends, default=rows.stop)))
        paths = self._blended(wider)
        for at in readings:
            values = np.pad(self.observed[wider, at], 1, constant_values=np.nan)
            for start, stop in np.flatnonzero(np.diff(np.r_[0, np.isnan(values[1:-1]), 0])).reshape(-1, 2).tolist():
                gap = np.s_[:, start:stop, at]
                paths[gap] = without_turning(paths[gap], self.counters[at], values[start], values[stop + 1])
        if readings:
            np.rint(paths, out=paths, where=self.whole_numbers)
        if self.by_row is not None:
            np.copyto(paths, paths.clip(*self.by_row[:, wider]), where=np.isnan(self.observed[wider]))
        return paths[:, rows.start - wider.start : rows.stop - wider.start]

    @torch.inference_mode()
    def _blended(self, rows: slice) -> np.ndarray:
        network, window, observed = self.network, self.window, self.observed[rows]
        first, stop = rows.start + self.before, rows.stop + self.before
        chosen = ((self.starts > first - window) & (self.starts < stop)).nonzero()[:, 0]
        if not len(chosen):
            return np.repeat(observed[None], self.shape[0], axis=0)
        starts = self.starts[chosen]
        low, high = min(first, int(starts[0])), max(stop, int(starts[-1]) + window)
        noise = self._noise(low, high)
        samples = self.shape[0]
        total, weight = noise.new_zeros(samples, *noise.shape[1:]), noise.new_full((high - low,), 1e-12)
        ramp = torch.arange(window, device=noise.device) + 0.5
        fade = torch.minimum(ramp, window - ramp)
        for batch in chosen.split(max(1, _CHUNK_CELLS // (noise[..., 0].numel() * window))):
            echoes = echoes_of(self.rows, self.starts[batch], network.layout, 0, len(self.rows.clock) - 1)
            windows = replace(self.rows.cut(self.starts[batch], window), outside=self.outside[batch], echoes=echoes)
            places = [slice(start - low, start - low + window) for start in self.starts[batch].tolist()]
            own_noise = torch.stack([noise[..., at] for at in places])
            drawn = network.sample(windows.to(network.device), [own_noise], samples)
            for place, paths in zip(places, drawn, strict=True):
                total[..., place].addcmul_(paths, fade)
                weight[place] += fade
        paths = self.schema.restore((total / weight)[..., first - low : stop - low], self.units)
        settled = np.where(np.isnan(observed), self.still, observed)
        np.copyto(paths, settled, where=~np.isnan(settled) | self.empty)
        return paths


class Imputation(Result):
    """Paths over a whole table. They repeat the observed cells exactly."""

    _panel: Panel

    @property
    def gaps(self) -> np.ndarray:
        """[time, channel]: True where a cell was filled."""
        missing = np.isnan(self._only.history[1])
        return missing & ~missing.all(0)

    def _medians(self) -> dict[str | None, np.ndarray]:
        places, filled = pd.Index(self._panel.channels).get_indexer(self.channels), {}
        for item in self._panel.items:
            filled[item.id] = item.values.copy()
            if item.id in self._items:
                filled[item.id][:, places] = self._items[item.id].summaries((0.5, *self.quantile_levels))[1]
        return filled

    def filled(self) -> pd.DataFrame:
        """The table as it was given, with the median in every gap."""
        return filled_frame(self._panel, self._medians())

    def write_filled(self, path: PathLike | None) -> None:
        write_filled(self._panel, self._medians(), path)

    def filled_cells(self) -> pd.DataFrame:
        """The rows of `to_frame()` that were gaps."""
        parts = [one.to_frame()[one.gaps.ravel()] for _, one in self.each()]
        return pd.concat(parts, ignore_index=True)


def impute_panel(
    schema: Schema, network: Network, panel: Panel, samples: int, seed: int, quantiles: tuple[float, ...], bounds: Any
) -> Imputation:
    if all(np.isnan(item.values).all() for item in panel.items):
        raise DataError("The table holds no value in the model's channels; give one with some observed values.")
    items = {item.id: _FilledPaths(schema, network, item, samples, seed, bounds) for item in panel.items}
    for item_id, paths in items.items():
        if paths.empty.any():
            whose = "" if item_id is None else f" of item {quoted(item_id)}"
            names = listed(np.array(schema.targets, dtype=object)[paths.empty])
            log.warning("Left empty, with no value to go on: %s%s.", names, whose)
    result = Imputation(items, schema.targets, panel.grid, quantiles, panel.skipped, IdColumns.of(panel))
    result._panel = panel
    return result.keep_if_small()


class _RepeatedPaths(ItemPaths):
    observed: np.ndarray

    def __init__(self, timestamps: pd.Index, observed: np.ndarray, samples: int) -> None:
        super().__init__(timestamps, samples, observed.shape[1], (timestamps, observed))
        self.observed, self.block_rows = observed, max(1, _BLOCK_CELLS // (samples * observed.shape[1]))

    def draw(self, rows: slice) -> np.ndarray:
        return np.broadcast_to(self.observed[rows], (self.shape[0], *self.observed[rows].shape))


def unfilled(panel: Panel, samples: int, quantiles: Any) -> Imputation:
    """Every path repeats the table as it is. For a table with no gaps that is the whole answer."""
    chosen = pd.Index(panel.channels).get_indexer(panel.targets)
    items = {item.id: _RepeatedPaths(item.timestamps, item.values[:, chosen], samples) for item in panel.items}
    if all(np.isnan(paths.observed).all() for paths in items.values()):
        raise DataError("The table holds no value in the channels to fill; give one with some observed values.")
    levels = check_quantiles(quantiles)
    result = Imputation(items, panel.targets, panel.grid, levels, panel.skipped, IdColumns.of(panel))
    result._panel = panel
    return result
