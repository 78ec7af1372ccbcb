"""The one place that asks which model is meant."""

from collections.abc import Collection

from ssol.config import Settings
from ssol.methods.forecaster.method import Forecaster
from ssol.methods.imputer import Imputer
from ssol.methods.method import Method
from ssol.methods.paper import Paper
from ssol.methods.stored.first import FirstImputer, FirstPaper, TableOnly
from ssol.methods.stored.tuned import TunedForecaster

PARTS = {"prior": 1, "trees": 1, "table": 1, "gaps": 1, "related": 1, "block": 1, "bands": 1}
"""The parts that a stored network can have. A part's version rises with any change to what it computes."""
_BY_PART = {
    "trees": Forecaster,
    "prior": TunedForecaster,
    "table": TableOnly,
    "related": Imputer,
    "gaps": FirstImputer,
    "bands": Paper,
}


def method_for(settings: Settings, task: str = "forecast") -> type[Method]:
    """That of a new fit."""
    if not settings.conditioned:
        return Paper
    return Imputer if task == "impute" else Forecaster if settings.pretrained else TableOnly


def method_of(parts: Collection[str]) -> type[Method]:
    """That of a network with these parts."""
    return next((method for part, method in _BY_PART.items() if part in parts), FirstPaper)
