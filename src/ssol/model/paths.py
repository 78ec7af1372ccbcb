"""Joint paths for another tool's quantiles."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
from torch import Tensor

from ssol.config import whole_number
from ssol.errors import SettingError
from ssol.inference.forecasts import Forecast
from ssol.inference.given import GivenPaths
from ssol.limits import check_path_cells, check_samples
from ssol.messages import listed
from ssol.methods.forecaster.schema import PriorSchema
from ssol.model.fitting import Fitting
from ssol.model.model import Model
from ssol.panel.items import Panel, log_notes
from ssol.prepare.column_bounds import column_limits, narrowed
from ssol.prepare.scaling import Bounds
from ssol.prepare.schema import Units, item_channels
from ssol.tables import ReadOptions, read_panel
from ssol.tables.quantiles import Quantiles, load_quantiles, read_quantiles, with_its_numbers
from ssol.training.loop import derive_seed


class _Unrounded(PriorSchema):
    """Equal counts would not say which path is the higher."""

    def restore(self, paths: Tensor, units: Units) -> np.ndarray:
        return super().restore(paths, replace(units, whole=None))


def paths_from(
    quantiles: Any,
    history: Any,
    *,
    forecaster: str | None = None,
    samples: int = 100,
    seed: int = 0,
    bounds: Any = "auto",
    effort: float = 1.0,
    season: Any = None,
    device: str = "auto",
    quiet: bool = False,
    **reading: Any,
) -> Forecast:
    """Paths that have the given `quantiles` at every step, and that move together as the `history` suggests.

    quantiles: a path or a DataFrame, with the columns of ssol's forecast table, Chronos's, AutoGluon's or Nixtla's.
    forecaster: the one to take, where a table of Nixtla's holds several.

    The other keywords are those of `ssol.fit` and `Model.forecast`. Those for reading describe the history.
    """
    check_samples(samples)
    options, seed = ReadOptions().merged(**reading), whole_number("seed", seed, 0)
    table = load_quantiles(quantiles, options)
    log_notes(whole := read_panel(history, options))
    whole = with_its_numbers(whole, table)
    given = read_quantiles(table, whole, options, forecaster)
    panel, horizon = _forecast_part(whole, given), next(iter(given.by_item.values())).shape[1]
    check_path_cells(samples * horizon * len(panel.channels))
    columns = Bounds.fit([item.values for item in panel.items], panel.channels, bounds, None).columns
    if named := [name for name in whole.known if any(name in sides for sides in columns.values())]:
        raise SettingError(f"The bound {listed(named)} is a known column; here give a number, or a static column.")
    fitting = {"bounds": bounds, "effort": effort, "season": season, "seed": seed, "device": device, "quiet": quiet}
    model = Fitting(panel, horizon=horizon, **fitting).finish()
    schema = model.schema
    parts = {part.name: getattr(schema, part.name) for part in fields(schema)}
    unrounded = Model(_Unrounded(**parts), model.network, model.record)
    own = unrounded.forecast(panel, samples=samples, seed=seed, quantiles=given.levels, bounds=None, quiet=quiet)
    by_id, items, is_assumed = {item.id: item for item in panel.items}, {}, schema.bounds.automatic
    for name, paths in own._items.items():
        units = schema.units(by_id[name].values[-model.lookback :])
        units = replace(units, limits=narrowed(units.limits, column_limits(schema, by_id[name], None, 1))[:, 0])
        items[name] = GivenPaths(paths, given.levels, given.by_item[name], units, is_assumed, derive_seed(seed, name))
    return own._but(_items=items).keep_if_small()


def _forecast_part(panel: Panel, given: Quantiles) -> Panel:
    """The items and channels that have quantiles. The other items are named, so that no total lacks them unseen."""
    chosen = np.array([panel.channels.index(name) for name in given.channels])
    items = tuple(
        replace(item_channels(item, chosen), known=None, ahead=None) for item in panel.items if item.id in given.by_item
    )
    lacking = {str(item.id): "it has no quantiles" for item in panel.items if item.id not in given.by_item}
    return replace(panel, items=items, channels=given.channels, targets=(), known=(), skipped=panel.skipped | lacking)
