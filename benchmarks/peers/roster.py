"""The models, and the configuration that each gets."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Contender:
    label: str
    adapter: str
    package: str
    options: dict[str, Any] = field(default_factory=dict)
    task: str = "forecast"
    on_gpu: dict[str, Any] = field(default_factory=dict)
    """The training that a CPU cannot afford."""

    @property
    def is_peer(self) -> bool:
        return self.package != "ssol"

    def options_on(self, device: str) -> dict[str, Any]:
        return self.options if device == "cpu" else self.options | self.on_gpu


NHITS_CANDIDATES = [
    {"lookback": 96, "scaler": "standard", "steps": 300},
    {"lookback": 512, "scaler": "standard", "steps": 300},
    {"lookback": 512, "scaler": "identity", "steps": 300},
    {"lookback": 512, "scaler": "standard", "steps": 1000},
]
"""What `--tune` scores on ETTh1's validation rows. The roster has the one with the lowest nCRPS."""

ROSTER = {
    "ssol": Contender("ssol, own lookback", "ours:Forecaster", "ssol"),
    "ssol-96": Contender("ssol, lookback 96", "ours:Forecaster", "ssol", {"lookback": 96}),
    "chronos-2": Contender("Chronos-2", "chronos2:Forecaster", "chronos-forecasting", {"lookback": 512}),
    "nhits": Contender("NHITS", "nhits:Forecaster", "neuralforecast", NHITS_CANDIDATES[2]),
    "deepar": Contender("DeepAR", "deepar:Forecaster", "gluonts", {"lookback": 96, "steps": 5000}),
    "seasonal-naive": Contender("Seasonal naive", "naive:Forecaster", "ssol"),
    "ssol-impute": Contender("ssol", "ours:Imputer", "ssol", task="impute"),
    "csdi": Contender("CSDI", "csdi:Imputer", "pypots", {"steps": 1500}, task="impute", on_gpu={"steps": 20_000}),
}
