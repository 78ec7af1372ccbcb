"""Making one row of those that share a place on the grid, and saying what is meant where there is none."""

import numpy as np
import pandas as pd

from ssol.messages import Notes, counted
from ssol.tables.options import ReadOptions
from ssol.tables.time.placing import Placing

_DONE = {"sum": "Summed", "mean": "Averaged", "last": "Kept the last of"}
_CHOICES = "give --aggregate sum for amounts such as sales, or else --aggregate mean or last"


def merged(values: np.ndarray, places: np.ndarray, placing: Placing, how: str | None, notes: Notes) -> pd.DataFrame:
    """One row for each place, from rows in the order of time."""
    groups = pd.DataFrame(values).groupby(places)
    lowest = groups.min()
    differ = (groups.max() > lowest).to_numpy(bool)
    if how == "sum":
        result = groups.sum(min_count=1)
        _point_out_thin_sums(groups.count().to_numpy(), groups.size().to_numpy()[:, None], notes)
    else:  # a mean of equal values need not be exact
        result = groups.last() if how == "last" else groups.mean().where(differ, lowest)
    if placing.binned:
        done = (
            f"{_DONE[how or 'mean']} {counted(len(values), 'row')} into {counted(len(result), 'bin')}, "
            f"{placing.grid.describe()}, each stamped with its {'last day' if placing.closes else 'start'}"
        )
    elif how:
        done = f"{_DONE[how]} the rows that share a time, which makes {len(result):,} of {len(values):,}"
    else:
        rule = f"the values differ at {counted(differ.any(axis=1).sum(), 'time')}, where their mean is taken"
        done = f"Merged {counted(len(values) - len(result), 'row')} with a repeated time; "
        done += rule if differ.any() else "the values agree"
    if how is None and differ.any():
        notes.warn(f"{done}; {_CHOICES}.")
    else:
        notes.say(f"{done}.")
    return result


def merged_known(known: pd.DataFrame, places: np.ndarray) -> pd.DataFrame:
    return known.groupby(places).agg(
        {name: "mean" if cells.dtype.kind == "f" else "last" for name, cells in known.items()}
    )


def _point_out_thin_sums(counts: np.ndarray, rows: np.ndarray, notes: Notes) -> None:
    """A sum lacks values if some of its rows are empty, or if nearly all the others are of equally many, and more."""
    usual = np.median(counts, axis=0)
    regular = (np.abs(counts - usual) <= 0.1 * usual).mean(axis=0) >= 0.8
    if thin := int(((counts > 0) & ((counts < rows) | ((counts < 0.9 * usual) & regular))).any(axis=1).sum()):
        notes.warn(f"Empty cells or fewer rows than usual went into {counted(thin, 'sum')}, which may be too low.")


def tell_of_absent(absent: int, values: np.ndarray, options: ReadOptions, notes: Notes) -> None:
    """`values` is the whole grid, with its `absent` rows still empty."""
    added = f"Added {counted(absent, 'absent row')} as {'zeros' if options.absent == 'zero' else 'gaps'}"
    added += f", of {len(values):,} on the grid"
    if options.absent is None and (options.aggregate or (absent > len(values) / 20 and _lacks_only_zeros(values))):
        notes.warn(f"{added}; give --absent zero if no row means that nothing happened, or else --absent missing.")
    elif options.absent is None and absent > len(values) / 2:
        notes.warn(f"{added}; --absent missing or --absent zero says what they mean.")
    else:
        notes.say(f"{added}.")


def _lacks_only_zeros(values: np.ndarray) -> bool:
    """Whether a channel holds counts from 1 up, as where only the days with a sale are written down."""
    sample = values[:: max(1, len(values) // 100_003)]
    return bool(((np.fmin.reduce(sample) == 1) & ~(sample % 1 > 0).any(axis=0)).any())
