"""Which terms are worth trying, each with the bar that its evidence must pass. A larger family has a higher bar."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ssol.prepare.structure.days import Calendar, occurrences, years_of
from ssol.prepare.structure.regression import CYCLES_AROUND
from ssol.prepare.structure.terms import COLUMN, PEAK, TREND, WAVES, Term, column_values, gradients

Bars = dict[Term, float]
_NAMED_BAR, _COLUMN_BAR, _FORM_BAR, _RELATIVE_BAR = 8.0, 12.0, 18.0, 10.0
_LAGS, _FADES = 7, (0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97)
_LOG_OFFSET = 0.05
_BENDS = (0.1, 0.3, 0.7, 0.9)
_OFFSETS = {"named holiday": range(-14, 8), "Easter": range(-52, 65)}
_MOST_DAYS, _DAYS_ROUND = 32, 2
PLAIN_BAR = 10.0
_GREAT_PEAK, _TREND_STRETCHES = 5.0, 10
_RECENT_WEEKS, _CHANGE_BAR = 30, 60.0


def _at_rest(term: Term, column: np.ndarray) -> Term:
    """A column that is often at its least, as a flag or the sun is, rests there; another at its mean."""
    least = column.min()
    rest = np.full(1, least) if (column == least).mean() > 0.2 else column.reshape(-1)[:: column.size // 2000 + 1]
    plain = term if term.form == "above" else replace(term, form="")
    return replace(term, rest=float(column_values(plain, rest).mean()))


def _is_graded(column: np.ndarray) -> bool:
    return bool(((column > column.min()) & (column < column.max())).any())


def column_terms(known: np.ndarray, zeros: np.ndarray) -> Bars:
    """The first to try of each of the `known` features [feature, cell], whose own zeros lie at `zeros`."""
    bars = {}
    for code, column in enumerate(known):
        if np.ptp(column):
            forms = [*(("later", lag) for lag in range(1, _LAGS + 1)), ("fading", 0.8)]
            if _is_graded(column):
                origin = zeros[code] - _LOG_OFFSET * (column.mean() - zeros[code]) * (column.min() < zeros[code] + 1e-5)
                forms.append(("above", float(np.median(column))))
                if column.min() > origin != 0:
                    bars[_at_rest(Term(COLUMN, code, origin=float(origin)), column)] = _FORM_BAR
            bars[_at_rest(Term(COLUMN, code), column)] = _COLUMN_BAR
            bars |= {_at_rest(Term(COLUMN, code, *form), column): _FORM_BAR for form in forms}
    return bars


def relatives(chosen: Iterable[Term], known: np.ndarray, has_hours: bool, days: int) -> Bars:
    """Other forms of the columns that act, and the days round those that are special. A row covers `days`."""
    found: list[Term] = []
    for term in chosen:
        if term.source == COLUMN:
            column, forms = known[term.code], [("", 0.0), *(("fading", fade) for fade in _FADES)]
            if _is_graded(column):
                forms += [("above", float(bend)) for bend in np.unique(np.quantile(column, _BENDS))]
            found += [_at_rest(Term(COLUMN, term.code, *form), column) for form in forms]
        elif term.source not in ("count", "holiday", "weekday") and days == 1:
            found += [_moved(term, int(term.number) + apart) for apart in range(-_DAYS_ROUND, _DAYS_ROUND + 1)]
        if has_hours and term.form in ("", "above") and not term.wave:
            found += [replace(term, wave=wave) for wave in range(1, WAVES + 1)]
    return dict.fromkeys(found, _RELATIVE_BAR)


def turning(chosen: Sequence[Term], sizes: np.ndarray, known: np.ndarray) -> dict[int, float]:
    """The columns whose effect turns round beyond the bulk of their values, as a line outgrows a logarithm.

    With each comes the origin of its leading term.
    """
    origins: dict[int, list[float]] = {}
    for term in sorted((term for term in chosen if term.source == COLUMN), key=lambda term: bool(term.form)):
        origins.setdefault(term.code, []).append(term.origin)
    found: dict[int, float] = {}
    for code, its in origins.items():
        if len({*its}) > 1:
            values = np.r_[max(its, key=abs) + 1e-6, np.quantile(known[code], (0.1, 0.9)), 1e6]
            rises = gradients(chosen, code, values) @ sizes > 0
            found |= {code: its[0]} if (rises[::2] != rises[1::2]).any() else {}
    return found


def on_one_scale(bars: Bars, origins: dict[int, float], known: np.ndarray) -> Bars:
    found: Bars = {}
    for term, bar in bars.items():
        if term.source == COLUMN and (origin := origins.get(term.code, term.origin)) != term.origin:
            term = _at_rest(replace(term, origin=origin), known[term.code])
        found[term] = min(bar, found.get(term, bar))
    return found


def _moved(term: Term, days: int) -> Term:
    return Term(term.source, term.code, "later" if days else "", days)


def day_terms(
    families: Iterable[str],
    days: np.ndarray,
    errors: np.ndarray,
    weights: np.ndarray,
    calendar: Calendar,
    is_weekly: bool,
) -> Bars:
    """The most promising kinds of day, by the `errors` of the cells that cover these `days` [2, cell]."""
    first, span = int(days.min()), int(days.max() - days.min())
    score, size = (
        (np.bincount(days[0] - first, part, span + 1) - np.bincount(days[1] - first, part, span + 1)).cumsum()
        for part in (errors * weights, weights)
    )
    size, ranked = np.maximum(size, 0), []
    noise = np.minimum(score**2, 30 * np.mean(score**2)).sum() / (size.sum() + 1e-12)
    for term, bar, evidence in _evidence(families, score, size, noise, days, calendar):
        ranked.append((evidence - bar, term, bar))
    changes = _changed_weekdays(score, size, noise, first) if is_weekly else {}
    return {term: bar for _, term, bar in sorted(ranked, key=lambda one: -one[0])[:_MOST_DAYS]} | changes


def _changed_weekdays(score: np.ndarray, size: np.ndarray, noise: float, first: int) -> Bars:
    """For each weekday, the recent week in which it most looks to have moved. The filter makes a ramp of a step."""
    ramp = np.r_[np.arange(1, CYCLES_AROUND + 1), np.arange(-CYCLES_AROUND, 0)]
    bars = {}
    for start in range(max(0, len(score) - 7 * _RECENT_WEEKS), len(score) - 7 * len(ramp))[:7]:
        sums, sizes = np.correlate(score[start::7], ramp), np.correlate(size[start::7], ramp**2)
        week = int(np.argmax(evidence := sums**2 / (noise * sizes + 1e-12)))
        if evidence[week] > _CHANGE_BAR / 4:
            day = first + start + 7 * (week + CYCLES_AROUND)
            bars[Term("weekday", (day + 3) % 7, "until", day)] = _CHANGE_BAR
    return bars


def _evidence(
    families: Iterable[str], score: np.ndarray, size: np.ndarray, noise: float, days: np.ndarray, calendar: Calendar
) -> Iterator[tuple[Term, float, float]]:
    """Of each kind that comes near its bar. It is the gain in fit, if the kind's occurrences agree."""
    for family in families:
        found = occurrences(family, years_of(days), calendar)
        if not len(found.days):
            continue
        # A week may be stamped by its first day and not its last.
        offsets = np.array(_OFFSETS.get(family, [0, -6] if (days[1] - days[0]).max() == 7 else [0]))
        kinds, places = found.codes.max() + 1, found.days + offsets[:, None] - days.min()
        inside = (places >= 0) & (places < len(score))
        codes, places = (found.codes + kinds * np.arange(len(offsets))[:, None])[inside], places[inside]
        a, d = score[places], size[places]
        sums = (np.bincount(codes, part, kinds * len(offsets)) for part in (a, d, a * a, a * d, d * d))
        total, weight, aa, ad, dd = sums
        slope = total / (weight + 1e-9)
        scatter = (aa - 2 * slope * ad + slope**2 * dd) / (1 - dd / (weight**2 + 1e-18)).clip(1e-3) ** 2
        statistics = total**2 / np.maximum(scatter, noise * weight + 1e-12) * (dd < 0.8 * weight**2)
        for code in np.flatnonzero(statistics > _NAMED_BAR / 2).tolist():
            term = _moved(Term(family, int(code % kinds)), int(offsets[code // kinds]))
            is_named = family in ("holiday", "named holiday", "Easter") and not term.number
            bar = _NAMED_BAR if is_named else _RELATIVE_BAR + 2 * np.log(len(total))
            if statistics[code] > bar / 2:
                yield term, float(bar), total[code] * slope[code] / (noise + 1e-12)


def peak_terms(values: np.ndarray, seen: np.ndarray, clock: np.ndarray, periods: Iterable[float]) -> Bars:
    """The places in a cycle at which some series [series, row] mostly lies far outside its range."""
    ordered = np.sort(np.where(seen, values, np.inf))
    low, high = np.take_along_axis(ordered, (seen.sum(1)[:, None] * [0.05, 0.95]).astype(int), 1).T[..., None]
    with np.errstate(invalid="ignore"):
        far = seen & (np.abs(values - (low + high) / 2) > _GREAT_PEAK * (high - low))
    bars: Bars = {}
    for period in (int(one) for one in periods if one == int(one) and far.any()):
        places = clock % period + period * np.arange(len(values))[:, None]
        hits, times = (np.bincount(places[part], minlength=period * len(values)) for part in (far, seen))
        recurring = np.unique(np.flatnonzero((hits >= 3) & (2 * hits > times)) % period).tolist()
        bars |= {Term(PEAK, place, number=period): PLAIN_BAR for place in recurring[:_MOST_DAYS]}
    return bars


def trend_terms(values: np.ndarray, seen: np.ndarray, clock: np.ndarray, period: int) -> Bars:
    """A line, if most series rise or fall steadily from one stretch of whole cycles to the next, as no walk does."""
    width = max(1, values.shape[1] // _TREND_STRETCHES // period) * period
    sums, counts = (
        part[:, part.shape[1] % width :].reshape(len(part), -1, width).sum(2) for part in (values * seen, seen)
    )
    steps = pd.DataFrame(np.where(2 * counts > width, sums / counts.clip(1), np.nan).T).diff()
    is_steady = (steps.mean() ** 2 > 2 * PLAIN_BAR * steps.sem() ** 2) & (steps.count() >= 4)
    return {Term(TREND, 0, number=float(clock[seen].mean())): PLAIN_BAR} if is_steady.mean() >= 0.5 else {}
