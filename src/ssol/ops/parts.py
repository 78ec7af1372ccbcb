"""Forecasting more items than a process can hold, a part of them at a time.

An item's noise goes by its id, and the noise that items share by the seed, so the cut into parts changes no path.
"""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import pandas as pd
from tqdm.auto import tqdm

from ssol.config import whole_number
from ssol.errors import DataError, SettingError
from ssol.files import PathLike, check_folder_writable, check_output, staging
from ssol.inference.forecasts import Forecast, obstacle
from ssol.messages import counted, listed, log, overheard, silence
from ssol.model.model import Model, load
from ssol.ops.cluster import Each, workers
from ssol.panel.grid import DAY
from ssol.panel.items import Panel
from ssol.results.parts import RunningTotals, own_part, part_totals
from ssol.results.result import Result
from ssol.tables import TABLE_SUFFIXES, ReadOptions, read_future, write_table
from ssol.tables.data_set import DataSet, Parts, id_columns, open_data_set, runs
from ssol.tables.raw import unique_names

_PART_CELLS = 6_000_000
_DRAWING = ("horizon", "until", "gap", "samples", "seed", "quantiles", "bounds")


class _Survey(NamedTuple):
    is_usable: bool
    """Whether any item of a part can be forecast."""
    end: Any
    """The last time of any, or None if the part cannot be read by itself."""


class _Done(NamedTuple):
    table: pd.DataFrame | None
    totals: tuple[Result, int] | None
    items: int
    skipped: dict[str, str]
    warnings: list[str]


@dataclass(frozen=True)
class _Work:
    """All that a worker is sent."""

    open_model: Callable[[], Model]
    history: Parts
    future: Parts | None
    options: ReadOptions
    drawing: dict[str, Any]
    wants_table: bool
    levels: Sequence[Any]
    summing: dict[str, bool]

    def _read(self, model: Model, table: Any) -> Panel:
        """What the reader decides from a whole table, no part may decide for itself."""
        try:
            panel = model.schema.read(table, **vars(self.options))
        except DataError as error:
            raise DataError(f"In a part of the data set, with rows numbered afresh: {error}") from None
        if (found := panel.origin.id_columns) != unique_names(self.history.ids):
            raise DataError(f"It takes {listed(found)} to tell the items apart; name them all with --id.")
        if panel.sentinels:
            flag = f"--missing={','.join([*self.options.missing, *panel.sentinels])}"
            raise DataError(f"{listed(panel.sentinels)} may stand for a gap; give {flag}, or else --missing none.")
        if self.options.aggregate == "sum" and (panel.grid.binned or self.options.absent != "zero"):
            raise SettingError(
                "In parts, --aggregate sum needs --absent zero and rows that are on the model's step, since the whole "
                "table shows which sums are incomplete; add the rows up first."
            )
        return panel

    def survey(self, number: int) -> _Survey | None:
        """None for a part with no rows."""
        if not len(table := self.history.table(number)):
            return None
        try:
            with silence():
                panel = self._read(model := self.open_model(), table)
        except DataError:  # Its items may all be empty. Any other fault comes up again when it is forecast.
            return _Survey(False, None)
        return _Survey(not all(obstacle(model.schema, item) for item in panel.items), max(panel.ends.values()))

    def forecast(self, *numbers: int) -> _Done:
        """Of the first of these parts. The others only supply what `_each_part` found it to lack."""
        model = self.open_model()
        with overheard(aloud=False) as warnings:
            panel, future = self._read(model, self.history.table(*numbers)), None
            if self.future:
                future = read_future(panel, self.future.table(*numbers), self.options)
                if future and len(future.origin.id_columns) != len(self.future.ids):
                    raise DataError(f"The future's items are told apart by {listed(future.id_columns)}; use the --id.")
            whole = model.forecast(panel, future=future, quiet=True, **self.drawing)
            own = {*whole, *whole.skipped}
            if numbers[1:]:
                own = {*self.history.items(numbers[0]), *(self.future.items(numbers[0]) if self.future else ())}
            part = own_part(whole, own)
            totals = part_totals(part, whole, self.levels, **self.summing) if self.levels else None
            table = part.to_frame() if self.wants_table and part.item_ids else None
        return _Done(table, totals, len(part.item_ids), part.skipped, warnings)


def forecast_in_parts(
    data: PathLike,
    model: Model | PathLike,
    *,
    out: PathLike | None = None,
    sum_by: str | Sequence[str] | None = None,
    dask: str | None = None,
    future: PathLike | None = None,
    partial: bool = False,
    independent: bool = False,
    parts: int | None = None,
    scratch: PathLike | None = None,
    device: str = "auto",
    quiet: bool = False,
    **options: Any,
) -> Forecast | None:
    """Forecast the items of a Parquet file or folder a part at a time, in memory that does not grow with their number.

    out: the file for every item's mean and quantiles.
    sum_by: return totals, as `summed` would: `"all"`, id columns such as `"store,brand"`, or a list of such levels.
    dask: the address of a scheduler, whose workers do the parts. Without it this process does.
    future: the known columns over the horizon, in Parquet too.
    parts: how many; by default one for six million cells.
    scratch: a folder that the workers share, for a temporary copy of the rows; by default that of `out`, or this one.

    The other keywords are those of `Model.forecast` and `summed`.
    """
    model = model if isinstance(model, Model) else load(model, "cpu")
    model._ready("forecast", options.get("samples", 1), options.get("seed", 0), options.get("quantiles", 0.5), None)
    drawing = {name: options.pop(name) for name in _DRAWING if name in options}
    reading, levels = model.schema.reading.merged(**options), [sum_by] if isinstance(sum_by, str) else sum_by or ()
    if out is None and not levels:
        raise SettingError("A forecast in parts is not kept in memory; give --out, or --sum-by.")
    if model.schema.grid.freq is None:
        raise SettingError("A model of numbered rows cannot forecast in parts, as only times put the rows in order.")
    sources = [open_data_set(path) for path in (data, future) if path is not None]
    ids = [id_columns(source.schema, reading) for source in sources]
    if not ids[0] or len(ids[-1]) not in (0, len(ids[0])):
        names = listed(sources[0].schema.names)
        raise DataError(f"In parts, --id has to name the id columns, and a future to share them; there are {names}.")
    if out is not None:
        files = {group.file for source in sources for group in source.groups}
        check_output(out, inputs=[*filter(None, (data, future)), *files], suffixes=TABLE_SUFFIXES)
    cells = len(sources[0].schema) * sum(group.rows for group in sources[0].groups)
    count = -(-cells // _PART_CELLS) if parts is None else whole_number("number of parts", parts)
    check_folder_writable(place := Path(scratch or Path(out or "").parent, "parts").resolve())

    with staging(place) as folder, workers(dask) as each:
        folder.mkdir()
        model.save(folder / "model")
        history = _dealt(each, sources[0], ids[0], count, folder / "history")
        ahead = _dealt(each, sources[1], ids[1], count if ids[1] else 1, folder / "future") if future else None
        summing = {"partial": partial, "independent": independent}
        member = model.schema.member and model.schema.member.function
        opening = functools.partial(load, folder / "model", device, member)
        work = _Work(opening, history, ahead, reading, drawing, out is not None, levels, summing)
        tally = _Tally()
        tables = tally.tables(_each_part(each, work, quiet))
        if out is None:
            list(tables)
        else:
            write_table(tables, out, daily=model.schema.grid.step.length >= DAY)
    tally.tell()
    return cast(Forecast, tally.totals.result(tally.skipped)) if levels else None


def _dealt(each: Each, source: DataSet, ids: list[str], count: int, folder: Path) -> Parts:
    folder.mkdir()
    parts, rows = Parts(source.schema, ids, count, folder), _PART_CELLS // len(source.schema)
    jobs = ((number, run, rows) for number, run in enumerate(runs(source.groups, lambda group: group.rows, rows)))
    return replace(parts, files=[name for names in each(parts.deal, jobs) for name in names])


def _each_part(each: Each, work: _Work, quiet: bool) -> Iterator[_Done]:
    """A part needs an item to forecast, and the table's last time, which says which items have stopped.

    One that lacks either is read with one that has it. Those without such an item come first, so a fault shows early.
    """
    found = {number: one for number, one in enumerate(each(work.survey, zip(range(work.history.count)))) if one}
    numbers = sorted(found, key=lambda number: found[number].is_usable)
    read = [number for number in numbers if found[number].end is not None]
    usable, last = numbers[-1], max(read, key=lambda number: found[number].end, default=numbers[-1])
    jobs = [(at, *[usable] * (not found[at].is_usable), *[last] * (found[at].end != found[last].end)) for at in numbers]
    done = each(work.forecast, jobs)
    yield from tqdm(done, "Forecasting", len(jobs), unit=" parts", disable=True if quiet else None, leave=False)


class _Tally:
    """What is kept of the parts as they go by."""

    def __init__(self) -> None:
        self.totals, self.items, self.skipped, self.kinds = RunningTotals(), 0, dict[str, str](), Counter[str]()

    def tables(self, parts: Iterator[_Done]) -> Iterator[pd.DataFrame]:
        for done in parts:
            self.items += done.items
            self.skipped |= done.skipped
            for warning in done.warnings:
                kind = re.sub(r"'.*'|[\d,]+| and | more", "", warning)
                self.kinds[kind] += 1
                if self.kinds[kind] == 1:
                    log.warning("In a part: %s", warning)
            if done.totals:
                self.totals.add(*done.totals)
            if done.table is not None:
                yield done.table

    def tell(self) -> None:
        if unsaid := self.kinds.total() - len(self.kinds):
            log.warning("Left out %s like those.", counted(unsaid, "more warning"))
        for reason, count in Counter(self.skipped.values()).most_common(5):
            ids = (key for key, why in self.skipped.items() if why == reason)
            log.warning("In all, there is no forecast of %s, %s: %s.", counted(count, "item"), listed(ids, 5), reason)
        log.info("Forecast %s.", counted(self.items, "item"))
