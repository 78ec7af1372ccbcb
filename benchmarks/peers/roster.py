"""The models, and the configuration that each gets."""

from dataclasses import dataclass, field
from typing import Any

AS_SSOL = "as ssol"
"""The lookback of a peer that gets the table's `history`."""


@dataclass(frozen=True)
class Contender:
    label: str
    adapter: str
    package: str
    options: dict[str, Any] = field(default_factory=dict)
    task: str = "forecast"
    on_gpu: dict[str, Any] = field(default_factory=dict)
    """The training that a CPU cannot afford."""
    briefly: dict[str, Any] = field(default_factory=dict)
    """The training of a network that is only to be timed, where its weights do not change the work of a call."""

    @property
    def is_peer(self) -> bool:
        return self.package != "ssol"

    def options_on(self, device: str, history: int) -> dict[str, Any]:
        options = self.options if device == "cpu" else self.options | self.on_gpu
        return options | {"lookback": history} if options.get("lookback") == AS_SSOL else options


NHITS_CANDIDATES = [
    {"lookback": 96, "scaler": "standard", "steps": 300},
    {"lookback": 512, "scaler": "standard", "steps": 300},
    {"lookback": 512, "scaler": "identity", "steps": 300},
    {"lookback": 512, "scaler": "standard", "steps": 1000},
]
"""What `--tune` scores on ETTh1's validation rows. The roster has the one with the lowest nCRPS."""
_TUNED, _BRIEFLY = NHITS_CANDIDATES[2], {"steps": 1}

ROSTER = {
    "ssol": Contender("ssol, own lookback", "ours:Forecaster", "ssol"),
    "ssol-96": Contender("ssol, lookback 96", "ours:Forecaster", "ssol", {"lookback": 96}),
    "chronos-2": Contender("Chronos-2", "chronos2:Forecaster", "chronos-forecasting", {"lookback": AS_SSOL}),
    "nhits": Contender("NHITS", "nhits:Forecaster", "neuralforecast", _TUNED | {"lookback": AS_SSOL}, briefly=_BRIEFLY),
    "nhits-512": Contender("NHITS, lookback 512", "nhits:Forecaster", "neuralforecast", _TUNED, briefly=_BRIEFLY),
    "deepar": Contender(
        "DeepAR", "deepar:Forecaster", "gluonts", {"lookback": 96, "steps": 5000}, briefly={"steps": 50}
    ),
    "seasonal-naive": Contender("Seasonal naive", "naive:Forecaster", "ssol"),
    "ssol-impute": Contender("ssol", "ours:Imputer", "ssol", task="impute"),
    "csdi": Contender(
        "CSDI", "csdi:Imputer", "pypots", {"steps": 1500}, task="impute", on_gpu={"steps": 20_000}, briefly=_BRIEFLY
    ),
}
