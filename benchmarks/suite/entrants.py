"""One model's own process: `python -m benchmarks.suite.entrants MODEL FOLDER`.

It answers FOLDER/exam.pickle with each window's quantiles [series, row, target, level], and says how long that took.
"""

import pickle
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.suite.windows import Exam, Series

PEER_HISTORY = 2688
"""The most that a forecast of ssol reads."""
_LONGEST_ETS_SEASON = 24
_CHRONOS_BATCH = 32

Answer = Callable[[list[Series]], np.ndarray]


def _panel(window: list[Series], exam: Exam) -> tuple[Any, pd.DataFrame | None]:
    """The history, and the known columns' future, as ssol takes a table that is already in memory."""
    from ssol.tables import ReadOptions, read_panel

    def frame(parts: list[np.ndarray], prefix: str) -> pd.DataFrame:
        values = np.concatenate(parts)
        return pd.DataFrame(values, columns=[f"{prefix}{number}" for number in range(values.shape[1])])

    def table(rows: slice) -> pd.DataFrame:
        ids = {"id": np.repeat([one.id for one in window], [len(one.stamps[rows]) for one in window])}
        stamps = np.concatenate([one.stamps[rows] for one in window])
        return frame([one.known[rows] for one in window], "known").assign(time=stamps, **ids if len(window) > 1 else {})

    past, future = table(slice(-exam.horizon)), table(slice(-exam.horizon, None))
    targets, known = frame([one.targets for one in window], "target"), list(past.filter(like="known"))
    reading = {"time": "time", "id": "id" if len(window) > 1 else None, "columns": list(targets)}
    options = ReadOptions().merged(known=known or None, **reading)
    return read_panel(past.join(targets), options), future if known else None


def _ssol(exam: Exam, effort: float, samples: int) -> Callable[[], Answer]:
    """Reading is left out of the time, as it is for the peers."""
    import ssol

    panels, fit = {id(window): _panel(window, exam) for window in exam.windows}, ssol.fit

    def fitted() -> Answer:
        model = fit(panels[id(exam.windows[0])][0], exam.horizon, effort=effort, quiet=True)

        def answer(window: list[Series]) -> np.ndarray:
            panel, future = panels[id(window)]
            result = model.forecast(panel, future=future, samples=samples, quantiles=exam.levels, quiet=True)
            paths = np.stack([result[one.id].paths for one in window]) if len(window) > 1 else result.paths[None]
            return _quantiles(paths, exam.levels)

        return answer

    return fitted


def _quantiles(paths: np.ndarray, levels: list[float]) -> np.ndarray:
    from ssol.scoring.quantiles import band_quantiles, sorted_last

    return band_quantiles(sorted_last(paths, 1), levels)


def _chronos(exam: Exam) -> Callable[[], Answer]:
    from chronos import Chronos2Pipeline

    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")

    def given(one: Series) -> dict[str, Any]:
        columns = {str(number): column for number, column in enumerate(one.known.T.astype(np.float32))}
        past = {name: column[: -exam.horizon][-PEER_HISTORY:] for name, column in columns.items()}
        future = {name: column[-exam.horizon :] for name, column in columns.items()}
        target = one.targets[-PEER_HISTORY:].T.astype(np.float32)
        return {"target": target, "past_covariates": past, "future_covariates": future}

    def answer(window: list[Series]) -> np.ndarray:
        # By length, so that little of its time goes on padding.
        order = np.argsort([len(one.targets) for one in window])
        inputs = [given(window[place]) for place in order]
        found = pipeline.predict_quantiles(inputs, exam.horizon, exam.levels, batch_size=_CHRONOS_BATCH)[0]
        return np.stack([one.numpy() for one in found])[np.argsort(order)].swapaxes(1, 2)

    return lambda: answer


def _ets(exam: Exam) -> Callable[[], Answer]:
    from statsforecast.models import AutoETS

    bands = {level: round(abs(200 * level - 100)) for level in exam.levels}
    columns = [f"{'lo' if level < 0.5 else 'hi'}-{band}" if band else "mean" for level, band in bands.items()]
    model = AutoETS(exam.season if exam.season <= _LONGEST_ETS_SEASON else 1)

    def one_series(values: np.ndarray) -> np.ndarray:
        values = pd.Series(values[-PEER_HISTORY:]).ffill().dropna().to_numpy()
        try:
            found = model.forecast(values, exam.horizon, level=sorted(set(bands.values()) - {0}))
        except NotImplementedError:  # It refuses very short series.
            return np.full((exam.horizon, len(columns)), values[-1])
        return np.nan_to_num(np.stack([found[column] for column in columns], 1), nan=values[-1])

    return lambda: lambda window: np.array([[*map(one_series, one.targets.T)] for one in window]).swapaxes(1, 2)


ENTRANTS: dict[str, Callable[[Exam], Callable[[], Answer]]] = {
    "ssol": partial(_ssol, effort=1, samples=200),
    "ssol-0": partial(_ssol, effort=0, samples=200),
    "ssol-0-100": partial(_ssol, effort=0, samples=100),
    "ssol-toy": partial(_ssol, effort=0.02, samples=20),
    "chronos-2": _chronos,
    "autoets": _ets,
}
"""Each prepares, untimed, a function that fits and gives the function that answers."""


def sit(model: str, folder: Path) -> None:
    exam = pickle.loads((folder / "exam.pickle").read_bytes())
    fit, started = ENTRANTS[model](exam), time.process_time()
    answer, fitted = fit(), time.process_time()
    quantiles = [answer(window) for window in exam.windows]
    seconds = {"fit_seconds": fitted - started, "forecast_seconds": time.process_time() - fitted}
    (folder / "answers.pickle").write_bytes(pickle.dumps((quantiles, seconds)))


if __name__ == "__main__":
    sit(sys.argv[1], Path(sys.argv[2]))
