"""Forecasts of one history under several futures. They share their noise, so only the futures make them differ."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

from ssol.errors import DataError, InputError, SettingError
from ssol.messages import listed, log, quoted
from ssol.panel.items import joined_id
from ssol.results.actuals import Series
from ssol.results.frames import Parts, aligned
from ssol.results.item_paths import ItemPaths
from ssol.results.result import Result
from ssol.results.totals import IdColumns


def _nothing(past: Series) -> Series:
    """Scenarios share their past."""
    return past[0], np.zeros_like(past[1])


class _Difference(ItemPaths):
    def __init__(self, first: ItemPaths, second: ItemPaths) -> None:
        super().__init__(first.timestamps, first.shape[0], first.shape[2], _nothing(first.history))
        self.first, self.second, self.block_rows, self.again = first, second, first.block_rows, _no_order
        self.limits = np.array([-np.inf, np.inf]).reshape(2, 1, 1)

    @property
    def actuals(self) -> Series:
        return _nothing(self.first.actuals)

    def draw(self, rows: slice) -> np.ndarray:
        first, second = (one.draw(rows) if one.kept is None else one.kept[:, rows] for one in (self.first, self.second))
        return first - second

    def effects(self) -> Parts:
        first, second = aligned([self.first.effects(), self.second.effects()])
        return {name: part - second[name] for name, part in first.items()}


def _no_order(*_: Any) -> NoReturn:
    raise SettingError("A difference is no demand; ask each scenario for its order.")


def for_each(scenarios: Mapping[str, Any], work: Callable[[Any], Any]) -> dict[str, Any]:
    done = {}
    for name, scenario in scenarios.items():
        try:
            done[name] = work(scenario)
        except InputError as error:
            raise type(error)(f"In the scenario {quoted(name)}: {error}") from None
    return done


class Scenarios(Mapping[str, Result]):
    """A forecast for each future, by its name."""

    def __init__(self, results: Mapping[str, Result]) -> None:
        self._results = dict(results)

    def __getitem__(self, name: str) -> Result:
        if name not in self._results:
            raise KeyError(f"There is no scenario {quoted(name)}; they are {listed(self)}.")
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def difference(self, first: str, second: str) -> Result:
        """`first` less `second`, path by path. An item that only one of them forecasts is among the `skipped`."""
        one, other = self[first], self[second]
        items = {key: _Difference(item, other._items[key]) for key, item in one._items.items() if key in other._items}
        alone = {str(key): "it is in only one scenario" for key in (*one._items, *other._items) if key not in items}
        if not items:
            raise DataError(f"The scenarios {listed((first, second))} share no item; give both the same ones.")
        if alone:
            log.warning("The difference lacks what is in only one scenario: %s.", listed(alone))
        stopped = {key: _nothing(past) for key, past in one._stopped.items()}
        return one._but(_items=items, _stopped=stopped, skipped=one.skipped | other.skipped | alone)

    def summed(self, by: Any = None, *further: Any, **options: bool) -> "Scenarios":
        """Each one's totals over items, as `Result.summed` gives them."""
        return Scenarios(for_each(self, lambda result: result.summed(by, *further, **options)))

    def together(self) -> Result:
        """One result with a column `scenario`, which has each of them, and then each later one less the first."""
        base, *later = self
        results = [*self.items(), *((f"{name} - {base}", self.difference(name, base)) for name in later)]
        names, items, keys = self[base].id_columns.names, {}, {}
        for name, result in results:
            for item_id, item in result._items.items():
                key = (name, *(result.id_columns.keys[item_id] if names else ()))
                items[joined_id(key)], keys[joined_id(key)] = item, key
        if len(dict(results)) < len(results):
            raise SettingError(f"A scenario has the name of a difference from {quoted(base)}; rename it.")
        about = {"totals": "", "_has_levels": True, "_stopped": {}}
        return self[base]._but(_items=items, id_columns=IdColumns(("scenario", *names), keys, True), **about)

    def _repr_html_(self) -> str:
        """Item by item, or the few series that are shown would all be of the first scenario."""
        whole, places = self.together(), dict[tuple[str, ...], int]()
        order = {one: places.setdefault(key[1:], len(places)) for one, key in whole.id_columns.keys.items()}
        return whole._but(_items=dict(sorted(whole._items.items(), key=lambda item: order[item[0]])))._repr_html_()

    def __repr__(self) -> str:
        return f"<Scenarios: {listed(self)}>"
