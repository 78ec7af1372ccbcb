"""Small tables drawn from a known law, and a model's median beside that law."""

import numpy as np
import pandas as pd

import ssol


def noise(rows, size=1.0, seed=0):
    return np.random.default_rng([seed, 99]).normal(0, size, rows)


def flags(rows, share, seed=0):
    return (np.random.default_rng([seed, 7]).random(rows) < share).astype(float)


def days(rows, start="2019-03-04"):
    return pd.date_range(start, periods=rows)


def table(time, y, **columns):
    return pd.DataFrame({"time": time, "y": y, **columns})


def stacked(tables):
    return pd.concat([one.assign(shop=name) for name, one in tables.items()], ignore_index=True)


def split(whole, horizon, known=()):
    """The history, and the known columns after it if there are any."""
    is_past = whole["time"] < np.sort(whole["time"].unique())[-horizon]
    keys = [name for name in ("shop", "time") if name in whole]
    return whole[is_past], whole[~is_past][[*keys, *known]] if known else None


def fitted(whole, horizon, effort=0, **options):
    options |= {"id": "shop"} if "shop" in whole else {}
    return ssol.fit(split(whole, horizon)[0], horizon, effort=effort, quiet=True, **options)


def forecast(model, whole):
    history, future = split(whole, model.horizon, model.schema.encoder.columns)
    return model.forecast(history, future=future, samples=200, quiet=True)


def median(result, channel=0):
    return result.quantiles(0.5)[0, :, channel]


def medians(result):
    return {name: median(one) for name, one in result.each()}


def labels(model):
    schema = model.schema
    return set(schema.structure.labels(schema.encoder.feature_names, schema.grid))
