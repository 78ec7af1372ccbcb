"""`ssol.backtest`: fit on a table's earlier rows, and test on the rest."""

import inspect
import logging
from typing import Any

from ssol.config import whole_number
from ssol.errors import SettingError
from ssol.limits import check_horizon, check_path_cells, check_samples
from ssol.model.backtest.origins import earlier_rows
from ssol.model.backtest.result import Backtest
from ssol.model.backtest.scoring import backtest_panel, source_name
from ssol.model.fitting import Fitting
from ssol.model.prepare.planning import least_rows, steps_of
from ssol.panel.items import log_notes
from ssol.tables import ReadOptions, read_panel
from ssol.training.steps import STEPS


def backtest(
    data: Any, horizon: Any = None, *, test: Any = None, origins: int | None = None, samples: int = 100, **options: Any
) -> Backtest:
    """Fit on the earlier rows of a table, then forecast from many origins in the rest, beside two baselines.

    test: rows at the end that are kept back, as a count or a duration; a fifth to a half of them if left out.
    origins: the most to forecast from, for each item; 100 or more in all if left out.

    Other keywords are those of `ssol.fit`. Print the result for its scores and its verdict.
    """
    check_samples(samples)
    each = None if origins is None else whole_number("origins", origins)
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
    least = least_rows(steps, *(steps_of(panel, options.get(name), name) for name in ("lookback", "validation")))
    earlier = earlier_rows(panel, steps, None if test is None else panel.grid.steps(test, "test"), least)
    kept = sum(len(item.values) for item in panel.items) - sum(len(item.values) for item in earlier.items)
    logging.getLogger("ssol").info(
        "Keeping the last %s rows back for the backtest, and fitting on the rest.", f"{kept:,}"
    )
    fitting = Fitting(earlier, horizon=steps, **options)
    for step in STEPS:
        fitting.run(step)
    fitting.discard_checkpoints()
    model, source = fitting.model, source_name(data)
    return backtest_panel(
        model, panel, {}, each, int(samples), model.record.seed, fitting.quiet, source, fitted_here=True
    )
