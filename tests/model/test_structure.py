"""Each kind of term against the law that made the data, with no training."""

from dataclasses import replace

import holidays
import numpy as np
import pandas as pd
import pytest
from dateutil.easter import easter

import ssol
from ssol.config import Settings
from ssol.methods.structure import find_structures
from tests.model.laws import days, fitted, flags, forecast, labels, median, medians, noise, split, stacked, table


def follows(time, mean, horizon, size=2.0, columns=(), **options):
    """The model, once its median is within three noises or 5% of the `mean` at every lead."""
    mean, columns = np.asarray(mean, float), dict(columns)
    whole = table(time, mean + size * noise(len(time)), **columns)
    model = fitted(whole, horizon, **({"known": [*columns]} | options))
    allowed = np.maximum(3 * size, 0.05 * mean)[-horizon:]
    np.testing.assert_array_less(np.abs(median(forecast(model, whole)) - mean[-horizon:]), allowed + 1e-9)
    return model


def test_a_column_that_acts_later():
    mail = flags(400, 0.1)
    mail[-13:] = np.isin(np.arange(13), (1, 7))  # The first is sent before the origin, and acts after it.
    model = follows(days(400), 50 + 35 * np.roll(mail, 3) * (np.arange(400) > 2), 10, columns={"mail": mail})
    assert labels(model) == {"mail, 3 days later"}


def test_a_column_that_fades():
    spots = flags(400, 0.08) * np.random.default_rng(1).uniform(20, 60, 400)
    spots[-14:] = 50 * (np.arange(14) == 3)
    mean = 70 + np.convolve(spots, 0.6 ** np.arange(30))[:400]
    assert "spots, fading" in labels(follows(days(400), mean, 14, 1.0, {"spots": spots}))


def test_a_burst_in_the_first_row_does_not_hide_a_slow_fade():
    spots = 40 * flags(400, 0.08)
    spots[0], spots[-30:], spots[-22] = 40, 0, 200
    follows(days(400), 70 + np.convolve(spots, 0.9 ** np.arange(90))[:400], 7, 1.0, {"spots": spots})


def test_a_column_that_bends():
    heat = np.random.default_rng(1).uniform(0, 30, 500)
    heat[-6:] = 2, 28, 10, 25, 15, 5
    follows(days(500), 60 + 6 * np.maximum(heat - 21, 0), 6, columns={"heat": heat})


def test_a_column_that_multiplies_a_growing_series():
    offer = flags(500, 0.1)
    offer[-7:] = 0, 1, 0, 0, 1, 0, 0
    mean = np.linspace(30, 400, 500) * (1 + offer)
    assert follows(days(500), mean, 7, 0.015 * mean, {"offer": offer}).schema.structure.offsets[0] > 0


def test_a_column_that_switches_a_series_off_gives_exact_zeros():
    shut = flags(300, 0.06)
    shut[-9:] = 1, 1, 0, 0, 0, 1, 0, 0, 0
    whole = table(days(300), (1 - shut) * (90 + noise(300, 3)), shut=shut)
    paths = forecast(fitted(whole, 7, known=["shut"]), whole).paths[..., 0]
    assert not paths[:, 3].any()
    np.testing.assert_allclose(np.delete(np.median(paths, 0), 3), 90, atol=4)


def test_a_column_that_acts_by_the_time_of_day():
    time, fair = pd.date_range("2022-05-02", periods=24 * 60, freq="h"), flags(60, 0.25)
    fair[-2:] = 1, 0
    shape = (1 - np.cos(2 * np.pi * time.hour / 24)) / 2
    follows(time, 30 + shape * (10 + 40 * fair.repeat(24)), 48, 1.0, {"fair": fair.repeat(24)})


def is_holiday(time, place):
    return np.isin(time.date, list(holidays.country_holidays(place, years=range(time[0].year, time[-1].year + 1))))


def test_a_holiday_in_hours():
    time = pd.date_range("2022-10-01", "2023-07-15 23:00", freq="h")
    work = 25 * np.exp(-(((time.hour - 13) / 4) ** 2)) * ~is_holiday(time, "FR")
    follows(time, 40 + work, 48, 1.0, holidays="FR")


def test_a_holiday_in_days_and_its_eve():
    time = pd.date_range("2019-01-01", "2023-08-18")
    off = is_holiday(time, "IT")
    follows(time, 120 - 60 * off + 30 * (np.r_[off[1:], False] & ~off), 7, holidays="IT")


def test_the_days_round_one_holiday():
    time = pd.date_range("2017-01-01", "2023-07-09")
    before = (time.month == 7) & np.isin(time.day, (1, 2, 3))
    follows(time, 80 + 50 * before, 12, holidays="US")


@pytest.mark.parametrize(("stamp", "first_day"), [("W-SAT", -6), ("W-MON", 0)], ids=["last day", "first day"])
def test_a_holiday_in_weeks_stamped_by_either_end(stamp, first_day):
    time = pd.date_range("2011-01-01", "2023-06-20", freq=stamp)
    ascension = pd.to_datetime([easter(year) for year in range(2011, 2024)]) + pd.Timedelta(days=39)
    on = sum((time + pd.Timedelta(days=first_day + day)).isin(ascension) for day in range(7))
    assert on[-8:].sum() == 1
    follows(time, 300 - 90 * on, 8, 4.0, holidays="NL")


@pytest.mark.parametrize("stamp", ["MS", "ME"])
def test_a_holiday_that_moves_between_months(stamp):
    time = pd.date_range("2001-01-01", "2024-05-31", freq=stamp)
    on = time.month == [easter(year).month for year in time.year]
    follows(time, 400 + 150 * on, 4, 6.0, holidays="PL")


def test_a_special_day_that_only_the_table_shows():
    time = pd.date_range("2016-01-01", "2022-05-14")
    on = (time.month == 5) & (time.day_of_week == 6) & ((time.day - 1) // 7 == 1)
    assert labels(follows(time, 60 + 90 * on, 10)) == {"second Sunday of May"}


def test_working_days():
    time = pd.date_range("2010-01-01", periods=132, freq="MS")
    working = np.array([len(pd.bdate_range(first, first + pd.offsets.MonthEnd())) for first in time])
    assert "working days" in labels(follows(time, 40 * working - 700, 12, 3.0))


def test_a_pay_day_that_moves_to_the_friday_before():
    time = pd.date_range("2020-01-01", "2023-01-20")
    fifteenths = time[time.day == 15]
    paid = fifteenths - pd.to_timedelta(np.maximum(fifteenths.day_of_week - 4, 0), "D")
    assert paid[-1].day == 13
    assert "day 15 of the month or the Friday before" in labels(follows(time, 70 + 80 * time.isin(paid), 10))


def test_a_quarter_end():
    time = pd.date_range("2019-01-01", "2022-07-05")
    assert "last day of the quarter" in labels(follows(time, 40 + 900 * time.is_quarter_end, 10))


def test_a_weekday_that_changed():
    time = days(500)
    model = follows(time, 150 - 90 * ((time.day_of_week == 2) & (np.arange(500) > 440)), 7, 3.0)
    assert "Wednesdays before their change" in labels(model)


def test_the_year_in_hours():
    time = pd.date_range("2018-01-01", "2021-06-30 23:00", freq="h")
    mean = 80 + 20 * np.cos(2 * np.pi * time.day_of_year / 365.25) + 4 * np.sin(2 * np.pi * time.hour / 24)
    assert "yearly cycle" in labels(follows(time, mean, 24 * 181, 1.5))


def test_a_great_peak_that_recurs():
    time = pd.date_range("2023-02-06", periods=168 * 9, freq="h")
    model = follows(time, 6 + 800 * ((time.hour == 3) & (time.day_of_week == 6)), 24, 0.4)
    assert "peak every 168 hours" in labels(model)


def test_a_table_without_times_gets_no_peak_in_the_wrong_place():
    history = pd.DataFrame({"y": 6 + 800.0 * (np.arange(1500) % 150 == 4) + noise(1500, 0.4)})
    model = ssol.fit(history, 150, season=150, effort=0, quiet=True)
    found = median(model.forecast(history[11:].reset_index(drop=True)))
    np.testing.assert_allclose(np.delete(found, 4), 6, atol=1.2)


def test_a_great_peak_that_a_column_marks():
    launch = np.isin(np.arange(600), (70, 190, 260, 410, 505, 596)).astype(float)
    follows(days(600), 30 + 1500 * launch, 8, columns={"launch": launch})


@pytest.mark.parametrize("back", [7, 365])
def test_a_lone_spike_is_not_forecast(back):
    y = 30 + noise(1100, seed=back)
    y[-4 - back] = 3000
    model = fitted(whole := table(days(1100), y), 7)
    assert not labels(model)
    np.testing.assert_allclose(median(forecast(model, whole)), 30, atol=2)


def test_growth_is_followed_by_its_logarithm():
    mean = 15 * np.exp(0.04 * np.arange(110))
    assert follows(days(110), mean, 10, 0.025 * mean).network.conditioner.prior.logs.all()


def led(rows):
    visits = 200 + noise(rows + 5, 30, seed=1)
    return visits[5:], 0.5 * visits[:-5]


def test_a_channel_that_leads():
    visits, mean = led(500)
    model = follows(days(500), mean, 5, 1.5, {"visits": visits}, known=[])
    assert "visits leads y by 5 steps" in " ".join(model.network.findings(sorted(model.channels))).replace("'", "")


def test_a_gap_in_the_leader_leaves_the_band_as_wide_as_without_it():
    visits, mean = led(500)
    model = fitted(whole := table(days(500), mean + noise(500), visits=visits), 5)
    whole.loc[492, "visits"] = np.nan
    widths = np.ptp(forecast(model, whole).quantiles([0.05, 0.95])[..., 0], axis=0)
    assert widths[2] == pytest.approx(3.29 * 15, rel=0.25) and np.delete(widths, 2).max() < 10


def test_a_leader_acts_in_full_on_items_whose_recent_rows_vary_less_than_all():
    visits, mean = led(2500)
    mean, time = mean + 150 * (np.arange(2500) > 700), pd.date_range("2023-01-02", periods=2500, freq="h")
    whole = stacked({"a": table(time, mean + noise(2500), visits=visits)})
    np.testing.assert_allclose(median(forecast(fitted(whole, 5), whole)), mean[-5:], atol=4)


def shops(sizes, levels, rows=300):
    """Each adds its size when its own flag is up, as it is on the third day ahead."""
    tables = {}
    for seed, (name, size) in enumerate(sizes.items()):
        offer = flags(rows, 0.15, seed)
        offer[-5:] = 0, 0, 1, 0, 0
        tables[name] = table(days(rows), levels[name] + size * offer + noise(rows, 0.5, seed), offer=offer)
    return stacked(tables)


def lifts(model, whole):
    return {name: path[2] - np.delete(path, 2).mean() for name, path in medians(forecast(model, whole)).items()}


def test_each_item_has_its_own_size():
    sizes = {"a": 10, "b": 25, "c": 60, "d": 0}
    whole = shops(sizes, dict.fromkeys(sizes, 100))
    assert lifts(fitted(whole, 5, known=["offer"]), whole) == pytest.approx(sizes, abs=1.5)


@pytest.mark.parametrize("level", [100, -100], ids=["multiplies", "adds"])
@pytest.mark.parametrize("warm", [False, True], ids=["as it is", "after a warm start"])
def test_an_unseen_item_takes_the_common_size(level, warm):
    whole = shops(dict.fromkeys("abc", 30), dict.fromkeys("abc", level))
    model, seen = fitted(whole, 5, known=["offer"]), whole[whole["shop"] == "c"]
    later = stacked({"c": seen, "d": seen.assign(y=4 * seen["y"])})
    if warm:
        model = fitted(later, 5, start_from=model)
    assert lifts(model, later) == pytest.approx({"c": 30, "d": 120}, rel=0.1)


def test_an_item_too_short_to_be_sized_is_served_as_an_unseen_one():
    whole = shops(dict.fromkeys("abcd", 30), dict.fromkeys("abcd", -100))
    whole = whole[(whole["shop"] < "d") | (whole["time"] >= days(300)[-16])]
    whole.loc[whole.index[-16:], "offer"] = offer = np.isin(np.arange(16), (2, 7, 13)).astype(float)
    whole.loc[whole.index[-16:], "y"] = -100 + 30 * offer + noise(16, 0.5)
    assert lifts(fitted(whole, 5, known=["offer"]), whole)["d"] == pytest.approx(30, abs=5)


def walks(rows, count, seed):
    return {f"walk {n}": noise(rows, seed=100 * seed + n + 1).cumsum() for n in range(count)}


@pytest.mark.parametrize("seed", range(3))
def test_useless_columns_change_nothing(seed):
    time, useless = days(500), walks(500, 6, seed)
    whole = table(time, 100 + 10 * (time.day_of_week > 4) + noise(500, 0.5, seed).cumsum() + noise(500, 3, seed + 50))
    plain = median(forecast(fitted(whole, 14), whole))
    whole = whole.assign(**useless)
    np.testing.assert_allclose(median(forecast(fitted(whole, 14, known=[*useless]), whole)), plain, atol=0.05)


@pytest.mark.parametrize("walking", [False, True], ids=["noise", "walk"])
def test_noise_and_walks_have_no_terms_but_by_rare_chance(walking):
    found = []
    for step, rows in (("h", 2000), ("D", 1500), ("W", 400), ("MS", 200)):
        time = pd.date_range("2005-01-02", periods=rows, freq=step)
        schema = fitted(whole := table(time, np.ones(rows)), 8, holidays="US").schema
        for seed in range(6):
            y = noise(rows, seed=seed)[:, None]
            item = replace(schema.read(whole).items[0], values=200 + (y.cumsum(0) if walking else y))
            found += find_structures(schema, [item], Settings())[0].structure.terms
    assert len(found) <= 2, found


@pytest.mark.filterwarnings("error")
def test_a_series_that_never_moves_has_no_terms():
    assert not labels(fitted(table(days(800), 5.0, offer=flags(800, 0.1)), 7, known=["offer"], holidays="US"))


def test_the_columns_that_act_are_found_among_very_many():
    columns = {f"x{n}": noise(400, seed=n + 1) for n in range(80)}
    mean = 9 * columns["x5"] - 6 * np.r_[0, 0, columns["x71"][:-2]]
    assert {"x5", "x71, 2 days later"} <= labels(follows(days(400), mean, 5, 1.0, columns))


def sold_at(model, past, ahead, prices):
    """[price, item]: the median of the total."""
    results = (model.forecast(past, future=ahead.assign(price=price), quiet=True) for price in prices)
    return np.array([result.total(quantiles=0.5)["0.5"] for result in results])


def priced(mean_of, items):
    """The history of some items whose prices vary round 4, their next rows, and their model."""
    prices = 4 * np.exp(0.15 * np.random.default_rng(0).normal(size=(items, 160)))
    sold = [mean_of(n, price) * np.exp(0.1 * noise(160, seed=n)) for n, price in enumerate(prices)]
    whole = stacked({f"s{n}": table(days(160), sold[n], price=prices[n]) for n in range(items)})
    past, ahead = split(whole, 8, ["price"])
    return fitted(whole, 8, known=["price"]), past, ahead


def test_a_price_with_a_rebound_keeps_its_elasticity_beyond_the_prices_seen():
    def mean(_, price):
        return 100 * (price / 4) ** -4 * (np.r_[4, price[:-1]] / 4) ** 2

    sold = sold_at(*priced(mean, 8), (4, 6, 9, 13.5))
    assert (np.diff(sold, axis=0) < 0).all() and np.median(sold[1] / sold[0]) == pytest.approx(0.41, abs=0.06)


def test_a_higher_price_sells_more_only_where_the_data_shows_it():
    elasticities = [1.0] + [-2.0] * 9 + [0.0] * 14
    cheap, dear = sold_at(*priced(lambda n, price: 100 * (price / 4) ** elasticities[n], 24), (4, 6))
    assert np.flatnonzero(dear > 1.001 * cheap).tolist() == [0]
