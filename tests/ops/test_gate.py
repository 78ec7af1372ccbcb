"""What the gate says of a table, with no MLflow. `load` is about 50, and the champion has seen four weeks of it."""

import msgspec
import numpy as np
import pandas as pd
import pytest

import ssol
from ssol.ops.retraining.feeds import take_snapshot
from ssol.ops.retraining.gate import Hold, examine
from ssol.ops.retraining.registry import from_tag, to_tag
from ssol.ops.retraining.symptoms import Outline
from tests.ops.support import DAY, FIRST, changed, feed_in, table


class Replay:
    """One feed from run to run."""

    def __init__(self, folder, first, champion=None, **settings):
        self.folder, self.settings, self.hold = folder, settings, Hold()
        snapshot = take_snapshot(feed_in(folder, content=first, **settings))
        known = {key: settings[key] for key in ("id", "known") if key in settings}
        self.champion = champion or ssol.fit(snapshot.panel, horizon=24, effort=0, quiet=True, **known)
        self.last = Outline.of(snapshot)

    def __call__(self, content, accept=False):
        feed = feed_in(self.folder, content=content, **self.settings)
        self.snapshot = take_snapshot(feed, self.champion.schema, self.last.extent, accept)
        verdict = examine(feed, self.snapshot, self.champion, self.last, self.hold, accept)
        self.hold, self.said = verdict.hold, " ".join(verdict.reasons + verdict.warnings)
        if not verdict.reasons:
            self.snapshot, self.last = verdict.snapshot, msgspec.convert(from_tag(to_tag(verdict.outline)), Outline)
        return verdict.word


@pytest.fixture(scope="module")
def champion():
    return ssol.fit(table(FIRST), horizon=24, effort=0, quiet=True)


@pytest.fixture
def gate(champion, tmp_path):
    return Replay(tmp_path, FIRST, champion)


def with_year_mistyped(rows, at):
    frame = table(rows)
    frame.loc[at, "time"] += pd.DateOffset(years=1)
    return frame


@pytest.mark.parametrize(
    ("frame", "word", "said"),
    [
        (changed(696, lambda load: load * 1000), "held", "at 2024-01-29 00:00:00, where the champion expected"),
        (changed(696, lambda load: load / 1000), "held", "24 new values far outside"),
        (changed(673, lambda load: load * 1000), "held", "1 new value far outside"),
        (changed(720, lambda load: load + 500), "held", "48 new values"),
        (changed(720, lambda load: -load), "held", "48 new values"),
        (changed(1008, lambda load: load * 1000, slice(984, None)), "held", "at 2024-02-11 00:00:00"),
        (changed(696, lambda load: load * 1000, slice(None)), "held", "has been rewritten"),
        (changed(800, lambda load: 0), "held", "stuck at 0 since 2024-01-29 00:00:00"),
        (changed(800, lambda load: 51.5), "warned", "stuck at 51.5 since 2024-01-29 00:00:00"),
        (changed(800, lambda load: np.nan), "warned", "empty since 2024-01-29 00:00:00"),
        (changed(800, lambda load: -9999, slice(700, 700)), "warned", "is -9999 at 2024-01-30 04:00:00"),
    ],
)
def test_a_fault_in_the_values_is_named(gate, frame, word, said):
    assert gate(frame) == word and said in gate.said
    assert "'load'" in gate.said and "CO(GT)" not in gate.said


def test_smaller_units_are_held_where_they_stay_within_the_range(gate):
    assert gate(changed(696, lambda gas: gas / 1000, channel="CO(GT)")) == "held"
    assert "'CO(GT)' has lately moved by about" in gate.said


def test_sunlight_rain_a_trend_and_a_constant_pass_day_after_day(tmp_path):
    rng, hours = np.random.default_rng(0), np.arange(FIRST + 20 * DAY)
    cloud = rng.uniform(0.15, 1, len(hours) // DAY).repeat(DAY)
    frame = table(len(hours))[["time"]].assign(
        sun=(800 * cloud * np.sin(2 * np.pi * hours / DAY).clip(0)).round(),
        rain=(rng.random(len(hours)) < 0.03) * rng.uniform(0, 4, len(hours)).round(1),
        meter=rng.uniform(0, 2, len(hours)).cumsum(),
        volts=230,
        autumn=np.interp(hours, [0, 800, 824, 1200], [20, 3, -2, -3]) + rng.normal(0, 0.01, len(hours)),
        weekdays=np.where(hours // DAY % 7 < 5, rng.normal(9, 1, len(hours)), np.nan),
    )
    gate = Replay(tmp_path, frame[:FIRST])
    assert [gate(frame[:rows]) for rows in range(FIRST + DAY, len(hours), DAY)] == ["passed"] * 19


def test_a_change_that_lasts_is_accepted_and_is_then_usual(gate):
    def day(number):
        return gate(changed(FIRST + number * DAY, lambda load: load * 1000))

    assert [day(number) for number in (1, 1, 1, 1, 2, 3, 4)] == ["held"] * 6 + ["warned"]
    assert "accepted as it has lasted" in gate.said
    assert [day(5), day(6)] == ["passed"] * 2


def test_a_bad_day_that_nobody_mends_is_left_out_once_the_series_is_back(gate):
    def day(number, factor=1000, **options):
        word = gate(changed(FIRST + number * DAY, lambda load: load * factor, slice(FIRST, FIRST + 23)), **options)
        return word, int(np.isnan(gate.snapshot.panel.items[0].values).sum())

    assert [day(1), day(2)] == [("held", 0), ("warned", 24)] and "count as gaps" in gate.said
    assert [day(3), day(9), day(10, factor=1)] == [("passed", 24), ("passed", 24), ("passed", 0)]
    assert not gate.last.glitches


def test_a_bad_day_stays_in_on_request(gate):
    assert gate(changed(FIRST + 2 * DAY, lambda load: load * 1000, slice(FIRST, FIRST + 23)), accept=True) == "warned"
    assert not np.isnan(gate.snapshot.panel.items[0].values).any()


def test_sunlight_in_other_units_has_not_come_back_at_night(tmp_path):
    frame = table(FIRST + 4 * DAY)
    frame["load"] = (frame.load - 55).clip(0) * np.where(frame.index < FIRST, 1, 1000)
    gate = Replay(tmp_path, frame[:FIRST])
    assert [gate(frame[: FIRST + days * DAY]) for days in (1, 2, 3, 4)] == ["held"] * 3 + ["warned"]
    assert not gate.last.glitches


def test_a_second_fault_does_not_slip_through_with_one_that_has_lasted(gate):
    frame = changed(FIRST + 4 * DAY, lambda load: load * 1000)
    assert gate(frame[: FIRST + DAY]) == "held"
    frame.loc[FIRST + 3 * DAY :, "CO(GT)"] += 500
    assert gate(frame) == "held" and gate.said.startswith("'CO(GT)'")


def test_a_change_is_accepted_on_request_or_sooner_if_the_feed_says_so(gate, champion, tmp_path):
    frame = changed(FIRST + 2 * DAY, lambda load: load + 500)
    assert [gate(frame[:-DAY], accept=True), gate(frame)] == ["warned", "passed"]
    gate = Replay(tmp_path, FIRST, champion, hold_for="1d")
    assert [gate(frame[:-DAY]), gate(frame[:-1]), gate(frame)] == ["held", "held", "warned"]


def test_a_mistyped_year_is_left_out_for_as_long_as_it_stays(gate):
    for rows in (802, 830):
        assert gate(with_year_mistyped(rows, 801)) == "warned" and "2025-02-03 09:00:00" in gate.said
        assert gate.snapshot.panel.items[0].timestamps[-1].year == 2024
    assert gate(table(830)) == "passed"


def test_days_of_a_mistyped_year_are_held_and_an_outage_is_not(gate):
    assert gate(with_year_mistyped(802, slice(700, None))) == "held" and "leaps over" in gate.said
    assert gate(table(FIRST + 6 * DAY).drop(range(FIRST, FIRST + 5 * DAY))) == "passed"


def sites(**rows):
    parts = [table(count, seed).assign(site=site) for seed, (site, count) in enumerate(rows.items())]
    return pd.concat(parts, ignore_index=True)


def test_items_that_vanish_stop_or_go_wild_are_named(tmp_path):
    champion = Replay(tmp_path, sites(a=400, b=400, c=400, d=400), id="site").champion

    def verdict(later, first=None):
        gate = Replay(tmp_path, sites(a=400, b=400, c=400, d=400) if first is None else first, champion, id="site")
        return f"{gate(later)}: {gate.said}"

    assert verdict(sites(a=424, b=424, c=424, d=423)) == "passed: "
    assert verdict(sites(a=424, b=424, c=424)) == "warned: The table has lost 1 item, and so has the forecast: 'd'."
    assert verdict(sites(a=900, b=900)).startswith("held: The table has lost 2 items")
    assert verdict(sites(a=448, b=448, c=448, d=400)).endswith("will be forecast for times already past: 'd'.")
    for names, word in (("abcd", "held"), ("abcdefghijk", "warned")):
        later = sites(**dict.fromkeys(names, 424))
        later.loc[400:423, "load"] *= 1000
        assert verdict(later, sites(**dict.fromkeys(names, 400))).startswith(f"{word}: 'load' of item 'a' is")


def test_a_known_column_in_other_units_is_held_but_a_new_price_is_not(tmp_path):
    def priced(rows, factor=1):
        frame = table(rows + DAY).assign(price=10 + np.arange(rows + DAY) // DAY % 3.0)
        frame.loc[rows:, ["load", "CO(GT)"]] = np.nan
        frame.loc[rows:, "price"] *= factor
        return frame

    gate = Replay(tmp_path, priced(400), known="price")
    assert gate(priced(424, 100)) == "held" and gate.said.startswith("'price' is")
    assert gate(priced(424, 1.5)) == "passed"


def test_a_first_table_has_nothing_to_keep_and_is_warned_of(tmp_path):
    feed = feed_in(tmp_path, content=changed(696, lambda load: load * 1000))
    verdict = examine(feed, take_snapshot(feed), None, None, Hold())
    assert verdict.word == "warned" and "24 new values far outside" in verdict.warnings[0]
