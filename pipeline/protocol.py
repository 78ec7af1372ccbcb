"""The published forecasting protocol: which windows are scored, in which units, and what is kept of the scores."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

from pipeline.parts import Parts
from pipeline.scorer import ProtocolScorer
from ssol.config import whole_number
from ssol.errors import DataError
from ssol.inference.cases import Batch, rolling_forecasts
from ssol.model.model import Model
from ssol.nets.network import ONE_CALL, Sampler
from ssol.nets.windows import Layout
from ssol.scoring import LEVELS, fill_forward
from ssol.training.rows import ForecastWindows, Rows, spread_indices

_RESTING_SHARE = 0.05
_LEAD_POINTS = 24


def origins_of_test(parts: Parts, horizon: int, windows: int | str = "all") -> np.ndarray:
    """The first forecast row of every test window, or of `windows` of them, spread over the part and the cycle."""
    every = np.arange(parts.ends[1], parts.ends[2] - horizon + 1)
    if not len(every):
        raise DataError(f"The test part of {parts.name} is shorter than the horizon of {horizon}; move its `ends`.")
    return every if windows == "all" else every[spread_indices(len(every), whole_number("windows", windows)).numpy()]


def window_facts(parts: Parts, horizon: int, origins: np.ndarray) -> dict[str, Any]:
    """`stride` is the mean distance between scored windows."""
    stride = len(origins_of_test(parts, horizon)) / len(origins)
    return {"horizon": horizon, "windows": len(origins), "stride": round(stride, 1)}


def standardised_forecasts(
    parts: Parts, model: Model, origins: np.ndarray, samples: int, seed: int, sampler: Sampler = ONE_CALL
) -> Iterator[Batch]:
    for rows, paths, truth in rolling_forecasts(
        model.schema, model.network, parts.item, origins, samples, seed, sampler
    ):
        yield Batch(rows, parts.standardised(paths), parts.standardised(truth))


def scored(parts: Parts, batches: Iterable[Batch]) -> ProtocolScorer:
    """Where a channel often rests on its least value, as solar power does, the other cells' coverage is given too."""
    training = parts.item.values[: parts.ends[0]]
    least = np.nanmin(training, 0)
    floor = np.where((training == least).mean(0) > _RESTING_SHARE, parts.standardised(least), -np.inf)
    scorer = ProtocolScorer(bounds=(floor, np.full_like(floor, np.inf)) if np.isfinite(floor).any() else None)
    for batch in batches:
        scorer.update(batch.paths, batch.truth)
    return scorer


def summary(scorer: ProtocolScorer) -> dict[str, Any]:
    """The scores, the reliability diagram, and the error by lead time."""
    by_lead = scorer.by_lead()["crps"]
    leads = np.unique(np.geomspace(1, len(by_lead), _LEAD_POINTS).round().astype(int))
    return {
        "scores": scorer.scores(),
        "reliability": [{"level": a, "observed": b} for a, b in zip(LEVELS, scorer.reliability(), strict=True)],
        "by_lead": [{"lead": lead, "crps": by_lead[lead - 1]} for lead in leads],
    }


class PlainWindows:
    """Windows in the protocol's own units, for the models that ssol is compared with. Their gaps are filled forward."""

    def __init__(self, parts: Parts, lookback: int, horizon: int, device: torch.device) -> None:
        self.values = parts.standardised(parts.item.values)
        self.filled = np.nan_to_num(fill_forward(self.values))
        count, channels = self.values.shape
        self.layout = Layout("forecast", channels, lookback, horizon)
        clock, unbounded = torch.arange(count), torch.full((1, channels), torch.inf)
        values = torch.from_numpy(self.filled.T.copy())
        self.rows = Rows(values, clock, torch.zeros(count, 0), torch.zeros_like(clock), -unbounded, unbounded).to(
            device
        )
        if parts.ends[0] < lookback + horizon or parts.ends[1] - parts.ends[0] < horizon:
            raise DataError(f"A part of {parts.name} is too short for a horizon of {horizon}; move its `ends`.")
        self.training = self.source(np.arange(lookback, parts.ends[0] - horizon + 1))
        self.validation = self.source(np.arange(parts.ends[0], parts.ends[1] - horizon + 1))

    def source(self, origins: np.ndarray) -> ForecastWindows:
        return ForecastWindows(self.rows, torch.from_numpy(origins - self.layout.lookback), self.layout)

    def batch(self, origin: int, paths: np.ndarray) -> Batch:
        """One window's paths [sample, time, channel] with their truth."""
        return Batch(np.array([origin]), paths[None], self.values[None, origin : origin + self.layout.horizon])

    def drawn(self, origins: np.ndarray, draw: Any) -> Iterator[Batch]:
        """`draw` takes `Windows` and gives paths [window, sample, channel, row]."""
        for origin, examples in zip(origins, self.source(origins).spread(len(origins), 1), strict=True):
            yield self.batch(origin, draw(examples.windows)[0].transpose(1, 2).cpu().numpy())
