"""Whether one forecaster beats another by more than chance, and how to say so."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ssol.messages import listed

NAIVE_BASELINES = ("naive", "seasonal_naive")
_OUTCOMES = ("worse", "too_few", "level", "better")
ZERO, RIVAL = "zero", "rival"
LEAST_ORIGINS, LEAST_ITEMS = 20, 8
LEAST_PERIODS, MOST_PERIODS = 4, 20
# Forecasts that overlap share their errors. Periods this many horizons long are close to independent.
PERIOD_HORIZONS = 2
# A baseline's bands come from a limited record, which alone costs it a percent or two of CRPS.
LEAST_SKILL = 0.03
_SOUND_COVERAGE, _SOUND_FOR_TOTALS = (0.83, 0.97), 0.78


@dataclass(frozen=True)
class Comparison:
    """`skill` is the share by which ssol's error is lower than another's. `low` to `high` is its 95% interval.

    The error is scaled CRPS, or MASE against forecasts that are single figures.
    """

    outcome: str
    """`better`, `worse`, `level` or `too_few`."""
    skill: float | None = None
    low: float | None = None
    high: float | None = None

    def difference(self, rival: str) -> str:
        """'12% lower than naive's (95% interval: 8% to 16% lower)'."""

        def share(skill: float) -> str:
            return f"{abs(skill):.{0 if abs(skill) >= 0.0995 else 1}%} {'lower' if skill >= 0 else 'higher'}"

        if self.skill is None:
            return f"not comparable with {title_of(rival)}'s, which is zero"
        text = f"{share(self.skill)} than {title_of(rival)}'s"
        if self.low is None or self.high is None:
            return text
        near, far = sorted((self.low, self.high), key=abs)
        start = share(near).split()[0] if near * far > 0 else share(near)
        return f"{text} (95% interval: {start} to {share(far)})"


@dataclass(frozen=True)
class Verdict:
    outcome: str
    """`better` than every baseline, `worse` than one, `level` with the best one, or `too_few` origins to tell."""
    headline: str
    details: list[str]

    def __str__(self) -> str:
        return " ".join([self.headline, *self.details])


def title_of(model: str) -> str:
    return model.replace("_", " ") if model in NAIVE_BASELINES else model


def assign_periods(times: np.ndarray, horizon: int) -> np.ndarray:
    """The period of each origin, from its time in steps. All items share the periods, as they share their shocks."""
    distinct = np.unique(times)
    # A stretch without origins separates forecasts no better for being longer than they are.
    elapsed = np.concatenate(([0], np.minimum(np.diff(distinct), PERIOD_HORIZONS * horizon).cumsum()))
    periods = int(np.clip((elapsed[-1] + horizon) // (PERIOD_HORIZONS * horizon), 1, MOST_PERIODS))
    if len(distinct) < LEAST_ORIGINS:
        periods = 1
    return (elapsed * periods // (elapsed[-1] + 1))[np.searchsorted(distinct, times)]


class Blocks:
    """The groups of cells whose errors are taken as independent, cut in one or in two ways.

    They are periods of origins where there are enough. Failing that, many items are `pooled`: they are cut into groups
    of neighbours, and their cells once more by the time forecast, since items share their shocks.
    """

    def __init__(self, times: np.ndarray, items: np.ndarray, horizon: int, gap: int = 0) -> None:
        """`times` has each forecast's origin in steps, and `items` its item, numbered from 0."""
        self._times, self._leads, periods = times, np.arange(horizon), assign_periods(times, gap + horizon)
        self.pooled = bool(len(np.unique(periods)) < LEAST_PERIODS and items[-1] + 1 >= LEAST_ITEMS)
        self._targets = np.unique(np.unique(times)[:, None] + self._leads) if self.pooled else times[:0]
        self.pooled &= len(self._targets) >= LEAST_PERIODS
        self._first = items * MOST_PERIODS // (items[-1] + 1) if self.pooled else periods
        self.ways = 1 + self.pooled

    def of(self, windows: slice) -> np.ndarray:
        """[way, window, time]"""
        first = self._first[windows, None].repeat(len(self._leads), 1)
        if not self.pooled:
            return first[None]
        places = self._targets.searchsorted(self._times[windows, None] + self._leads)
        return np.stack((first, places * MOST_PERIODS // len(self._targets)))


def compare(ours: np.ndarray, theirs: np.ndarray, cells: np.ndarray) -> Comparison:
    """A paired t-test on two forecasters' total losses in each block, [way, block]. The ways' variances add up."""
    from scipy.special import stdtrit

    ours, theirs, counts = np.atleast_2d(ours), np.atleast_2d(theirs), np.count_nonzero(np.atleast_2d(cells), axis=1)
    own, total = ours[0].sum(), theirs[0].sum()
    if counts.min() < LEAST_PERIODS:
        return Comparison("too_few", float(1 - own / total) if total else None)
    if not total:
        return Comparison("worse" if own else "level")
    skill = float(1 - own / total)
    # The standard error of a ratio of sums, which is right too where some blocks are harder than others.
    errors = np.sqrt(counts / (counts - 1) * np.square(ours - (1 - skill) * theirs).sum(1)) / total
    margin = float(np.linalg.norm(stdtrit(counts - 1, 0.975) * errors))
    clear = abs(skill) > max(margin, LEAST_SKILL)
    return Comparison(("better" if skill > 0 else "worse") if clear else "level", skill, skill - margin, skill + margin)


def hardest(comparisons: Mapping[str, Comparison]) -> str:
    def hardest_first(name: str) -> tuple[int, float]:
        found = comparisons[name]
        return _OUTCOMES.index(found.outcome), -np.inf if found.skill is None else found.skill

    return min(comparisons, key=hardest_first)


def judge(
    comparisons: Mapping[str, Comparison],
    models: Mapping[str, Mapping[str, Any]],
    origins: int,
    horizon: int,
    weak_channels: Sequence[str],
    pooled_items: int = 0,
) -> Verdict:
    """`comparisons` are with the baselines, and `origins` counts distinct times.

    `weak_channels` are those, among several, where a baseline is clearly ahead.
    """
    rival, scores = hardest(comparisons), models["ssol"]
    found, name = comparisons[rival], title_of(rival)
    headline = {
        "better": f"ssol beats {'all three' if ZERO in comparisons else 'both'} baselines.",
        "worse": f"The {name} baseline wins: prefer it to ssol on this data.",
        "level": f"No skill shown: ssol is no better than the {name} baseline.",
        "too_few": "Too few origins to tell whether ssol beats the baselines.",
    }[found.outcome]
    details = [f"Its error (scaled CRPS) is {found.difference(rival)}."]
    if scores["scaled_crps"] is None:
        return Verdict("level", "No skill shown: no value ever changes, so there is nothing to forecast.", [])
    if found.outcome == "too_few":
        details.append(f"That may be chance: {_shortfall(origins, horizon)}, or else {LEAST_ITEMS} items to pool.")
    elif pooled_items:
        details.append(f"The test is short, so this pools {pooled_items:,} items; it may not hold at other times.")
    if found.outcome == "better" and weak_channels:
        details.append(f"A baseline did better on {listed(weak_channels, 5)}.")
    if ZERO in comparisons and scores["mase"] > (1 - LEAST_SKILL) * models[ZERO]["mase"]:
        details.append("Its median is no closer than a forecast of zero: plan from the mean, a quantile or a total.")
    return Verdict(found.outcome, headline, [*details, *_on_bands(scores, found.outcome != "too_few")])


def judge_rival(found: Comparison) -> Verdict:
    """Against the user's own forecasts."""
    headline = {
        "better": "ssol beats the rival.",
        "worse": "The rival wins: prefer it to ssol on this data.",
        "level": "ssol and the rival are level.",
        "too_few": "Too few origins to tell ssol and the rival apart.",
    }[found.outcome]
    return Verdict(found.outcome, headline, [f"Its median's error (MASE) is {found.difference('the rival')}."])


def _shortfall(origins: int, horizon: int) -> str:
    needed = max(LEAST_PERIODS * PERIOD_HORIZONS * horizon, LEAST_ORIGINS + horizon - 1)
    if origins < LEAST_ORIGINS:
        return f"a verdict needs {LEAST_ORIGINS} origins, not {origins}, spread over at least {needed:,} unseen rows"
    return f"forecasts that overlap share their errors, and a verdict needs at least {needed:,} unseen rows"


def _on_bands(scores: Mapping[str, Any], enough_origins: bool) -> Iterator[str]:
    covered, totals = f"Its 90% bands covered {scores['coverage']:.0%} of the values", scores["coverage_time_sum"]
    if not enough_origins:
        yield f"{covered}."
    elif scores["coverage"] < _SOUND_COVERAGE[0]:
        yield f"{covered}: they are too narrow, so allow for more than they show."
    else:
        is_wide = scores["coverage"] > _SOUND_COVERAGE[1]
        yield covered + (": they err on the safe side." if is_wide else ", about right.")
        if totals < _SOUND_FOR_TOTALS:
            yield f"Those for totals over the horizon covered only {totals:.0%}, so allow for more than they show."
