"""How each named recipe, and the task of filling gaps, departs from the default forecaster's settings."""

from typing import Any

_LOOP = {"learning_rate": 1e-3, "ema": 0.995, "patience": 20}
# EDM's N(−1.2, 1.2²) would put σ_max, the one level that sampling uses, 4.7 deviations from what stage 1 sees.
_BLOCK = {"basis": "db1", "wavelet_level": 3, "width": 128, "layers": 4, "log_sigma_mean": 1.5, "log_sigma_std": 2.0}
PAPER: dict[str, Any] = {
    "recipe": "paper",
    "conditioned": False,
    "pretrained": False,
    "calibrated": False,
    "antithetic": False,
    "batch_rows": 384,
    "denoiser": _LOOP | _BLOCK | {"steps": 1500},
    "operator": _LOOP | {"steps": 700, "anchored": False},
}
SCORED: dict[str, Any] = PAPER | {
    "recipe": "scored",
    "denoiser": _LOOP | _BLOCK | {"steps": 800, "learning_rate": 2e-3},
    "operator": _LOOP | {"steps": 2000, "learning_rate": 4e-3, "anchored": False, "crps_weight": 1.0},
}
IMPUTE: dict[str, Any] = {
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
