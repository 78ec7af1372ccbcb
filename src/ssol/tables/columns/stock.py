"""Times out of stock. Their sales are not demand, but they do say that demand was at least as high."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.messages import Notes, counted, listed, quoted
from ssol.panel.items import Item
from ssol.tables.cells.numbers import read_numbers
from ssol.tables.columns.gridding import PlacedRows
from ssol.tables.options import ReadOptions
from ssol.tables.raw import RawTable

_LEVEL_GAIN, _CYCLE_GAIN, _NOISE_GAIN = 0.05, 0.1, 0.02
_LEAST_ROWS, _LONGEST_CYCLE, _BLOCK_CELLS = 7, 400, 2_000_000
_NEVER = "it was never in stock"
_TELLING = 0.95
"""Sales that demand passes more often than this say next to nothing about it."""


def stock_column(table: RawTable, options: ReadOptions) -> list[str]:
    if options.out_of_stock is None or (options.out_of_stock == "none" and "none" not in table.names):
        return []
    return table.resolve([options.out_of_stock], "--out-of-stock")


def read_flags(table: RawTable, cells: pd.Series) -> np.ndarray:
    """An empty cell is false."""
    numbers = read_numbers(cells)
    odd = ~(np.isnan(numbers.values) | np.isin(numbers.values, (0, 1)))
    if (odd := odd if numbers.unreadable is None else odd | numbers.unreadable).any():
        raise DataError(
            f"The column {quoted(cells.name)} has {table.cite(cells, int(odd.argmax()))}; "
            "--out-of-stock takes true and false, yes and no, or 1 and 0."
        )
    return numbers.values == 1


def without_stock_outs(
    items: list[Item], skipped: dict[str, str], rows: PlacedRows, positions: np.ndarray, out: np.ndarray, notes: Notes
) -> tuple[list[Item], dict[str, str]]:
    """With gaps for the table's cells that are `out` [row, channel]. A step is out of stock if any of its rows is."""
    flagged, masks = np.flatnonzero(out.any(1)), {item.id: np.zeros(item.values.shape, bool) for item in items}
    for code, own in pd.Series(flagged).groupby(rows.ids.codes[flagged]).indices.items():
        if (mask := masks.get(rows.ids.names[code])) is not None:
            own = flagged[own][positions[flagged[own]] < len(mask)]
            mask[positions[own]] = out[own]
    steps = sum(int(mask.any(1).sum()) for mask in masks.values())
    notes.say(f"Out of stock in {counted(steps, 'step')}, whose sales are not taken for demand.")
    items = _with_estimates(items, [*masks.values()], rows.placing.grid.calendar_cycles())
    never = {item.id for item in items if np.isnan(item.values[:, out.any(0) | ~out.any()]).all()}
    if len(never) == len(items):
        raise DataError("Every row is out of stock; the column of --out-of-stock is to be true only where that is so.")
    if never:
        notes.warn(f"Left out {counted(len(never), 'item')}, {listed(sorted(map(str, never)))}: {_NEVER}.")
    return [item for item in items if item.id not in never], skipped | dict.fromkeys(sorted(map(str, never)), _NEVER)


def _with_estimates(items: Sequence[Item], out: Sequence[np.ndarray], cycles: Sequence[int]) -> list[Item]:
    found = [replace(item, values=np.where(its, np.nan, item.values)) for item, its in zip(items, out, strict=True)]
    selling = [at for at, item in enumerate(items) if (item.values[out[at]] > 0).any()]
    rows, width = max(len(item.values) for item in items), items[0].values.shape[1]
    period = max((one for one in cycles if one <= _LONGEST_CYCLE), default=1)
    for first in range(0, len(selling), size := max(1, _BLOCK_CELLS // (rows * width))):
        some = selling[first : first + size]
        sales, flags, shares = np.full((3, rows, len(some), width), np.nan)
        for place, at in enumerate(some):
            rng, own = np.random.default_rng(zlib.crc32(repr(items[at].id).encode())), np.s_[: len(out[at]), place]
            sales[own], flags[own], shares[own] = items[at].values, out[at], 1 - rng.random(out[at].shape)
        demand = _demand(sales, flags == 1, shares, period)
        for place, at in enumerate(some):
            estimates = pd.DataFrame(demand[: len(out[at]), place], items[at].timestamps).dropna(how="all")
            found[at] = replace(found[at], estimates=estimates)
    return found


def _demand(sales: np.ndarray, out: np.ndarray, shares: np.ndarray, period: int) -> np.ndarray:
    """[time, ...]: where it is `out`, a draw from what earlier rows lead one to expect, given that much was sold.

    The busiest days sell out first, so the others alone would show too little demand. Square roots are a level, a
    cycle and normal noise, each smoothed over the rows and the draws so far. `shares` are the draws' uniform numbers.
    """
    from scipy.special import ndtr, ndtri

    whole = ~(sales % 1 > 0).any(0)
    roots, demand = np.sqrt((sales - 0.5 * (out & whole)).clip(0)), np.full(sales.shape, np.nan)
    (level, noise, seen), (cycle, turns) = np.zeros((3, *whole.shape)), np.zeros((2, period, *whole.shape))
    for row, root in enumerate(roots):
        place = row % period
        expected = level + cycle[place]
        if out[row].any():
            deviation = np.sqrt(noise) + 1e-9
            chance = ndtr((expected - root) / deviation)
            drawn = np.maximum(root, expected - deviation * ndtri((shares[row] * chance).clip(1e-300)))
            drawn = np.where((chance < _TELLING) & (root > 0) & (seen >= _LEAST_ROWS), drawn, np.nan)
            root, demand[row] = np.where(out[row], drawn, root), np.where(out[row], drawn**2, np.nan)
        error, known = np.nan_to_num(root - expected), ~np.isnan(root)
        seen, turns[place] = seen + known, turns[place] + known
        level += error * np.maximum(_LEVEL_GAIN, 1 / seen.clip(1))
        cycle[place] += error * np.maximum(_CYCLE_GAIN, 1 / (turns[place] + 1)) * (seen > 1) * (period > 1)
        noise += (error**2 - noise) * np.maximum(_NOISE_GAIN, 1 / (seen - 1).clip(1)) * (known & (seen > 1))
    return np.where(whole, np.maximum(np.rint(demand), sales), demand)
