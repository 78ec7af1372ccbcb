"""A forecast as a workbook: the long table for programs, and after it the sheets for people."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from openpyxl import Workbook
from openpyxl.styles import Alignment, Font, NamedStyle, PatternFill
from openpyxl.utils import get_column_letter

from ssol.files import PathLike, check_output
from ssol.messages import counted, log
from ssol.panel.grid import DAY, MINUTE, Grid
from ssol.results.item_paths import span_of
from ssol.results.overview import FIGURES_EXPLAINED, ITEM, Overview, decimals
from ssol.results.result import Result
from ssol.tables.write.files import XLSX_COLUMNS, XLSX_ROWS, column_width, sheet_cell, write_table

_LOOKS: dict[str, dict[str, Any]] = {
    "plain": {"font": Font("Calibri", 11)},
    "title": {"font": Font("Calibri", 15, bold=True)},
    "warning": {"font": Font("Calibri", 11, bold=True, color="B3301F")},
    "total": {"font": Font("Calibri", 11, bold=True)},
    "actual": {"font": Font("Calibri", 11, color="566173"), "fill": PatternFill("solid", "F1F3F6")},
    "head": {"font": Font("Calibri", 11, bold=True, color="FFFFFF"), "fill": PatternFill("solid", "1F63B5")},
    "actual head": {"font": Font("Calibri", 11, bold=True, color="FFFFFF"), "fill": PatternFill("solid", "566173")},
}
_TEXT, _CHANGE = "@", "+0.0%;-0.0%;0.0%"
_USUAL_ACTUALS, _MOST_ACTUALS = 12, 24


def write_workbook(result: Result, path: PathLike) -> None:
    check_output(path, suffixes=(".xlsx",))
    write_table(result.to_frame(), path, partial(_add_sheets, result))


def _time_format(grid: Grid, year: str) -> str:
    """`year` is for steps of a day or less, whose headers have it in the row above."""
    step = grid.step
    if step.kind in ("row", "month"):
        return "0" if step.kind == "row" else "mmm yyyy"
    if step.kind == "time":
        return f"ddd d mmm{year} hh:mm" + ":ss" * bool(step.size % MINUTE)
    return f"ddd d mmm{year}" if step.length < 2 * DAY else "d mmm yyyy"


class _Sheet:
    """Rows are written as they come, each after the labels of its series."""

    def __init__(self, book: Workbook, name: str, labels: pd.DataFrame, widths: Sequence[float], head: int) -> None:
        """`head` is the row of the headers, which stay in view with the labels."""
        self.book, self.sheet, self.labels = book, book.create_sheet(name), labels.to_numpy()
        self.names, self.styles = list(labels.columns), set(book.named_styles)
        for at, width in enumerate([*(column_width(column) + 2 for _, column in labels.items()), *widths], 1):
            self.sheet.column_dimensions[get_column_letter(at)].width = width
        self.sheet.freeze_panes = f"{get_column_letter(len(self.names) + 1)}{head + 1}"
        self.sheet.sheet_view.showGridLines = False

    def cells(self, values: Iterable[Any], look: str, form: str = _TEXT) -> list[Any]:
        if (style := f"{look} {form}") not in self.styles:
            side = Alignment("left" if form == _TEXT else "right")
            self.book.add_named_style(
                NamedStyle(style, number_format=form, alignment=side, hidden=True, **_LOOKS[look])
            )
            self.styles.add(style)
        return [sheet_cell(self.sheet, value, style) for value in values]

    def numbers(self, values: Any, look: str) -> list[Any]:
        places = decimals(values)
        return self.cells(values, look, "0.00E+00" if places > 8 else f"#,##0.{'0' * places}".rstrip("."))

    def times(self, stamps: pd.Index, look: str, form: str) -> list[Any]:
        """A spreadsheet knows no zones, so these are on the wall clock."""
        return self.cells(stamps.tz_localize(None) if isinstance(stamps, pd.DatetimeIndex) else stamps, look, form)

    def add_filter(self, head: int, rows: int, columns: int) -> None:
        self.sheet.auto_filter.ref = f"A{head}:{get_column_letter(len(self.names) + columns)}{head + rows}"


def _add_sheets(result: Result, book: Workbook) -> None:
    overview = Overview.of(result)
    items, channels, levels = overview.items, len(result.channels), sorted(result.quantile_levels)
    places = {True: list[int](), False: list[int]()}
    for at, label in enumerate(overview.labels):
        places[label.level == ITEM].append(at)
    across = {"Forecast": (places[True], []), "Totals": (places[False], []), "Ranges": (range(len(items)), levels)}
    labels, notes = _label_table(overview), list(overview.notes)
    columns = labels.shape[1] + 1 + _MOST_ACTUALS + max(item.shape[1] for item in items)
    spans = len({span_of(item.timestamps) for item in items})
    for name, (some, its_levels) in list(across.items()):
        if columns > XLSX_COLUMNS or len(some) * channels * max(1, len(its_levels)) + 3 * spans > XLSX_ROWS:
            notes.append(f"The sheet {name} is left out, as it would not fit a worksheet; the first has every item.")
            log.warning("%s", notes[-1])
            del across[name]
    _summary(book, overview, labels, notes)
    for name, (some, its_levels) in across.items():
        if some:
            _time_across(book, name, overview, labels, some, its_levels)


def _label_table(overview: Overview) -> pd.DataFrame:
    """A row for each item and channel."""
    labels, channels = overview.labels, overview.whole.channels
    parts = [pd.DataFrame([label.keys for label in labels]).fillna("")]
    if any(label.level != ITEM for label in labels):
        parts.insert(0, pd.DataFrame({"Level": [label.level for label in labels]}))
    table = pd.concat(parts, axis=1).iloc[np.arange(len(labels)).repeat(len(channels))].reset_index(drop=True)
    return pd.concat((table, pd.DataFrame({"Series": channels * len(labels)})), axis=1)


def _summary(book: Workbook, overview: Overview, labels: pd.DataFrame, notes: list[str]) -> None:
    result, figures = overview.whole, overview.figures()
    steps = counted(overview.items[0].shape[1], "step")
    drawn = f"{steps}, {result.grid.describe()}, from {counted(result.samples, 'path')}."
    lines = [
        ("title", "Forecast"),
        ("plain", drawn),
        ("plain", FIGURES_EXPLAINED),
        *(("warning", one) for one in notes),
    ]
    if len(figures) > (room := XLSX_ROWS - len(lines) - 3):
        lines.append(("warning", f"A worksheet has room for the first {room:,} of the {len(figures):,} series."))
    figures, head, form = figures[:room], len(lines) + 2, _time_format(result.grid, " yyyy")
    widest = max(len(f"{figures[name].abs().max():,.0f}") for name in ("High (95%)", "Previous total"))
    widths = [max(13, len(form) + 3)] * 2 + [max(len(name) + 5, widest + 3) for name in figures.columns[2:]]
    out = _Sheet(book, "Summary", labels, widths, head)
    out.add_filter(head, len(figures), figures.shape[1])
    for look, line in [*lines, ("plain", None)]:
        out.sheet.append(out.cells([line], look))
    # The indent keeps a header clear of its filter's button.
    out.sheet.append(out.cells(out.names, "head") + out.cells(figures.columns, "head", "@_W_W"))
    periods, values = figures[["From", "To"]], figures.iloc[:, 2:].to_numpy()
    firsts, lasts = (out.times(pd.Index(column), "plain", form) for _, column in periods.items())
    for at, (*totals, change, per_step, last) in enumerate(values):
        look = "plain" if overview.labels[at // len(result.channels)].level == ITEM else "total"
        row = [*out.cells(out.labels[at], look), firsts[at], lasts[at], *out.numbers(totals, look)]
        row += out.cells([change], look, _CHANGE) + out.numbers([per_step], look) + out.numbers([last], look)
        out.sheet.append(row)


def _time_across(
    book: Workbook, name: str, overview: Overview, labels: pd.DataFrame, places: Iterable[int], levels: Sequence[float]
) -> None:
    """The means, or with `levels` those quantiles. Items that end at another time come below, under their own dates."""
    items, grid, channels = overview.items, overview.whole.grid, len(overview.whole.channels)
    cycle, form = min(grid.calendar_cycles(), default=_USUAL_ACTUALS), _time_format(grid, "")
    actuals = cycle if 4 <= cycle <= _MOST_ACTUALS else _USUAL_ACTUALS
    blocks: dict[tuple[int, int], list[int]] = {}
    for at in places:
        blocks.setdefault(span_of(items[at].timestamps), []).append(at)
    if all(overview.labels[at].level == ITEM for at in places) and overview.labels[0].level != ITEM:
        labels = labels.iloc[:, 1:]
    if levels:
        labels = labels.iloc[np.arange(len(labels)).repeat(len(levels))].copy()
        titles = ["Median" if level == 0.5 else f"{100 * level:.10g}%" for level in levels] * (len(items) * channels)
        labels.insert(labels.shape[1], "Quantile", titles, allow_duplicates=True)
    largest = max(np.fmax.reduce(np.abs(items[at].summaries(levels)), axis=None, initial=0) for at in places)
    width = max(13, len(form) + 2, len(f"{largest:,.0f}") + 4)
    out = _Sheet(book, name, labels, [width] * (actuals + max(steps for _, steps in blocks)), 2)
    for number, (_, block) in enumerate(sorted(blocks.items(), reverse=True)):
        past, ahead = max((items[at].actuals[0][-actuals:] for at in block), key=len), items[block[0]].timestamps
        above: list[str | None] = [None] * len(out.names)
        for word, stamps in (("Actual", past), ("Forecast", ahead)):
            above += [f"{word} {stamp.year}" if "ddd" in form else word for stamp in stamps]
        if number:
            out.sheet.append([])
        else:
            out.add_filter(2, len(block) * channels * max(1, len(levels)), len(past) + len(ahead))
        out.sheet.append(out.cells(above, "plain", "General"))
        out.sheet.append(
            out.cells(out.names, "head") + out.times(past, "actual head", form) + out.times(ahead, "head", form)
        )
        for row, before, after in _rows(overview, block, past, levels):
            values = out.numbers(before, "actual") + out.numbers(after, "plain")
            out.sheet.append(out.cells(out.labels[row], "plain") + values)


def _rows(
    overview: Overview, places: list[int], past: pd.Index, levels: Sequence[float]
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each row's place among the labels, its actuals and its forecast."""
    items = overview.items
    for at in places:
        stamps, values = items[at].actuals
        before = pd.DataFrame(values, stamps).reindex(past).to_numpy().T
        summaries = items[at].summaries(levels)[bool(levels) :]
        after = np.stack(summaries).transpose(2, 0, 1).reshape(len(before) * len(summaries), -1)
        for number, forecast in enumerate(after):
            yield at * len(after) + number, before[number // len(summaries)], forecast
