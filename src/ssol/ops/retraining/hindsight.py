"""Each issued forecast is kept with its run, and later scored against what then happened."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from ssol.ops.retraining.decisions import PastForecast
from ssol.ops.retraining.journal import Entry
from ssol.ops.tracking import TrackedRun
from ssol.panel.items import Panel
from ssol.prepare.scaling import Scaling
from ssol.results.result import Result
from ssol.scoring.scorer import LEVELS, Scorer
from ssol.tables import write_table

RECALLED = 30
_FOLDER, _FILE = "issued", "quantiles.parquet"


def keep_forecast(run: TrackedRun, forecast: Result) -> None:
    """The forecast table, with the quantiles that CRPS needs as its last columns."""
    with TemporaryDirectory(prefix="ssol-") as folder:
        write_table(forecast.frames(LEVELS), Path(folder) / _FILE)
        run.log_file(Path(folder) / _FILE, _FOLDER)


def recall(run: TrackedRun, entries: Sequence[Entry], panel: Panel) -> list[PastForecast]:
    """A forecast that was written twice counts once. One whose file was cleared away is left out."""
    past, truths = [], standard_values(panel)
    for entry in {(entry.extent.end, entry.version): entry for entry in entries}.values():
        if len(issued := issued_by(run, entry)) and (scores := score_issued(issued, truths)):
            past.append(PastForecast(entry.extent.end_shown, entry.version, scores))
    return past


def issued_by(run: TrackedRun, entry: Entry) -> pd.DataFrame:
    """Empty if the file was cleared away."""
    if not run.client.list_artifacts(entry.run_id, _FOLDER):
        return pd.DataFrame()
    with TemporaryDirectory(prefix="ssol-") as folder:
        return pd.read_parquet(run.client.download_artifacts(entry.run_id, f"{_FOLDER}/{_FILE}", folder))


def standard_values(panel: Panel) -> dict[str | None, tuple[pd.DataFrame, Scaling]]:
    """Each item's values, and the scaling that brings them to standard deviations."""
    return {
        item.id: (pd.DataFrame(item.values, item.timestamps, list(panel.channels)), Scaling.fit(item.values))
        for item in panel.items
    }


def score_issued(issued: pd.DataFrame, truths: dict[str | None, tuple[pd.DataFrame, Scaling]]) -> dict[str, float]:
    """Empty if none of the forecast's values has come in."""
    quantiles, truth = [np.zeros((0, len(LEVELS)))], [np.zeros(0)]
    for item_id, part in issued.groupby("item_id") if "item_id" in issued else [(None, issued)]:
        if item_id not in truths:
            continue
        values, units = truths[item_id]
        rows, channels = values.index.get_indexer(part["timestamp"]), values.columns.get_indexer(part["channel"])
        found = (rows >= 0) & (channels >= 0)
        centre, scale = units.centre[channels[found]], units.scale[channels[found]]
        truth.append((values.to_numpy()[rows[found], channels[found]] - centre) / scale)
        quantiles.append((part.iloc[:, -len(LEVELS) :].to_numpy()[found] - centre[:, None]) / scale[:, None])
    scorer, cells = Scorer(), np.concatenate(truth)
    if np.isnan(cells).all():
        return {}
    scorer.update_quantiles(np.concatenate(quantiles)[None, :, None], cells[None, :, None])
    return scorer.scores()
