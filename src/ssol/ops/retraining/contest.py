"""Champion against challenger: the split, the training, the scores and the rule.

    | challenger trains | challenger stops early and calibrates | both are scored |
                  champion's rows end no later than here -------^

The test is the *latest* stretch of the rows that the champion never saw, not all of them. The earlier ones go to the
challenger, which could otherwise never learn anything that the champion had not.

`run_contest` touches neither the feed's files nor MLflow, so it can run on any worker.
"""

import threading
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ssol.backtesting.origins import first_unseen, possible_origins
from ssol.backtesting.schedule import Schedule
from ssol.errors import DataError, SettingError
from ssol.inference.cases import rolling_forecasts
from ssol.inference.timing import Timing
from ssol.inference.trained import comes_after
from ssol.messages import log
from ssol.methods.choice import method_of
from ssol.model.fitting import fit
from ssol.model.model import Model, load
from ssol.ops.retraining.feeds import Feed, Snapshot, digest
from ssol.ops.tracking import read_files
from ssol.panel.grid import from_instants
from ssol.panel.items import Panel
from ssol.prepare.planning import steps_of
from ssol.prepare.scaling import Scaling
from ssol.prepare.schema import item_rows
from ssol.results.item_paths import ticks
from ssol.scoring import Scorer

NOMINAL, TOLERANCE = 0.9, 0.1
ABSURD_CRPS = 2.0
"""Twice a channel's deviation. Errors like that come from bad rows, and the lower of two such scores is chance."""
UNSEEN_HORIZONS = 10
OUTGROWN = 4
"""A warm start keeps the lookback, cycles, scaling and size that suited the table once; this much growth ends that."""
_VALIDATION_HORIZONS, _VALIDATION_ROWS = 20, 500
_WINDOWS, _ITEM_WINDOWS = 512, (4, 64)
_SAMPLES = 100
_ONE_AT_A_TIME = threading.Lock()  # two fits in one process would share torch's random state

ModelFiles = dict[str, bytes]


@dataclass(frozen=True)
class Lineage:
    """What a version remembers of its making."""

    design: str = ""
    """A digest of the settings that a warm start cannot change."""
    cold_rows: int = 0
    """The table's rows at the last cold start."""
    judged_until: int | None = None
    """The last time, in ticks, of the rows that this version was chosen on. They are no fair test of it again."""


@dataclass(frozen=True, eq=False)
class Champion:
    files: ModelFiles
    model: Model
    lineage: Lineage


@dataclass(frozen=True, eq=False, repr=False)
class Contest:
    """Rows from the tick `test_from` on are the test. With no champion there is none."""

    panel: Panel
    keywords: dict[str, Any]
    lineage: Lineage
    why_cold: str | None
    champion: ModelFiles | None = None
    test_from: int | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    challenger: ModelFiles
    scores: dict[str, dict[str, float]]
    """By "champion" and "challenger"; empty if there was nothing to score."""


def pack(model: Model) -> ModelFiles:
    with TemporaryDirectory(prefix="ssol-") as folder:
        model.save(Path(folder) / "model")
        return read_files(Path(folder) / "model")


def unpack(files: ModelFiles, device: str = "cpu") -> Model:
    with TemporaryDirectory(prefix="ssol-") as folder:
        for name, content in files.items():
            (Path(folder) / name).write_bytes(content)
        return load(folder, device)


def unseen_ticks(panel: Panel, champion: Champion) -> np.ndarray:
    """The times, ascending, that have a value to score and played no part in making or choosing the champion."""
    model, judged, found = champion.model, champion.lineage.judged_until, []
    if judged is not None and panel.grid.freq:
        judged = from_instants(np.array([judged]), panel.grid.timezone)[0]
    for item in panel.items:
        unseen = ~np.isnan(item.values[:, model.schema.chosen]).all(1)
        unseen[: first_unseen(item, panel.grid, [model])] = False
        if judged is not None:
            unseen &= comes_after(item.timestamps, panel.grid, judged, model.schema.grid)
        found.append(ticks(item.timestamps)[unseen])
    return np.unique(np.concatenate(found))


def rows_before(panel: Panel, tick: int | None) -> Panel:
    if tick is None:
        return panel
    items = (item_rows(item, slice(int(np.searchsorted(ticks(item.timestamps), tick)))) for item in panel.items)
    return replace(panel, items=tuple(item for item in items if not np.isnan(item.values).all()))


def plan_contest(feed: Feed, snapshot: Snapshot, champion: Champion | None) -> Contest | str:
    """The contest to run, or the reason why there is none."""
    panel, rows = replace(snapshot.panel, _origin=None), snapshot.extent.rows
    horizon = feed.timing.reach(panel)
    needed = UNSEEN_HORIZONS * horizon if feed.min_unseen is None else panel.grid.steps(feed.min_unseen, "min_unseen")
    if needed < horizon:
        raise SettingError(f"min_unseen is {needed} rows; give at least the horizon, {horizon}.")
    # A model forgets how its file was laid out, so that is no part of its design.
    reading = replace(snapshot.reading, header=None, sheet=None, separator=None, encoding=None).to_json()
    design = digest([{key: str(value) for key, value in feed.fitting.items() if key != "validation"}, reading])
    running = {"seed": feed.seed, "device": feed.device, "quiet": True}
    cold = running | feed.fitting | reading | {"horizon": feed.horizon}
    if champion is None:
        validation = _validation(panel, feed, feed.fitting.get("lookback"))
        return Contest(panel, cold | validation, Lineage(design, rows), "there is no champion to start from")

    unseen = unseen_ticks(panel, champion)
    if len(unseen) < needed:
        return f"Only {len(unseen):,} rows are new to the champion, and a fair contest needs {needed:,}."
    test_from, end = int(unseen[-needed]), snapshot.extent.end
    learnable, why_cold = rows_before(panel, test_from), None
    if design != champion.lineage.design:
        why_cold = "the settings differ from the champion's"
    elif method_of(champion.model.network.parts) is not feed.method:
        why_cold = "the champion is of an earlier release's design"
    elif rows >= OUTGROWN * champion.lineage.cold_rows:
        why_cold = f"the table has grown from {champion.lineage.cold_rows:,} to {rows:,} rows since the last one"
    try:
        if not learnable.items:
            raise DataError("No row is left.")
        validation = _validation(learnable, feed, feed.fitting.get("lookback") if why_cold else champion.model.lookback)
    except DataError:
        return f"Without its last {needed:,} rows, which are the test, the table is too short to train a challenger on."
    lineage = Lineage(design, rows if why_cold else champion.lineage.cold_rows, end)
    # A champion's settings carry its effort, unless that was 0.
    warm = running | ({"effort": 0} if feed.fitting.get("effort") == 0 else {})
    return Contest(panel, (cold if why_cold else warm) | validation, lineage, why_cold, champion.files, test_from)


def _validation(panel: Panel, feed: Feed, lookback: Any) -> dict[str, int]:
    """Raises if the table is too short. The usual share of a long one is months of rows, so it is capped."""
    horizon, given = feed.timing.reach(panel), steps_of(panel, feed.fitting.get("validation"), "validation")
    rows = feed.method.held_out_rows(panel, horizon, steps_of(panel, lookback, "lookback"), given)
    rows = given or min(rows, max(_VALIDATION_HORIZONS * horizon, _VALIDATION_ROWS))
    return {"validation": rows} if rows >= max(horizon, 2) else {}  # `fit` takes fewer only by its own choice


def run_contest(contest: Contest) -> Outcome:
    with _ONE_AT_A_TIME:
        champion = contest.champion and unpack(contest.champion, contest.keywords["device"])
        start = {} if contest.why_cold else {"start_from": champion}
        log.info("Training a challenger from a %s start.", "warm" if start else "cold")
        challenger = fit(rows_before(contest.panel, contest.test_from), **contest.keywords, **start)
        scores = {}
        if champion and contest.test_from is not None:
            models = {"champion": champion, "challenger": challenger}
            scores = score_together(models, contest.panel, contest.test_from, contest.keywords["seed"])
        return Outcome(pack(challenger), scores)


def score_together(models: dict[str, Model], panel: Panel, test_from: int, seed: int) -> dict[str, dict[str, float]]:
    """Every model on the same windows and noise, in standard deviations of each channel before the test."""
    scorers, count = {name: Scorer() for name in models}, int(np.clip(_WINDOWS // len(panel.items), *_ITEM_WINDOWS))
    everyone = list(models.values())
    schedule = Schedule(everyone[0].schema, panel.grid, Timing(everyone[0].horizon, 0), None)
    for item in panel.items:
        first = max(int(ticks(item.timestamps).searchsorted(test_from)), first_unseen(item, panel.grid, everyone))
        if not len(rows := possible_origins(item, first, everyone, schedule)):
            continue
        origins = rows[np.unique(np.linspace(0, len(rows) - 1, min(count, len(rows))).round().astype(int))]
        for name, model in models.items():
            units = Scaling.fit(item.values[: origins[0], model.schema.chosen])
            for batch in rolling_forecasts(model.schema, model.network, item, origins, _SAMPLES, seed):
                scorers[name].update(*((cells - units.centre) / units.scale for cells in (batch.paths, batch.truth)))
    scores = {name: scorer.scores() | {"windows": scorer.windows} for name, scorer in scorers.items()}
    return scores if all("crps" in found for found in scores.values()) else {}


def judge(champion: dict[str, float], challenger: dict[str, float]) -> tuple[bool, list[str]]:
    """Whether the challenger is promoted, and why."""
    if challenger["crps"] > ABSURD_CRPS:
        return False, [
            f"The challenger's CRPS, {challenger['crps']:.4f}, is absurd beside the usual 1 or less (the champion's is "
            f"{champion['crps']:.4f}), so the contest says nothing; look for bad values in the latest rows."
        ]
    better = challenger["crps"] < champion["crps"]
    ours, theirs = (round(abs(scores["coverage"] - NOMINAL), 9) for scores in (challenger, champion))
    if ours <= TOLERANCE:
        standing = f"within {TOLERANCE} of nominal"
    else:
        nearer = "but nearer than" if ours < theirs else "and no nearer than"
        standing = f"more than {TOLERANCE} from nominal, {nearer} the champion's {champion['coverage']:.1%}"
    return better and (ours <= TOLERANCE or ours < theirs), [
        f"The challenger's CRPS, {challenger['crps']:.4f}, is {'better' if better else 'no better'} than the "
        f"champion's {champion['crps']:.4f}.",
        f"Its {NOMINAL:.0%} band covers {challenger['coverage']:.1%}, {standing}.",
    ]
