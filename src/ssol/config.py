"""Frozen, validated settings, one section for each training step, and the named recipes."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Annotated, Any, Self, get_args

import msgspec
from msgspec import Meta

from ssol.errors import SettingError

TASKS = ("forecast", "impute")


_Count = Annotated[int, Meta(ge=1, description="a whole number of at least 1")]
_Size = Annotated[float, Meta(ge=0, le=1e300, description="a number of at least 0")]
_Share = Annotated[float, Meta(ge=0, lt=1, description="a number from 0 to below 1")]
_Rate = Annotated[float, Meta(ge=0, lt=0.99, description="a number from 0 to below 0.99")]
_Logarithm = Annotated[float, Meta(ge=-10, lt=10, description="a number from -10 to below 10")]
_Effort = Annotated[float, Meta(ge=0, le=1000, description="a number from 0 to 1000")]


def _conformed(name: str, value: Any, kind: Any) -> Any:
    """`value` as Python's own type, if it is of that `kind`."""
    plain = value.item() if getattr(value, "shape", None) == () else value  # NumPy's numbers
    try:
        msgspec.convert(plain, kind)
    except msgspec.ValidationError:
        wanted = kind.__metadata__[0].description if get_args(kind) else f"a {kind.__name__}"
        raise SettingError(f"{name} is {value!r}; give {wanted}.") from None
    return plain


def whole_number(name: str, value: Any, minimum: int = 1) -> int:
    kind = Annotated[int, Meta(ge=minimum, description=f"a whole number of at least {minimum}")]
    return _conformed(name, value, kind)


def check_effort(effort: Any) -> float:
    return float(_conformed("effort", effort, _Effort))


def check_type(name: str, value: Any, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        raise SettingError(f"{name} is {value!r:.80}; give {wanted}.")


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise SettingError(f"{name} is {value!r}; choose from {', '.join(choices)}.")


@dataclass(frozen=True)
class _Section:
    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, _conformed(field.name, getattr(self, field.name), field.type))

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


@dataclass(frozen=True)
class LoopSettings(_Section):
    steps: _Count = 1000
    batch_size: _Count = 32
    learning_rate: _Size = 2e-3
    weight_decay: _Size = 0.0
    ema: _Share = 0.99
    patience: _Count = 5
    """Checks in a row without a better validation loss before stopping. There are twenty checks in all."""


@dataclass(frozen=True)
class PriorSettings(LoopSettings):
    """The shipped prior, and its fine-tuning on a table of many short series."""

    steps: _Count = 400
    batch_size: _Count = 128
    learning_rate: _Size = 6e-4
    ema: _Share = 0.98
    patience: _Count = 5
    series: _Count = 12_000
    """Histories that are cut from the table, at most."""
    width: _Count = 256
    """That of the pretrained weights."""


@dataclass(frozen=True)
class TreeSettings(_Section):
    """The boosted trees that correct the prior."""

    count: _Count = 300
    """At most; held-out origins say when to stop."""
    learning_rate: _Size = 0.25
    origins: _Count = 3000
    """Past forecasts that they learn from, at most."""


@dataclass(frozen=True)
class LocationSettings(LoopSettings):
    steps: _Count = 2000
    learning_rate: _Size = 2e-3
    ema: _Share = 0.995
    patience: _Count = 4
    width: _Count = 256
    dropout: _Rate = 0.3
    squared_weight: _Size = 0.3


@dataclass(frozen=True)
class SpreadSettings(LoopSettings):
    learning_rate: _Size = 3e-3
    patience: _Count = 3
    width: _Count = 48
    squared_weight: _Size = 0.3


@dataclass(frozen=True)
class DenoiserSettings(LoopSettings):
    steps: _Count = 700
    learning_rate: _Size = 1e-2
    patience: _Count = 20
    basis: str = "sym4"
    """An orthogonal PyWavelets wavelet, `fourier` or `none`."""
    wavelet_level: _Count = 8
    frequency_aware: bool = True
    """False leaves a plain residual block: no basis and no α(σ)."""
    width: _Count = 48
    layers: _Count = 2
    rank: _Count = 8
    log_sigma_mean: _Logarithm = 0.3
    log_sigma_std: _Size = 1.5


@dataclass(frozen=True)
class OperatorSettings(LoopSettings):
    steps: _Count = 300
    learning_rate: _Size = 5e-3
    anchored: bool = True
    """False is stage 2 as the paper prints it."""
    levels: _Count = 20
    pairs: _Count = 1500
    crps_weight: _Size = 0.0
    """That of the one-call draws' CRPS, which `scored` adds to the printed stage 2."""
    composition_weight: _Size = 1.0
    """That of the printed loss."""


@dataclass(frozen=True)
class Settings(_Section):
    recipe: str = "default"
    conditioned: bool = True
    calibrated: bool = True
    antithetic: bool = True
    batch_rows: _Count = 768
    """Windows × channels in a batch, at most: wide tables get fewer windows, though never under four."""
    location: LocationSettings = LocationSettings()
    spread: SpreadSettings = SpreadSettings()
    denoiser: DenoiserSettings = DenoiserSettings()
    operator: OperatorSettings = OperatorSettings()
    pretrained: bool = True
    """Whether a forecaster starts from the shipped prior. Without it the table's own network stands alone."""
    refit: bool = True
    """Whether a pretrained forecaster ends by learning from the held-out rows too."""
    structure: bool = True
    """Whether calendars, known columns and great peaks are sought by regression over the whole history."""
    logarithms: bool = True
    """Whether a channel may be forecast by its logarithm."""
    leaders: bool = True
    """Whether a channel that moves first may serve another as a known column."""
    prior: PriorSettings = PriorSettings()
    trees: TreeSettings = TreeSettings()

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
        changes["trees"] = {name: math.ceil(getattr(self.trees, name) * effort) for name in ("count", "origins")}
        return self.changed(changes)

    def with_smaller_batches(self, divisor: int) -> "Settings":
        changes = {name: {"batch_size": max(1, loop.batch_size // divisor)} for name, loop in self._loops().items()}
        return self.changed({**changes, "batch_rows": max(1, self.batch_rows // divisor)})

    def _loops(self) -> dict[str, LoopSettings]:
        return {name: section for name, section in vars(self).items() if isinstance(section, LoopSettings)}

    def batch_size_for(self, section: LoopSettings, channels: int) -> int:
        return min(section.batch_size, max(4, self.batch_rows // channels))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


RECIPES = ("default", "paper", "scored")
_LOOP = {"learning_rate": 1e-3, "ema": 0.995, "patience": 20}
# EDM's N(−1.2, 1.2²) would put σ_max, the one level that sampling uses, 4.7 deviations from what stage 1 sees.
_BLOCK = {"basis": "db1", "wavelet_level": 3, "width": 128, "layers": 4, "log_sigma_mean": 1.5, "log_sigma_std": 2.0}
_PAPER: dict[str, Any] = {
    "recipe": "paper",
    "conditioned": False,
    "pretrained": False,
    "calibrated": False,
    "antithetic": False,
    "batch_rows": 384,
    "denoiser": _LOOP | _BLOCK | {"steps": 1500},
    "operator": _LOOP | {"steps": 700, "anchored": False},
}
_SCORED: dict[str, Any] = _PAPER | {
    "recipe": "scored",
    "denoiser": _LOOP | _BLOCK | {"steps": 800, "learning_rate": 2e-3},
    "operator": _LOOP | {"steps": 2000, "learning_rate": 4e-3, "anchored": False, "crps_weight": 1.0},
}
_IMPUTE: dict[str, Any] = {
    "pretrained": False,
    "location": {
        "steps": 3000,
        "batch_size": 24,
        "learning_rate": 3e-3,
        "width": 96,
        "dropout": 0.0,
        "squared_weight": 1.0,
        # Its validation loss can stand still for a third of the steps, and then fall with the learning rate.
        "patience": 10,
    },
    "spread": {"steps": 600, "batch_size": 16, "width": 32, "patience": 5},
    "denoiser": {"steps": 1200},
    "operator": {"steps": 500, "pairs": 2500},
}


def preset(recipe: str = "default", task: str = "forecast") -> Settings:
    """A recipe's own settings."""
    check_choice("recipe", recipe, RECIPES)
    check_choice("task", task, TASKS)
    if recipe != "default":
        return Settings().changed(_PAPER if recipe == "paper" else _SCORED)
    return Settings().changed(_IMPUTE) if task == "impute" else Settings()


def with_changes(defaults: Settings, changes: Settings | Mapping[str, Any] | None) -> Settings:
    """Whole settings replace the defaults."""
    wanted = "a dict of changes, such as {'denoiser': {'steps': 500}}"
    check_type("settings", changes, Settings | Mapping | None, wanted)
    return changes if isinstance(changes, Settings) else defaults.changed(changes or {})
