"""`ssol.backtest`: fit on a table's earlier rows, and test on the rest."""

import inspect
from typing import Any

from ssol.backtesting.origins import earlier_rows
from ssol.backtesting.planning import BacktestRequest, plan_backtest
from ssol.backtesting.result import Backtest
from ssol.backtesting.scoring import backtest_panel
from ssol.config import preset, with_changes
from ssol.errors import SettingError
from ssol.files import PathLike
from ssol.limits import check_horizon, check_path_cells
from ssol.messages import log
from ssol.methods.choice import method_for
from ssol.model.fitting import Fitting
from ssol.panel.items import log_notes
from ssol.prepare.planning import steps_of
from ssol.results.result import DEFAULT_QUANTILES
from ssol.tables import ReadOptions, read_panel


def backtest(
    data: Any,
    horizon: Any = None,
    *,
    test: Any = None,
    origins: int | None = None,
    samples: int = 100,
    rival: Any = None,
    forecasts: PathLike | bool | None = None,
    quantiles: Any = DEFAULT_QUANTILES,
    sum_by: Any = None,
    **options: Any,
) -> Backtest:
    """Fit on the earlier rows of a table, then forecast from many origins in the rest, beside the baselines.

    test: rows at the end that are kept back, as a count or a duration; a fifth to a half of them if left out.

    Other keywords are those of `Model.backtest` and of `ssol.fit`. Print the result for its scores and its verdict.
    """
    seed, quiet = options.get("seed", 0), options.get("quiet", False)
    request = BacktestRequest(data, origins, samples, seed, quiet, rival, forecasts, quantiles, sum_by)
    if horizon is None:
        raise SettingError("A backtest needs a horizon; give a number of steps or a duration, such as 24 or 2d.")
    if options.get("start_from") is not None:
        raise SettingError("The model to start from may have seen the rows to be tested; use its own backtest method.")
    for_fitting = inspect.signature(Fitting).parameters
    reading = {name: value for name, value in options.items() if name not in for_fitting}
    panel = read_panel(data, ReadOptions().merged(**reading))
    if panel is not data:
        log_notes(panel)
    steps = panel.grid.steps(horizon, "horizon")
    check_horizon(steps)
    check_path_cells(samples * steps * len(panel.channels))
    lookback, validation = (steps_of(panel, options.get(name), name) for name in ("lookback", "validation"))
    settings = with_changes(preset(options.get("recipe", "default")), options.get("settings"))
    least = method_for(settings).least_rows(steps, lookback, validation)
    held = None if test is None else panel.grid.steps(test, "test")
    earlier = earlier_rows(panel, steps, held, least, together=sum_by is not None)
    kept = sum(len(item.values) for item in panel.items) - sum(len(item.values) for item in earlier.items)
    log.info("Keeping the last %s rows back for the backtest, and fitting on the rest.", f"{kept:,}")
    fitting = Fitting(earlier, horizon=steps, **options)
    plan = plan_backtest(fitting.model, panel, request, earlier)
    return backtest_panel(fitting.finish(), panel, request, plan)
