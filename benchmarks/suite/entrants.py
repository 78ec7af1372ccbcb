"""One model's own process: `python -m benchmarks.suite.entrants MODEL`.

It answers each pickled exam on its input with a pickled `Sitting`.
"""

import os
import pickle
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.suite.windows import Exam, Series, Sitting, known_alone, with_walks

PEER_HISTORY = 2688
"""Sixteen weeks of hours."""
_LONGEST_ETS_SEASON = 24
_CHRONOS_BATCH = 32
_PATH_LEVELS = (0.01, *(step / 20 for step in range(1, 20)), 0.99)
"""Those that Chronos-2 was trained on. Paths made from nine would lack its tails."""

Answer = Callable[[list[Series]], np.ndarray | tuple[np.ndarray, np.ndarray]]
"""A window's quantiles, and its paths if the model draws any."""


def panel_of(window: list[Series], exam: Exam) -> Any:
    """The history as ssol takes a table that is already in memory, with the known columns' future as rows ahead.

    The reader gets the targets alone. Beside other columns, it would end an item before a gap at the window's end.
    """
    from ssol.tables import ReadOptions, read_panel

    table = pd.DataFrame(np.concatenate([one.targets for one in window]), columns=exam.targets)
    table["timestamp"] = np.concatenate([one.stamps[: -exam.horizon] for one in window])
    if len(window) > 1:
        table["item_id"] = np.repeat([one.id for one in window], [len(one.targets) for one in window])
    reading = {"time": "timestamp", "id": "item_id" if len(window) > 1 else None, "columns": exam.targets}
    panel = read_panel(table, ReadOptions().merged(missing="none", **reading))
    first, by_id = window[0], {one.id: one for one in window}

    def completed(item: Any) -> Any:
        one, rows = by_id.get(item.id, first), len(item.values)
        if not np.array_equal(item.values, one.targets[-rows:], equal_nan=True):
            raise ValueError(f"The rows of {one.id} were not read as they stand.")
        if one.known:
            stamps = item.timestamps.append(panel.grid.after(item.timestamps[-1], exam.horizon))
            known = pd.DataFrame({name: column[-len(stamps) :] for name, column in one.known.items()}, stamps)
            item = replace(item, known=known.iloc[:rows], ahead=known.iloc[rows:])
        values = np.column_stack([item.values, *(column[-rows:] for column in one.past.values())])
        return replace(item, values=values, static=one.static)

    columns = {"channels": (*panel.channels, *first.past), "known": (*first.known,), "static": (*first.static,)}
    return replace(panel, items=tuple(map(completed, panel.items)), _origin=None, **columns)


def _ssol(
    exam: Exam, effort: float, samples: int = 200, member: str | None = None, **settings: Any
) -> Callable[[], Answer]:
    """Reading is left out of the time, as it is for the peers."""
    import ssol
    from ssol.devices import choose_device
    from ssol.members.member import Member
    from ssol.scoring import band_quantiles, sorted_last

    panels, fit = {id(window): panel_of(window, exam) for window in exam.windows}, partial(ssol.fit, member=member)
    if member:  # So is opening the weights.
        Member.of(member).forecaster(choose_device("auto"))

    def fitted() -> Answer:
        model = fit(panels[id(exam.windows[0])], exam.horizon, effort=effort, settings=settings, quiet=True)

        def answer(window: list[Series]) -> tuple[np.ndarray, np.ndarray]:
            result = model.forecast(panels[id(window)], samples=samples, quantiles=exam.levels, quiet=True)
            paths = np.stack([result[one.id].paths for one in window]) if len(window) > 1 else result.paths[None]
            return band_quantiles(sorted_last(paths, 1), exam.levels), paths

        return answer

    return fitted


@cache
def _chronos_pipeline() -> Any:
    from chronos import Chronos2Pipeline

    return Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")


def _chronos(exam: Exam) -> Callable[[], Answer]:
    pipeline = _chronos_pipeline()

    def given(one: Series) -> dict[str, Any]:
        past = {name: column[: len(one.targets)] for name, column in (one.past | one.known).items()}
        return {
            "target": one.targets[-PEER_HISTORY:].T.astype(np.float32),
            "past_covariates": {name: column[-PEER_HISTORY:].astype(np.float32) for name, column in past.items()},
            "future_covariates": {name: own[-exam.horizon :].astype(np.float32) for name, own in one.known.items()},
        }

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


class Entrant(NamedTuple):
    label: str
    prepare: Callable[[Exam], Callable[[], Answer]]
    """Untimed. It gives a function that fits, and that gives the function that answers."""
    shown: Callable[[Series], Series] | None = known_alone
    """What it gets of a series; None for all."""
    extras: tuple[str, ...] = ()
    """The task's attributes that set it apart from `plain`, whose result stands where all are empty or false."""
    plain: str = ""

    def exam(self, whole: Exam) -> Exam:
        return whole._replace(windows=[[*map(self.shown, window)] for window in whole.windows]) if self.shown else whole

    def differs_on(self, task: Any) -> bool:
        return not self.extras or any(getattr(task, columns) for columns in self.extras)


_FULL, _NO_EFFORT = partial(_ssol, effort=1), partial(_ssol, effort=0)
_PAST, _STATIC = "past_dynamic_columns", "static_columns"
ENTRANTS = {
    "ssol": Entrant("ssol", _FULL),
    "ssol-0": Entrant("ssol, effort 0", _NO_EFFORT),
    "ssol-member": Entrant("ssol with Chronos-2 as a member", partial(_FULL, member="chronos-2")),
    "chronos-2": Entrant("Chronos-2, run here", _chronos),
    "ssol-extra": Entrant("ssol, all columns", _FULL, None, (_PAST, _STATIC), "ssol"),
    "chronos-2-extra": Entrant("Chronos-2, all but static columns", _chronos, None, (_PAST,), "chronos-2"),
    "ssol-0-walks": Entrant("ssol, effort 0, six random walks", _NO_EFFORT, with_walks),
    "ssol-walks": Entrant("ssol, six random walks", _FULL, with_walks),
    "ssol-0-no-structure": Entrant("ssol, effort 0, no structure", partial(_NO_EFFORT, structure=False)),
    "ssol-0-no-logs": Entrant("ssol, effort 0, no logarithms", partial(_NO_EFFORT, logarithms=False)),
    "ssol-0-no-leaders": Entrant(
        "ssol, effort 0, no leaders", partial(_NO_EFFORT, leaders=False), extras=("is_multivariate",), plain="ssol-0"
    ),
    "autoets": Entrant("AutoETS", _ets),
    "ssol-toy": Entrant("ssol, toy budget", partial(_ssol, effort=0.02, samples=20)),
}


def is_peer(model: str) -> bool:
    return not model.startswith("ssol")


def sit(model: str, whole: Exam) -> Sitting:
    exam = ENTRANTS[model].exam(whole)
    exam = exam._replace(levels=sorted({*exam.levels, *_PATH_LEVELS})) if is_peer(model) else exam
    fit, started = ENTRANTS[model].prepare(exam), time.process_time()
    answer, fitted = fit(), time.process_time()
    answers: list[Any] = [answer(window) for window in exam.windows]
    seconds = {"fit_seconds": fitted - started, "forecast_seconds": time.process_time() - fitted}
    quantiles, paths = (answers, ()) if is_peer(model) else zip(*answers, strict=True)
    return Sitting([*quantiles], exam.levels, seconds, [*paths])


def serve(model: str) -> None:
    with os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # what a library prints must not mix with the answers
        while sys.stdin.buffer.peek(1):
            answers.write(pickle.dumps(sit(model, pickle.load(sys.stdin.buffer))))
            answers.flush()


if __name__ == "__main__":
    serve(sys.argv[1])
