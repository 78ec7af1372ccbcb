"""Fill hidden days of NOx and NO₂ in UCI's AirQualityUCI.csv, beside gradient boosting on the other channels."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

import ssol
from ssol.files import write_json

FIGURES = Path(__file__).parents[1] / "metrics/benchmarks/sensors.json"
TARGETS, SENSOR = ["NOx(GT)", "NO2(GT)"], "PT08.S3(NOx)"
_HIDDEN_SHARE = 0.1


def boosted(damaged: pd.DataFrame, target: str) -> pd.Series:
    """From the same row's other channels, the hour, the weekday and the date."""
    times = damaged.index
    features = damaged.drop(columns=TARGETS).assign(hour=times.hour, weekday=times.day_of_week, row=range(len(times)))
    seen = damaged[target].notna()
    model = HistGradientBoostingRegressor(random_state=0).fit(features[seen], damaged[target][seen])
    return pd.Series(model.predict(features), times)


def errors(path: Path, seed: int, effort: float) -> pd.DataFrame:
    """Mean absolute errors on a tenth of the days, hidden in both channels, while the related sensor ran."""
    table = ssol.read(path, missing=-200)
    table = table.set_index(table.columns[0])
    day, days = pd.factorize(table.index.normalize())
    hidden = (np.random.default_rng(seed).random(len(days)) < _HIDDEN_SHARE)[day]
    damaged = table.copy()
    damaged.loc[hidden, TARGETS] = np.nan
    fills = {
        "ssol": ssol.fit(damaged, task="impute", effort=effort, quiet=True).impute(damaged).filled(),
        "Gradient boosting": pd.DataFrame({target: boosted(damaged, target) for target in TARGETS}),
        "Linear interpolation": damaged.interpolate(),
    }
    truth = table.loc[hidden & table[SENSOR].notna(), TARGETS]
    return pd.DataFrame({name: (fill[TARGETS] - truth).abs().mean() for name, fill in fills.items()}).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sensors", description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="of the hidden days; only the defaults' figures are kept")
    parser.add_argument("--effort", type=float, default=1.0)
    arguments = parser.parse_args()
    found = errors(arguments.file, arguments.seed, arguments.effort).round(1)
    print(found.to_string())
    if (arguments.seed, arguments.effort) == (0, 1):
        write_json(FIGURES, found.to_dict("index"))
