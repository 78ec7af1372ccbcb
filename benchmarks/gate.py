"""The gate of retraining on real feeds, replayed day by day as they are, and with planted faults.

    python -m benchmarks.gate FOLDER [FOLDER ...] [--days 150] [--effort 1] [--seed 0] [--tuning]

The feeds' files are looked for in the folders, and an absent one is left out. A champion is trained on each feed's
first rows and never replaced. Every day of the feed as published counts as sound, and a hold goes on into the next days
as it would in use. Beside each day that passed, one fault is planted in a random series. It is caught if the gate says
something of it that it did not say of the sound rows. The gate's settings were chosen on the feeds of --tuning.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ssol
from benchmarks.figures import parser_of, publish
from pipeline.report.markdown import markdown
from ssol.ops.retraining.feeds import Feed, Snapshot, day_rows, extent_of, without_strays
from ssol.ops.retraining.gate import GateResult, Hold, examine
from ssol.ops.retraining.symptoms import Outline
from ssol.panel.items import Item, Panel
from ssol.prepare.schema import item_rows
from ssol.tables import ReadOptions, demo_path, read_panel

DEAD_DAYS, MOST_SERIES = 3, 21


@dataclass(frozen=True)
class Source:
    file: str
    first_days: int = 42
    as_items: bool = False
    reading: dict[str, Any] = field(default_factory=dict)

    def read(self, path: Path) -> Panel:
        table = path
        if path.suffix == ".parquet" and "target" in (frame := pd.read_parquet(path)):  # a row for each series
            table = frame[:1].explode(["timestamp", "target"])[["timestamp", "target"]].infer_objects()
        panel = read_panel(table, ReadOptions().merged(**self.reading))
        [item], names = panel.items, panel.channels[:MOST_SERIES]
        if not self.as_items:
            return Panel((Item(None, item.timestamps, item.values[:, : len(names)]),), names, grid=panel.grid)
        items = tuple(Item(name, item.timestamps, item.values[:, [at]]) for at, name in enumerate(names[:8]))
        return Panel(items, ("value",), grid=panel.grid, has_ids=True)


REPORTED = (
    Source(demo_path().name),
    Source("ETTh1.csv"),
    Source("weather.csv", 28),
    Source("energydata_complete.csv", 28),
    Source("AirQualityUCI.csv", reading={"missing": -200}),
    Source("traffic_first_20_channels.parquet", as_items=True),
    Source("us_births_daily.parquet", 730),
)
TUNING = (
    Source("ETTm2.csv", 28),
    Source("beijing_pm25.csv"),
    Source("smard_load_2024.csv", 28),
    Source("solar_last_10608_rows.parquet", 21, as_items=True),
    Source("epf_de.parquet"),
    Source("saugeen_daily.parquet", 730),
    Source("exchange.parquet", 730),
)


@dataclass(frozen=True)
class Planting:
    """A fault begins at the row `onset` of one series, on the day that begins at `first`."""

    item: int
    channel: int
    first: int
    onset: int
    rng: np.random.Generator


Fault = Callable[[Panel, Planting], Panel]


def in_values(rows: Callable[[Planting], slice], change: Callable[[np.ndarray, np.ndarray, Any], Any]) -> Fault:
    def plant(panel: Panel, at: Planting) -> Panel:
        values = panel.items[at.item].values.copy()
        column = values[:, at.channel]
        column[rows(at)] = change(column[rows(at)], column[: at.first], at.rng)
        return with_item(panel, at, replace(panel.items[at.item], values=values))

    return plant


def with_item(panel: Panel, at: Planting, *instead: Item) -> Panel:
    return replace(panel, items=(*panel.items[: at.item], *instead, *panel.items[at.item + 1 :]))


def mistyped_year(panel: Panel, at: Planting) -> Panel:
    item = panel.items[at.item]
    later = panel.grid.after(item.timestamps[-1], 365 * day_rows(panel.grid))
    values = np.concatenate((item.values[:-1], np.full((len(later), item.values.shape[1]), np.nan), item.values[-1:]))
    return with_item(panel, at, Item(item.id, item.timestamps.append(later), values))


def from_onset(at: Planting) -> slice:
    return slice(at.onset, None)


def shifted(new: np.ndarray, past: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return new + rng.choice([-1, 1]) * 10 ** rng.uniform(1, 2) * np.nanstd(past)


FAULTS: dict[str, Fault] = {
    "times 1,000": in_values(from_onset, lambda new, *_: new * 1000),
    "over 1,000": in_values(from_onset, lambda new, *_: new / 1000),
    "shifted by 10 to 100 deviations": in_values(from_onset, shifted),
    "two values of -9999": in_values(lambda at: slice(at.onset, at.onset + 2), lambda *_: -9999),
    "all history times 1,000": in_values(lambda _: slice(None), lambda new, *_: new * 1000),
    "stuck for days": in_values(from_onset, lambda new, *_: new[0]),
    "zero for days": in_values(from_onset, lambda *_: 0),
    "empty for days": in_values(from_onset, lambda *_: np.nan),
    "a mistyped year": mistyped_year,
    "an item gone": lambda panel, at: with_item(panel, at),
    "an item idle for days": lambda panel, at: with_item(panel, at, item_rows(panel.items[at.item], slice(at.onset))),
}
SUBTLE: dict[str, Fault] = {
    "times 10": in_values(from_onset, lambda new, *_: new * 10),
    "over 10": in_values(from_onset, lambda new, *_: new / 10),
    "times 1.8 plus 32": in_values(from_onset, lambda new, *_: new * 1.8 + 32),
}


@dataclass(frozen=True)
class State:
    """What MLflow would hold between runs."""

    last: Outline
    hold: Hold = field(default_factory=Hold)


def first_rows(panel: Panel, rows: int) -> Panel:
    return replace(panel, items=tuple(item_rows(item, slice(rows)) for item in panel.items))


def snapshot_of(panel: Panel, last: Outline | None = None) -> Snapshot:
    panel, left_out = without_strays(panel, last and last.extent)
    return Snapshot(b"", panel, ReadOptions(), extent_of(panel), left_out=left_out)


def run(champion: "ssol.Model", panel: Panel, state: State) -> tuple[GateResult, State]:
    snapshot = snapshot_of(panel, state.last)
    verdict = examine(Feed("feed", "", champion.horizon, ""), snapshot, champion, state.last, state.hold)
    return verdict, State(state.last if verdict.reasons else verdict.outline, verdict.hold)


def plantings(panel: Panel, first: int, day: int, rng: np.random.Generator) -> Iterator[Planting]:
    """In a series that moves on the day before and has a value at the onset, within the day's first half."""
    for series in rng.permutation(len(panel.items) * len(panel.channels)):
        item, channel = divmod(int(series), len(panel.channels))
        column, onset = panel.items[item].values[:, channel], first + int(rng.integers(max(1, day // 2)))
        moves = np.abs(np.diff(column[first - max(day, 8) : first + day])) > 0
        if moves.mean() >= 0.25 and not np.isnan(column[[onset, first + day - 1]]).any():
            yield Planting(item, channel, first, onset, rng)


def replay(whole: Panel, champion: "ssol.Model", first: int, days: int, seed: int) -> Iterator[tuple[str, GateResult]]:
    """Each run's fault, or "sound", and the verdict. Of a fault's verdict only what is new is kept."""
    day, rng, sound, states = day_rows(whole.grid), np.random.default_rng(seed), [], []
    state = State(Outline.of(snapshot_of(first_rows(whole, first))))
    ends = range(first + day, min(first + days * day, len(whole.items[0].values)) + 1, day)
    for end in ends:
        states.append(state)
        verdict, state = run(champion, first_rows(whole, end), state)
        sound.append(verdict)
        yield "sound", verdict
    faults = [(name, fault) for name, fault in (FAULTS | SUBTLE).items() if whole.has_ids or "item" not in name]
    for number, end in enumerate(ends[:-DEAD_DAYS]):
        (name, fault), state = faults[number % len(faults)], states[number]
        at = next(plantings(whole, end - day, day, rng), None)
        if at is None or sound[number].reasons or state.hold.since:
            continue
        for later in range(DEAD_DAYS + (day == 1) if "for days" in name else 1):
            verdict, state = run(champion, fault(first_rows(whole, end + later * day), at), state)
            said = {*sound[number + later].warnings, *sound[number + later].reasons}
            warnings, reasons = (
                [one for one in part if one not in said] for part in (verdict.warnings, verdict.reasons)
            )
            if warnings or reasons:
                break
        yield name, replace(verdict, warnings=warnings, reasons=reasons)


def shares(name: str, count: Counter[str]) -> tuple[str, ...]:
    return name, f"{count.total():,}", *(f"{count[word] / count.total():.1%}" for word in ("held", "warned", "passed"))


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    parser.add_argument("--days", type=int, default=150)
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--verbose", action="store_true", help="print what is said of sound days")
    arguments = parser.parse_args()
    logging.getLogger("ssol").setLevel(logging.ERROR)
    feeds: dict[str, Counter[str]] = defaultdict(Counter)
    faults: dict[str, Counter[str]] = defaultdict(Counter)
    for source in TUNING if arguments.tuning else REPORTED:
        paths = [folder / source.file for folder in (demo_path().parent, *arguments.folders)]
        if (path := next(filter(Path.is_file, paths), None)) is None:
            print(f"{source.file} is not in the folders.")
            continue
        whole = source.read(path)
        day = day_rows(whole.grid)
        first = source.first_days * day
        champion = ssol.fit(first_rows(whole, first), horizon=max(day, 7), effort=arguments.effort, quiet=True)
        for name, verdict in replay(whole, champion, first, arguments.days, arguments.seed):
            (feeds[source.file] if name == "sound" else faults[name])[verdict.word] += 1
            if arguments.verbose and name == "sound" and verdict.word != "passed":
                print(source.file, verdict.word, *verdict.reasons, *verdict.warnings)
    header = ["", "Runs", "Held", "Warned", "Passed"]
    print(markdown(header, (shares(*counted) for counted in faults.items())), end="\n\n")
    rows = [shares(f"Sound days of `{name}`", count) for name, count in feeds.items()]
    rows.append(shares("**All sound days**", sum(feeds.values(), Counter())))
    for title, kinds in (("**Gross faults**", FAULTS), ("**Subtle faults**", SUBTLE)):
        rows.append(shares(title, sum((faults[name] for name in kinds), Counter())))
    as_documented = arguments == parser.parse_args([*map(str, arguments.folders)]) and len(feeds) == len(REPORTED)
    publish("gate", header, rows, as_documented)


if __name__ == "__main__":
    main()
