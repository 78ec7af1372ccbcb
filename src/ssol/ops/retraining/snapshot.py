"""One steady copy of a feed's table, and the checks that it is whole and still the table that the champion knows."""

import csv
import hashlib
import io
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.limits import MAX_TEXT_BYTES
from ssol.messages import listed, printable
from ssol.ops.retraining.feeds import Feed
from ssol.panel.items import Expected, Panel, log_notes
from ssol.tables import ReadOptions, future_known, read_panel

if TYPE_CHECKING:
    from ssol.model.prepare.schema import Schema

IF_MEANT = "if the change is meant, run `ssol retrain` once with --replace"
_LAST_GAPS = 6
_LEAST_SHARE_KEPT = 2 / 3


def ticks(timestamps: pd.Index) -> np.ndarray:
    """Times as whole numbers that keep their order, in any zone. Row numbers stay as they are."""
    if isinstance(timestamps, pd.DatetimeIndex):
        return timestamps.as_unit("us").asi8
    return np.asarray(timestamps, dtype=np.int64)


@dataclass(frozen=True)
class Extent:
    """What the next run must know of a table to see that it was cut short."""

    end: int
    end_shown: str
    rows: int
    ends_its_line: bool


@dataclass(frozen=True, eq=False)
class Snapshot:
    content: bytes
    panel: Panel
    reading: ReadOptions
    extent: Extent

    def digest(self) -> str:
        """Of what was read, so that the same rows exported afresh are nothing new."""
        total = hashlib.sha256(repr((self.panel.channels, self.panel.targets)).encode())
        for item in self.panel.items:
            total.update(repr(item.id).encode() + ticks(item.timestamps).tobytes() + item.values.tobytes())
            for frame in (item.known, item.ahead):
                if frame is not None:
                    total.update(pd.util.hash_pandas_object(frame).to_numpy().tobytes())
        return total.hexdigest()


def take_snapshot(feed: Feed, known_to: "Schema | None" = None, last: Extent | None = None) -> Snapshot:
    """`known_to` is the champion's schema, and `last` describes the table at the last good run."""
    shown, content = printable(feed.data), _steady_bytes(Path(feed.data))
    if content[:1000].lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype", b"<html", b"<head", b"<?xml")):
        raise DataError(f"{shown} is an HTML or XML page, not a table; check whatever downloads it.")
    reading = (known_to.reading if known_to else ReadOptions()).merged(**feed.reading)
    with TemporaryDirectory(prefix="ssol-") as folder:
        copy = Path(folder) / Path(feed.data).name
        copy.write_bytes(content)
        try:
            panel = read_panel(copy, reading)
            extent = _extent(panel)
            _check_last_line(panel, shown, last)
            if known_to is not None:
                _check_columns(panel, known_to, shown)
                # Read again as the champion would: in its zone, and with the channels in its order.
                panel = read_panel(copy, reading, expect=Expected(known_to.channels, known_to.grid))
                extent = _extent(panel)
                _check_latest_step(panel, reading, shown)
        except DataError as error:
            raise DataError(str(error).replace(printable(copy), shown)) from None
    if last is not None:
        _check_grown(extent, last, shown)
    log_notes(panel)
    return Snapshot(content, _with_future(panel, feed, reading), reading, extent)


def _steady_bytes(path: Path) -> bytes:
    shown = printable(path)
    try:
        before = path.stat()
        if not path.is_file():
            raise DataError(f"{shown} is not an ordinary file; give the path of a table.")
        if before.st_size > MAX_TEXT_BYTES:
            raise DataError(f"{shown} is larger than the limit of {MAX_TEXT_BYTES:,} bytes; keep a part of it.")
        content, after = path.read_bytes(), path.stat()
    except OSError as error:
        raise DataError(f"Cannot read {shown}: {error.strerror}; give the path of a table.") from None
    if (before.st_mtime_ns, len(content)) != (after.st_mtime_ns, after.st_size):
        raise DataError(f"{shown} is being written; run again when that is done.")
    return content


def _extent(panel: Panel) -> Extent:
    ends = panel.items[0].timestamps[-1:].append([item.timestamps[-1:] for item in panel.items[1:]])
    rows = sum(int((~np.isnan(item.values).all(1)).sum()) for item in panel.items)
    text = panel.origin and panel.origin.table.text
    return Extent(int(ticks(ends).max()), str(ends.max()), rows, bool(text and text.content.endswith(("\n", "\r"))))


def _check_last_line(panel: Panel, shown: str, last: Extent | None) -> None:
    """Some writers never end their last line. It is suspect only if this one used to, or if the line lacks cells."""
    text = panel.origin and panel.origin.table.text
    if not text or text.content.endswith(("\n", "\r")):
        return
    tail = io.StringIO(text.content[-100_000:], newline="").readlines()[-2:]
    widths = [len(next(csv.reader([line], delimiter=text.separator, skipinitialspace=True), ())) for line in tail]
    if (last is not None and last.ends_its_line) or widths[-1] < widths[0]:
        raise DataError(
            f"{shown} stops within its last line, so it looks half written; "
            "run again when it is whole and ends with a line break."
        )


def _check_columns(panel: Panel, schema: "Schema", shown: str) -> None:
    now, then = (*panel.channels, *panel.known), (*schema.channels, *schema.reading.known)
    lost, new = [name for name in then if name not in now], [name for name in now if name not in then]
    changes = [f"{verb} {listed(names)}" for verb, names in (("lost", lost), ("gained", new)) if names]
    if not changes and (set(panel.targets), set(panel.known)) != (set(schema.targets), set(schema.reading.known)):
        changes = ["other columns to forecast, or known in advance"]
    if panel.has_ids != schema.layout.pooled:
        changes.append("gained an id column" if panel.has_ids else "lost its id column")
    if changes:
        raise DataError(f"The columns have changed: {shown} has {' and '.join(changes)}; restore them or, {IF_MEANT}.")


def _check_latest_step(panel: Panel, reading: ReadOptions, shown: str) -> None:
    """To the reader, a few rows at a new step among many at the old one are only gaps or strays."""
    origin = panel.origin
    if reading.freq or panel.grid.freq is None or origin is None or origin.stamps is None:
        return
    wall = origin.stamps.wall
    gaps = np.diff(np.unique(wall[origin.codes == origin.codes[wall.argmax()]])) / panel.grid.step.length
    latest = gaps[-_LAST_GAPS:]
    regular = len(gaps) > _LAST_GAPS and 0.7 < np.median(gaps) < 1.3 and np.ptp(latest) < 0.1 * latest.mean()
    if regular and not 0.7 < latest.mean() < 1.3:
        raise DataError(
            f"The step has changed: {shown} had rows {panel.grid.describe()}, and its latest are "
            f"{latest.mean():.3g} such steps apart; restore the step, or choose one with --freq."
        )


def _check_grown(extent: Extent, last: Extent, shown: str) -> None:
    if extent.end < last.end:
        loss = f"ends at {extent.end_shown}, but ended at {last.end_shown}"
    elif extent.rows < _LEAST_SHARE_KEPT * last.rows:
        loss = f"has {extent.rows:,} rows, but had {last.rows:,}"
    else:
        return
    raise DataError(f"{shown} {loss} at the last run, so it looks half written; restore it or, {IF_MEANT}.")


def _with_future(panel: Panel, feed: Feed, reading: ReadOptions) -> Panel:
    """The known columns over the horizon become rows ahead, so that a hole in them shows before any training."""
    if feed.future is None and not panel.known:
        return panel
    ahead = future_known(panel, feed.future, reading, panel.grid.steps(feed.horizon))
    return replace(panel, items=tuple(replace(item, ahead=ahead[item.id]) for item in panel.items))
