"""Items with too few sales to go on. Each path is a like item's, moved to a level that the attributes make likely."""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.inference.likeness import Levels, Likeness
from ssol.inference.timing import Ahead
from ssol.messages import listed, log
from ssol.panel.items import Item, Panel
from ssol.prepare.column_bounds import column_limits, narrowed
from ssol.prepare.schema import Schema
from ssol.results.item_paths import HeldPaths, ItemPaths
from ssol.training.loop import derive_seed

MAX_NEW_ITEMS = 2000
_LENDERS, _CLOSENESS = 12, 4.0
_LEAST_KNOWN, _MOST_KNOWN = 200, 600
_RECENT_ROWS, _RECENT_HORIZONS = 26, 2
_FLOP, _MOST_GROWTH = 0.02, 5.0
"""As a share of the mean level: what is added before the logarithm. And how far a level may pass the highest."""


def new_items(schema: Schema, panel: Panel, old: Sequence[Item], young: list[Item], future: Panel | None) -> list[Item]:
    """With attributes: the `young`, and those that only the future has, which get one row in which nothing sold."""
    seen = {None, *schema.items, *(item.id for item in panel.items)}
    given = [one for one in (future.items if future and panel.has_ids and old else ()) if one.id not in seen]
    new = [one for one in given if schema.attributes.of(one.id, one.static)]
    if len(new) > MAX_NEW_ITEMS:
        raise DataError(f"The future has {len(new):,} new items, above the limit of {MAX_NEW_ITEMS:,}; give fewer.")
    nothing = np.zeros((1, len(panel.channels)))
    young = [one for one in young if old and schema.attributes.of(one.id, one.static)][: MAX_NEW_ITEMS - len(new)]
    return young + [Item(one.id, old[0].timestamps[-1:], nothing, keys=one.keys, static=one.static) for one in new]


def in_one_order(futures: Mapping[str, Panel | None]) -> dict[str, Panel | None]:
    """A new item's noise goes by its place. So that scenarios share it, the items that most of them have come first."""
    counts = Counter(item.id for future in futures.values() if future for item in future.items)
    places = {one: place for place, (one, _) in enumerate(counts.most_common())}
    return {
        name: future and replace(future, items=tuple(sorted(future.items, key=lambda item: places[item.id])))
        for name, future in futures.items()
    }


def _priced(planned: pd.DataFrame, pasts: Sequence[pd.DataFrame], weights: np.ndarray) -> list[pd.DataFrame]:
    """The future for each lender. A positive column, such as a price, counts by its ratio to what is usual for an item.

    The new one's usual value lies between the lenders' and its own plan, nearer the plan the more the lenders differ.
    """
    futures = [planned.copy() for _ in pasts]
    for name in planned.select_dtypes("number"):
        columns = [frame[name].dropna() for frame in (planned, *pasts)]
        if all(column.dtype.kind == "f" and column.min() > 0 for column in columns):
            own, *logs = map(np.log, columns)
            usual, within = np.array([one.mean() for one in logs]), weights @ [one.var(ddof=0) for one in logs]
            between = weights @ (usual - (centre := weights @ usual)) ** 2
            expected = centre + (own.mean() - centre) * between / (between + within + 1e-12)
            for future, its in zip(futures, usual, strict=True):
                future[name] *= np.exp(its - expected) if between > 1e-12 else 1
    return futures


@dataclass(frozen=True, eq=False)
class _Scale:
    """On which attributes add, for one channel: the logarithm, unless some item has been negative."""

    unit: float
    logs: bool
    known: np.ndarray
    """The level of each item with a history."""

    @classmethod
    def of(cls, recent: Sequence[np.ndarray]) -> "_Scale":
        means = pd.DataFrame([*map(pd.Series, recent)]).mean(axis=1)
        means, logs = means.fillna(means.median()).fillna(0).to_numpy(), not any((one < 0).any() for one in recent)
        unit = float(means.mean() if logs else np.nanstd(np.concatenate(recent))) or 1.0
        return cls(unit, logs, np.log(means / unit + _FLOP) if logs else means / unit)

    def sighted(self, own: np.ndarray, lent: Sequence[np.ndarray], places: np.ndarray) -> tuple[float, float]:
        """The level that an item's few `own` rows show, beside its lenders at those times, and its variance."""
        rows = pd.DataFrame([pd.Series(its[::-1]) for its in (own, *lent)]) / self.unit
        rows = np.log(rows.clip(0) + _FLOP) if self.logs else rows
        drift = rows[1:].sub(self.known[places], axis=0)
        shown = (rows.iloc[0] - drift.mean()).dropna()
        return shown.mean(), drift.var(axis=1).mean() / max(1, len(shown))

    def moved(self, paths: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """[sample, time], from and to a level for each sample."""
        if not self.logs:
            return paths + self.unit * (new - old)[:, None]
        old, new = np.exp(old) - _FLOP, np.exp(new.clip(max=self.known.max() + np.log(_MOST_GROWTH))) - _FLOP
        return paths * (new.clip(0) / old.clip(_FLOP))[:, None]


class _Launch(NamedTuple):
    number: int
    lent: list[tuple[Item, pd.DataFrame | None]]
    places: np.ndarray
    """Those of its lenders among the old items."""
    weights: np.ndarray
    limits: np.ndarray
    sighted: list[tuple[float, float]]
    """By channel, if it has rows of its own."""


class Launching:
    """`old` are the items that may lend their paths, which `draw` gives for some of them and their futures."""

    def __init__(
        self, schema: Schema, old: Sequence[Item], ahead: Ahead, bounds: Any, draw: Callable[..., Any], seed: int
    ) -> None:
        self.schema, self.old, self.ahead, self.bounds, self.draw, self.seed = schema, old, ahead, bounds, draw, seed
        self.recent = slice(-max(_RECENT_ROWS, _RECENT_HORIZONS * schema.layout.horizon), None)
        values = [item.completed()[self.recent] for item in old]
        self.scales = [_Scale.of([its[:, channel] for its in values]) for channel in schema.chosen]
        self.levels: list[Levels] = []

    def paths(
        self,
        new: Sequence[Item],
        young: Container[str | None],
        futures: Mapping[str | None, pd.DataFrame],
        future: Panel | None,
        samples: int,
    ) -> Iterator[tuple[str | None, ItemPaths]]:
        message = "With little or no history, these are forecast from the items like them, with wide bands: %s."
        log.warning(message, listed(item.id for item in new))
        dated = future.items if future and future.grid.freq else ()
        count, starts = len(self.old), {one.id: one.timestamps[0] for one in dated if one.id not in young}
        likeness = Likeness([self.schema.attributes.of(one.id, one.static) for one in (*self.old, *new)], count)
        mixed, later = np.random.default_rng(0).permutation(count), count + np.arange(len(new))
        ranked = np.array([mixed[np.argsort(-likeness.to(at, mixed), kind="stable")[:_MOST_KNOWN]] for at in later])
        known = pd.unique(ranked.T.ravel())[: min(_MOST_KNOWN, _LEAST_KNOWN + 2 * len(new))]
        self.levels = [Levels.of(likeness, known, scale.known[known], later) for scale in self.scales]
        for number, (item, nearest) in enumerate(zip(new, ranked, strict=True)):
            alike = likeness.to(later[number], nearest)
            apart = self._apart(nearest, [law.means[:, number] for law in self.levels]).mean(0)
            best = np.lexsort((apart, -alike))[:_LENDERS]
            weights = np.exp(_CLOSENESS * alike[best])
            lenders = [self.old[at] for at in nearest[best]]
            planned = futures.get(item.id, pd.DataFrame(index=self.ahead.asked))
            pasts = [one.known.iloc[self.recent] for one in lenders if one.known is not None]
            lent = [*zip_longest(lenders, _priced(planned, pasts, weights / weights.sum()))]
            limits = self._limits(item, lenders, planned, starts.get(item.id))
            sighted = [
                scale.sighted(item.completed()[:, at], [one.values[self.recent, at] for one in lenders], nearest[best])
                for at, scale in zip(self.schema.chosen, self.scales, strict=True)
                if item.id in young
            ]
            launch = _Launch(number, lent, nearest[best], weights, limits, sighted)
            held = HeldPaths(
                self.ahead.asked, self._drawn(launch, samples), (item.timestamps, item.values[:, self.schema.chosen])
            )
            held.limits, held.again, held.source = limits, partial(self._drawn, launch), "items like it"
            yield item.id, held

    def _apart(self, places: np.ndarray, levels: Sequence[np.ndarray]) -> np.ndarray:
        """[sample, place]: the square distance of these old items from some levels of each channel."""
        return np.mean(
            [(its[:, None] - one.known[places]) ** 2 for its, one in zip(levels, self.scales, strict=True)], 0
        )

    def _limits(self, item: Item, lenders: Sequence[Item], planned: pd.DataFrame, start: Any) -> np.ndarray:
        """[2, time, target]: the widest of the lenders' within those of its own columns, and 0 before its `start`."""
        schema, asked = self.schema, self.ahead.asked
        low, high = np.stack([schema.units(one.values, self.bounds).limits[:, schema.chosen] for one in lenders], 1)
        own = column_limits(schema, item, planned.loc[asked], len(asked), self.bounds)
        is_on_sale = np.ones(len(asked), bool) if start is None else asked >= start
        return np.where(is_on_sale[:, None], narrowed(np.array([low.min(0), high.max(0)]), own), 0)

    def _drawn(self, launch: _Launch, samples: int, turn: int | None = None) -> np.ndarray:
        seed = self.seed if turn is None else derive_seed(self.seed, "turn", turn)
        rng = np.random.default_rng(derive_seed(seed, "launch", launch.number))
        levels = [
            law.draw(launch.number, samples, derive_seed(seed, "level", at)) for at, law in enumerate(self.levels)
        ]
        for law, level, (seen, noise) in zip(self.levels, levels, launch.sighted, strict=False):
            if np.isfinite(seen + noise):  # Kalman's update of each draw, by a sighting with noise of its own.
                prior = law.variance(launch.number)
                level += (rng.normal(seen, np.sqrt(noise), samples) - level) * prior / (prior + noise)
        # A lender near a path's level also has about its noise, which matters for counts.
        odds = np.log(launch.weights) - self._apart(launch.places, levels) / 2
        chosen = (odds + rng.gumbel(size=odds.shape)).argmax(1)
        paths = np.empty((samples, len(self.ahead.asked), len(levels)))
        for place, lent in enumerate(self.draw(launch.lent, samples, seed)):
            paths[chosen == place] = lent.unkept()[chosen == place]
        whole = ~(paths % 1 > 0).any((0, 1))
        for at, scale in enumerate(self.scales):
            paths[..., at] = scale.moved(paths[..., at], scale.known[launch.places[chosen]], levels[at])
        return np.where(whole, np.floor(paths + rng.random(paths.shape)), paths).clip(*launch.limits)
