"""Probabilistic forecasting and gap filling, with whole paths drawn in one network call.

Nothing heavy is imported until it is used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ssol.errors import DataError, InputError, ModelError, OutputError, SettingError, SsolError, TrainingError

if TYPE_CHECKING:
    from ssol.backtesting.result import Backtest
    from ssol.inference.fills import Imputation
    from ssol.inference.forecasts import Forecast
    from ssol.model.fitting import backtest, fit, forecast
    from ssol.model.model import Model, load
    from ssol.model.paths import paths_from
    from ssol.ops.parts import forecast_in_parts
    from ssol.report.demo import demo
    from ssol.report.html.page import write_report
    from ssol.report.plots import plot
    from ssol.results.frames import Anomalies, Explanation
    from ssol.results.scenarios import Scenarios
    from ssol.tables import read

_HOMES = {
    "Anomalies": "ssol.results.frames",
    "Backtest": "ssol.backtesting.result",
    "Explanation": "ssol.results.frames",
    "Forecast": "ssol.inference.forecasts",
    "Imputation": "ssol.inference.fills",
    "Model": "ssol.model.model",
    "Scenarios": "ssol.results.scenarios",
    "backtest": "ssol.model.fitting",
    "demo": "ssol.report.demo",
    "fit": "ssol.model.fitting",
    "forecast": "ssol.model.fitting",
    "forecast_in_parts": "ssol.ops.parts",
    "load": "ssol.model.model",
    "paths_from": "ssol.model.paths",
    "plot": "ssol.report.plots",
    "read": "ssol.tables",
    "write_report": "ssol.report.html.page",
}

__all__ = [
    "Anomalies",
    "Backtest",
    "DataError",
    "Explanation",
    "Forecast",
    "Imputation",
    "InputError",
    "Model",
    "ModelError",
    "OutputError",
    "Scenarios",
    "SettingError",
    "SsolError",
    "TrainingError",
    "backtest",
    "demo",
    "fit",
    "forecast",
    "forecast_in_parts",
    "load",
    "paths_from",
    "plot",
    "read",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("ssol")
    if name not in _HOMES:
        raise AttributeError(f"module 'ssol' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
