"""`explain` and a fit's log name the terms that were found."""

import logging

import numpy as np
import pandas as pd
import pytest

from tests.model.laws import days, fitted, flags, forecast, median, noise, stacked, table

MAIL, FEAST = "mail, 2 days later", "fourth Thursday of November"
TIME = pd.date_range("2016-01-01", "2021-11-30")


def shop(size, level, seed):
    mail = flags(len(TIME), 0.1, seed)
    mail[-13:] = np.isin(np.arange(13), (4, 9))
    is_feast = (TIME.month == 11) & (TIME.day_of_week == 3) & ((TIME.day - 1) // 7 == 3)
    parts = {MAIL: size * np.r_[0, 0, mail[:-2]], FEAST: -1.5 * size * is_feast}
    return table(TIME, level + sum(parts.values()) + noise(len(TIME), 1, seed), mail=mail), parts


def by_part(result):
    parts = result.explain().pivot(index="timestamp", columns="part", values="value")
    np.testing.assert_allclose(parts.sum(axis=1), median(result), atol=1e-9)
    return parts


@pytest.mark.parametrize("level", [100, -100], ids=["multiplies", "adds"])
def test_the_parts_are_the_true_ones_for_each_item_and_their_total(level):
    shops = {"a": shop(20, level, 0), "b": shop(40, 3 * level, 1)}
    whole = stacked({name: one for name, (one, _) in shops.items()})
    result = forecast(fitted(whole, 10, known=["mail"]), whole)
    for term in (MAIL, FEAST):
        for name, (_, parts) in shops.items():
            np.testing.assert_allclose(by_part(result[name])[term], parts[term][-10:], atol=2.5)
        total = sum(parts[term][-10:] for _, parts in shops.values())
        np.testing.assert_allclose(by_part(result.summed())[term], total, atol=4)


def test_a_closed_day_is_all_the_closing_columns_doing():
    shut, offer = flags(300, 0.07, 1), flags(300, 0.2, 2)
    shut[-3:], offer[-3:] = (0, 1, 0), (1, 1, 0)
    whole = table(days(300), (1 - shut) * (60 + 20 * offer + noise(300)), shut=shut, offer=offer)
    parts = by_part(forecast(fitted(whole, 3, known=["shut", "offer"]), whole))
    np.testing.assert_allclose(parts[["shut", "offer"]].T, [[0, -60, 0], [20, 0, 0]], atol=2)


def found(caplog, whole, **options):
    with caplog.at_level(logging.INFO, "ssol"):
        fitted(whole, 5, **options)
    return [message for message in caplog.messages if message.startswith("Found")]


def test_a_fit_says_what_it_found_in_one_line(caplog):
    assert found(caplog, shop(20, -100, 0)[0], known=["mail"]) == [f"Found {MAIL}; {FEAST}."]


def test_a_fit_that_finds_nothing_says_nothing(caplog):
    assert not found(caplog, table(days(200), noise(200)))


def test_column_names_stay_text_in_that_line(caplog):
    offer, visits = flags(300, 0.2), noise(303, 5)
    columns = {"100%s {0}\x1b[2J": offer, "visits\x1b[31m": visits[3:]}
    whole = table(days(300), 8 * offer + visits[:-3] + noise(300, 0.3, 1), **columns)
    (line,) = found(caplog, whole, known=[next(iter(columns))])
    assert line.isprintable() and "100%s {0}\\x1b[2J" in line and "visits\\x1b[31m" in line
