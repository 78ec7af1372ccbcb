"""A panel in a few figures, for `ssol inspect`."""

from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from ssol.messages import counted, listed, printable
from ssol.panel.items import Panel

_SHOWN = 40


def summarise(panel: Panel) -> dict[str, Any]:
    """What was read, in JSON's types."""
    values = np.concatenate([item.values for item in panel.items])
    columns = {name: _figures(values[:, at]) for at, name in enumerate(panel.channels)}
    items = {item.id: _extent([item.timestamps]) for item in panel.items if item.id is not None}
    return {
        "format": 1,
        **_extent([item.timestamps for item in panel.items]),
        "freq": panel.grid.freq,
        "timezone": panel.grid.timezone,
        "step": panel.grid.describe(),
        "channels": list(panel.channels),
        "targets": list(panel.targets),
        "known": list(panel.known),
        "static": list(panel.static),
        "missing": sum(figures["missing"] for figures in columns.values()),
        "columns": columns,
        "items": items,
        "skipped": panel.skipped,
        "notes": list(panel.notes),
        "warnings": list(panel.warnings),
    }


def _extent(indexes: list[pd.Index]) -> dict[str, Any]:
    start, end = min(index[0] for index in indexes), max(index[-1] for index in indexes)
    as_json = str if isinstance(start, pd.Timestamp) else int
    return {"rows": sum(map(len, indexes)), "start": as_json(start), "end": as_json(end)}


def _figures(column: np.ndarray) -> dict[str, Any]:
    seen = column[~np.isnan(column)]
    spread = (seen.min(), (seen / len(seen)).sum(), seen.max()) if len(seen) else ()
    figures = dict(zip_longest(("min", "mean", "max"), map(float, spread)))
    return {"values": len(seen), "missing": len(column) - len(seen), **figures}


def format_summary(summary: dict[str, Any]) -> str:
    lines = [
        f"{counted(summary['rows'], 'row')} × {counted(len(summary['channels']), 'channel')}, {summary['step']}, "
        f"from {summary['start']} to {summary['end']}"
    ]
    if summary["items"]:
        lines.append(f"{counted(len(summary['items']), 'item')}: {listed(summary['items'])}")
    if summary["targets"] != summary["channels"]:
        lines.append(f"To forecast: {listed(summary['targets'])}")
    if summary["known"]:
        lines.append(f"Known in advance: {listed(summary['known'])}")
    if summary["static"]:
        lines.append(f"Static: {listed(summary['static'])}")
    rows = [["channel", "values", "missing", "min", "mean", "max"]]
    for name, figures in list(summary["columns"].items())[:_SHOWN]:
        spread = ["" if figures[key] is None else f"{figures[key]:.6g}" for key in ("min", "mean", "max")]
        rows.append([printable(name), f"{figures['values']:,}", f"{figures['missing']:,}", *spread])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines += ["", *("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)]
    if len(summary["columns"]) > _SHOWN:
        lines.append(f"… and {len(summary['columns']) - _SHOWN:,} more, which --json lists")
    if summary["notes"]:
        lines += ["", *(f"{'!' if note in summary['warnings'] else '-'} {note}" for note in summary["notes"])]
    return "\n".join(lines)
