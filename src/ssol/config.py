"""Frozen, validated settings, one section for each training step, and the named recipes."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, Self

from ssol import recipes
from ssol.errors import SettingError

TASKS = ("forecast", "impute")


def whole_number(name: str, value: Any, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise SettingError(f"{name} is {value!r}; give a whole number of at least {minimum}.")
    return int(value)


def check_effort(effort: Any) -> float:
    if isinstance(effort, bool) or not isinstance(effort, Real) or not 0 <= float(effort) <= 1000:
        raise SettingError(f"effort is {effort!r}; give a number from 0 to 1000.")
    return float(effort)


def check_type(name: str, value: Any, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        raise SettingError(f"{name} is {value!r:.80}; give {wanted}.")


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise SettingError(f"{name} is {value!r}; choose from {', '.join(choices)}.")


@dataclass(frozen=True)
class _Section:
    """Checks each field against its declared type. Counts are positive; other numbers lie in their `_RANGES`."""

    # No library: pydantic would double the time of `ssol --help`, and msgspec refuses NumPy's numbers.
    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is int:
                whole_number(field.name, value)
            elif field.type is float:
                low, high = _RANGES.get(field.name, (0.0, math.inf))
                if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) < high:
                    raise SettingError(f"{field.name} is {value!r}; give a number from {low} to below {high}.")
            elif isinstance(field.type, type) and not isinstance(value, field.type):
                raise SettingError(f"{field.name} is {value!r}; give a {field.type.__name__}.")

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A copy with some fields replaced; a mapping changes the fields of the section that it names."""
        names = [field.name for field in fields(self)]
        merged = {}
        for name, value in changes.items():
            if name not in names:
                raise SettingError(f"There is no setting {name!r}; choose from {', '.join(names)}.")
            current = getattr(self, name)
            is_section = isinstance(current, _Section) and isinstance(value, Mapping)
            merged[name] = current.changed(value) if is_section else value
        return replace(self, **merged)


_RANGES = {"ema": (0.0, 1.0), "dropout": (0.0, 0.99), "log_sigma_mean": (-10.0, 10.0)}


@dataclass(frozen=True)
class LoopSettings(_Section):
    steps: int = 1000
    batch_size: int = 32
    learning_rate: float = 2e-3
    weight_decay: float = 0.0
    ema: float = 0.99
    patience: int = 5
    """Checks in a row without a better validation loss before stopping. There are twenty checks in all."""


@dataclass(frozen=True)
class PriorSettings(LoopSettings):
    """Fine-tuning the shipped prior."""

    steps: int = 400
    batch_size: int = 128
    learning_rate: float = 6e-4
    ema: float = 0.98
    patience: int = 5
    series: int = 12_000
    """Histories that are cut from the table, at most."""
    width: int = 256
    """That of the pretrained weights."""


@dataclass(frozen=True)
class LocationSettings(LoopSettings):
    steps: int = 2000
    learning_rate: float = 2e-3
    ema: float = 0.995
    patience: int = 4
    width: int = 256
    dropout: float = 0.3
    squared_weight: float = 0.3


@dataclass(frozen=True)
class SpreadSettings(LoopSettings):
    learning_rate: float = 3e-3
    patience: int = 3
    width: int = 48
    squared_weight: float = 0.3


@dataclass(frozen=True)
class DenoiserSettings(LoopSettings):
    steps: int = 700
    learning_rate: float = 1e-2
    patience: int = 20
    basis: str = "sym4"
    """An orthogonal PyWavelets wavelet, `fourier` or `none`."""
    wavelet_level: int = 8
    frequency_aware: bool = True
    """False leaves a plain residual block: no basis and no α(σ)."""
    width: int = 48
    layers: int = 2
    rank: int = 8
    log_sigma_mean: float = 0.3
    log_sigma_std: float = 1.5


@dataclass(frozen=True)
class OperatorSettings(LoopSettings):
    steps: int = 300
    learning_rate: float = 5e-3
    anchored: bool = True
    """False is stage 2 as the paper prints it."""
    levels: int = 20
    pairs: int = 1500
    crps_weight: float = 0.0
    """That of the one-call draws' CRPS, which `scored` adds to the printed stage 2."""
    composition_weight: float = 1.0
    """That of the printed loss."""


@dataclass(frozen=True)
class Settings(_Section):
    recipe: str = "default"
    conditioned: bool = True
    calibrated: bool = True
    antithetic: bool = True
    batch_rows: int = 768
    """Windows × channels in a batch, at most: wide tables get fewer windows, though never under four."""
    location: LocationSettings = LocationSettings()
    spread: SpreadSettings = SpreadSettings()
    denoiser: DenoiserSettings = DenoiserSettings()
    operator: OperatorSettings = OperatorSettings()
    pretrained: bool = True
    """Whether a forecaster starts from the shipped prior. Without it the table's own network stands alone."""
    refit: bool = True
    """Whether a pretrained forecaster ends by learning from the held-out rows too."""
    prior: PriorSettings = PriorSettings()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.operator.crps_weight and (self.conditioned or self.operator.anchored):
            raise SettingError("crps_weight needs `conditioned` and `anchored` off; use the recipe scored.")

    def scaled(self, effort: float) -> "Settings":
        """The same settings with `effort` times the training steps."""
        if not check_effort(effort):
            raise SettingError("effort is 0, and only the default forecaster is pretrained; give a number above 0.")
        changes = {name: {"steps": math.ceil(section.steps * effort)} for name, section in self._loops().items()}
        changes["operator"]["pairs"] = math.ceil(self.operator.pairs * effort)
        changes["prior"]["series"] = math.ceil(self.prior.series * effort)
        return self.changed(changes)

    def with_smaller_batches(self, divisor: int) -> "Settings":
        changes = {name: {"batch_size": max(1, loop.batch_size // divisor)} for name, loop in self._loops().items()}
        return self.changed({**changes, "batch_rows": max(1, self.batch_rows // divisor)})

    def _loops(self) -> dict[str, LoopSettings]:
        return {name: section for name, section in vars(self).items() if isinstance(section, LoopSettings)}

    def batch_size(self, section: LoopSettings, channels: int) -> int:
        return min(section.batch_size, max(4, self.batch_rows // channels))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Layout:
    """What the data and the task decide about a network's shape."""

    task: str
    channels: int
    lookback: int
    """Rows before a forecast; for imputation, the window."""
    horizon: int = 0
    cycles: tuple[int, ...] = ()
    anchored: bool = True
    """Whether rows have times, so that a row's place in each cycle is known."""
    pooled: bool = False
    """Whether one network serves many items, each scaled by its own history."""
    known: int = 0
    pretrained: bool = False
    """Whether the prior forecasts. The fields after this one serve it."""
    periods: tuple[float, ...] = ()
    """The two cycles, at most, that the prior is offered. A year is no whole number of days or weeks."""
    drivers: int = 0
    """How many of the known features, from the first, come from the user's columns and not from the calendar."""
    table_lookback: int = 0
    """The rows that the table's own network reads beside the prior; 0 if there is no such network."""
    items: int = 0
    """The items whose ties to one another are known."""

    @property
    def of_table(self) -> "Layout":
        """As the table's own network sees it."""
        return replace(self, lookback=self.table_lookback) if self.pretrained else self

    @property
    def window(self) -> int:
        return self.lookback + self.horizon

    @property
    def targets(self) -> int:
        """The number of rows, at the window's end, that paths cover."""
        return self.horizon or self.lookback

    @property
    def clock_cycles(self) -> tuple[int, ...]:
        return self.cycles if self.anchored else ()


RECIPES = ("default", "paper", "scored")


def preset(recipe: str = "default", task: str = "forecast") -> Settings:
    check_choice("recipe", recipe, RECIPES)
    check_choice("task", task, TASKS)
    if recipe != "default":
        return Settings().changed(recipes.PAPER if recipe == "paper" else recipes.SCORED)
    return Settings().changed(recipes.IMPUTE) if task == "impute" else Settings()


def with_changes(defaults: Settings, changes: Settings | Mapping[str, Any] | None) -> Settings:
    """Whole settings replace the defaults."""
    check_type(
        "settings", changes, Settings | Mapping | None, "a dict of changes, such as {'denoiser': {'steps': 500}}"
    )
    return changes if isinstance(changes, Settings) else defaults.changed(changes or {})
