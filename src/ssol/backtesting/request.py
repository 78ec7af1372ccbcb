"""What a backtest is asked to do, checked before any table is read."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ssol.backtesting.verdict import NAIVE_BASELINES, RIVAL
from ssol.config import check_type, whole_number
from ssol.errors import SettingError
from ssol.files import PathLike, check_output
from ssol.inference.trained import Trained
from ssol.limits import check_samples
from ssol.messages import quoted
from ssol.results.result import check_quantiles
from ssol.tables import TABLE_SUFFIXES


def source_name(data: Any) -> str | None:
    """A file's name without its folder, which a colleague has no use for."""
    return Path(data).name if isinstance(data, str | os.PathLike) and data != "-" else None


@dataclass
class Request:
    """The arguments of `Model.backtest`."""

    data: Any
    origins: int | None
    samples: int
    seed: int
    quiet: bool
    rival: Any
    forecasts: PathLike | bool | None
    quantiles: Any
    sum_by: Any
    rivals: Mapping[str, Trained] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_samples(self.samples)
        self.samples, self.seed = int(self.samples), whole_number("seed", self.seed, 0)
        self.origins = None if self.origins is None else whole_number("origins", self.origins)
        self.quantiles = check_quantiles(self.quantiles)
        check_type("forecasts", self.forecasts, str | os.PathLike | bool | None, "True, or a path to write them to")
        check_type("rivals", self.rivals, Mapping, "a dict of models by name")
        for name, model in self.rivals.items():
            check_type(f"The rival {quoted(name)}", model, Trained, "a model, or give a table as `rival`")
        for name in {"ssol", *NAIVE_BASELINES, *([] if self.rival is None else [RIVAL])}.intersection(self.rivals):
            raise SettingError(f"A rival is named {quoted(name)}, as another forecaster is; choose another name.")
        if isinstance(self.forecasts, str | os.PathLike):
            inputs = [source for source in (self.data, self.rival) if source_name(source)]
            check_output(self.forecasts, inputs=inputs, suffixes=TABLE_SUFFIXES)
