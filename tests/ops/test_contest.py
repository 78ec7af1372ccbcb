"""The split and the rule, with no MLflow."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import ssol
from ssol.model.model import Model
from ssol.ops.retraining.contest import Champion, judge, plan_contest, rows_before, run_contest, score_together, unpack
from ssol.ops.retraining.feeds import take_snapshot
from ssol.results.item_paths import ticks
from tests.ops.support import DAY, FIRST, GROWN, WEEK, feed_in, table


def planned(feed, champion=None):
    return plan_contest(feed, take_snapshot(feed, champion and champion.model.schema), champion)


def crowned(plan):
    files = run_contest(plan).challenger
    return Champion(files, unpack(files), plan.lineage)


@pytest.fixture(scope="module")
def champion(tmp_path_factory):
    return crowned(planned(feed_in(tmp_path_factory.mktemp("first"), content=FIRST)))


def test_four_weeks_make_a_first_champion_that_saw_them_all(champion):
    assert champion.model.record.seen_until == table(FIRST).time.iloc[-1]


def test_a_contest_needs_ten_horizons_unless_told_otherwise(champion, tmp_path):
    assert "Only 239 rows" in planned(feed_in(tmp_path, content=FIRST + 239), champion)
    assert planned(feed_in(tmp_path, content=FIRST + 240), champion).test_from is not None
    assert planned(feed_in(tmp_path, content=FIRST + 48, min_unseen="2d"), champion).test_from is not None
    with pytest.raises(ssol.SettingError, match="at least the horizon"):
        planned(feed_in(tmp_path, min_unseen=23), champion)


def test_an_outage_does_not_count_as_unseen_rows(champion, tmp_path):
    rows = table(FIRST + 300)
    rows.iloc[FIRST + 10 : FIRST + 210, 1:] = np.nan
    assert "Only 100 rows" in planned(feed_in(tmp_path, content=rows), champion)


def test_the_test_rows_cannot_reach_the_challenger_but_decide_the_scores(tmp_path):
    champion = crowned(planned(feed_in(tmp_path, content=FIRST, effort=0.01, lookback=24)))
    rows, outcomes = table(GROWN), []
    for shift in (0, 30):
        rows.loc[GROWN - 240 :, "load"] += shift
        plan = planned(feed_in(tmp_path, content=rows, effort=0.01, lookback=24), champion)
        outcomes.append(run_contest(plan))
    plain, shifted = outcomes
    assert plan.why_cold is None
    assert unpack(plain.challenger).record.seen_until == rows.time[GROWN - 241]
    assert plain.challenger["weights.safetensors"] == shifted.challenger["weights.safetensors"]
    assert plain.challenger["weights.safetensors"] != champion.files["weights.safetensors"]
    assert all(plain.scores[name]["crps"] < shifted.scores[name]["crps"] for name in ("champion", "challenger"))
    assert plain.scores["champion"]["cells"] == plain.scores["challenger"]["cells"] == 64 * 24 * 2


def test_a_feed_with_effort_0_trains_no_challenger(champion, tmp_path):
    plan = planned(feed_in(tmp_path, content=GROWN), champion)
    assert plan.why_cold is None and crowned(plan).model.record.curves == {}


def test_equal_models_score_equally_and_seen_rows_are_not_scored(champion, tmp_path):
    panel = take_snapshot(feed_in(tmp_path, content=GROWN)).panel
    times, twins = ticks(panel.items[0].timestamps), dict.fromkeys("ab", champion.model)
    scores = score_together(twins, panel, times[FIRST], 0)
    assert scores["a"] == scores["b"]
    assert score_together(twins, panel, times[FIRST - DAY], 0) == scores


@pytest.mark.parametrize(("before", "after"), [("MS", "ME"), ("ME", "MS"), ("QS", "QE"), ("W-MON", "W-SUN")])
def test_rows_that_are_stamped_on_another_day_are_not_new(before, after, tmp_path):
    first = crowned(planned(feed_in(tmp_path, content=table(40, freq=before), horizon=2)))
    later = feed_in(tmp_path, content=table(45, freq=after), horizon=2)
    assert "Only 5 rows" in planned(later, first)
    judged = replace(first.lineage, judged_until=table(43, freq=before).time.iloc[-1].value // 1000)
    assert "Only 2 rows" in planned(later, replace(first, lineage=judged))


def test_a_year_of_runs_keeps_bringing_fresher_challengers(champion, tmp_path):
    """Every challenger is taken to win, and stands in untrained: this is about the rows that each is given."""
    feed, tests, starts = feed_in(tmp_path, content=71 * WEEK), [], []
    whole = take_snapshot(feed)
    for rows in range(FIRST + 5 * DAY, 70 * WEEK, 5 * DAY):
        stamps = pd.date_range("2024-01-01", periods=rows, freq="h")
        end = int(ticks(stamps)[-1])
        panel, extent = rows_before(whole.panel, end + 1), replace(whole.extent, end=end, rows=rows)
        plan = plan_contest(feed, replace(whole, panel=panel, extent=extent), champion)
        if not isinstance(plan, str):
            seen = rows_before(plan.panel, plan.test_from).items[0].timestamps[-1]
            record = replace(champion.model.record, seen_until=seen)
            champion = Champion({}, Model(champion.model.schema, champion.model.network, record), plan.lineage)
            tests.append((plan.test_from, end))
            starts.append(plan.why_cold)
            assert plan.keywords["validation"] <= 500
        assert stamps[-1] - champion.model.record.seen_until < pd.Timedelta(days=20)
    assert len(tests) == 46
    assert all(earlier[1] < later[0] for earlier, later in pairwise(tests))
    assert sum(why is not None for why in starts) == 2


def test_other_settings_start_cold(champion, tmp_path):
    plan = planned(feed_in(tmp_path, content=GROWN, lookback=48), champion)
    assert "settings differ" in plan.why_cold and plan.keywords["lookback"] == 48


def test_a_table_too_short_for_both_training_and_test_keeps_the_champion(champion, tmp_path):
    assert "too short" in planned(feed_in(tmp_path, content=table(GROWN)[-242:]), champion)
    assert run_contest(planned(feed_in(tmp_path, content=table(GROWN)[-250:]), champion)).scores


def test_many_items_with_a_known_column(tmp_path):
    def sites(rows, ids):
        parts = [table(rows + 24, seed).assign(site=name, price=np.arange(rows + 24) % 5.0) for seed, name in ids]
        for part in parts:
            part.loc[rows:, ["load", "CO(GT)"]] = np.nan
        return pd.concat(parts)

    settings = {"id": "site", "known": "price", "min_unseen": 48}
    first = crowned(planned(feed_in(tmp_path, content=sites(300, enumerate("ab")), **settings)))
    newcomer = sites(400, [(2, "c")])[-40:]
    later = feed_in(tmp_path, content=pd.concat([sites(400, enumerate("ab")), newcomer]), **settings)
    assert run_contest(planned(later, first)).scores["challenger"]["windows"] == 2 * 25
    with pytest.raises(ssol.DataError, match="'price' has no value"):
        planned(feed_in(tmp_path, content=sites(400, enumerate("ab")).drop(index=423), **settings), first)


@pytest.mark.parametrize(
    ("crps", "coverage", "champions_coverage", "promoted"),
    [
        (0.9, 0.90, 0.90, True),
        (1.0, 0.90, 0.50, False),
        (1.1, 0.90, 0.50, False),
        (0.9, 0.80, 0.90, True),
        (0.9, 1.00, 0.90, True),
        (0.9, 0.79, 0.90, False),
        (0.9, 0.70, 0.60, True),
        (0.9, 0.70, 0.70, False),
        (np.nan, 0.90, 0.90, False),
    ],
)
def test_the_rule(crps, coverage, champions_coverage, promoted):
    wins, reasons = judge({"crps": 1.0, "coverage": champions_coverage}, {"crps": crps, "coverage": coverage})
    assert wins is promoted
    assert f"{coverage:.1%}" in reasons[1]


def test_absurd_scores_promote_nobody_but_a_sound_challenger_relieves_an_absurd_champion():
    champion = {"crps": 230.9316, "coverage": 0.9}
    wins, [reason] = judge(champion, champion | {"crps": 230.9045})
    assert not wins and "absurd" in reason
    assert judge(champion, champion | {"crps": 0.3})[0]
