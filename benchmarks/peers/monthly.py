"""The peers' part of benchmarks.items: milliseconds an item for 12 months, from a long table to quantiles."""

import json
import logging
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import MQLoss
from neuralforecast.models import NHITS
from statsforecast import StatsForecast
from statsforecast.models import AutoETS

from benchmarks.peers.entrants.lightning import trainer_options

_ETS_ITEMS = 100

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    table = pd.read_csv(sys.argv[1], parse_dates=["ds"], dtype={"unique_id": str, "y": float})
    some = table[table["unique_id"].isin(table["unique_id"].unique()[:_ETS_ITEMS])]
    with tempfile.TemporaryDirectory() as folder:
        # Speed does not depend on the weights, so one step will do. Its default batch of 32 would be slower.
        options = {"max_steps": 1, "valid_batch_size": 1024, "enable_checkpointing": False}
        network = NHITS(12, 36, loss=MQLoss(level=[90]), **options, **trainer_options("cpu", Path(folder)))
        nhits, ets = NeuralForecast([network], freq="MS"), StatsForecast([AutoETS(12)], freq="MS")
        nhits.fit(table)
        milliseconds = {}
        for name, call, rows in (
            ("NHITS, one call, no paths", nhits.predict, table),
            ("AutoETS, with its fit", lambda rows: ets.forecast(12, rows, level=[90]), some),
        ):
            taken = []
            for _ in range(3):
                started = time.process_time()
                call(rows)
                taken.append(time.process_time() - started)
            milliseconds[name] = 1000 * sorted(taken)[1] / rows["unique_id"].nunique()
    print(json.dumps(milliseconds))
