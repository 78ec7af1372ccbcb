"""Filling from other channels and neighbouring cycles."""

import numpy as np
import pandas as pd
import torch

import ssol
from ssol.methods.imputer import excursion
from ssol.nets.layers import bridge
from ssol.nets.windows import Layout
from ssol.training.rows import Rows, echoes_of

BRIEF = {"location": {"steps": 200, "width": 24}, "spread": {"steps": 10}}
BRIEF |= {"denoiser": {"steps": 2}, "operator": {"steps": 2, "pairs": 8}}


def test_an_excursion_is_what_a_series_adds_to_its_line_across_the_gap():
    gaps = bridge(torch.tensor([[torch.nan, 0, torch.nan, torch.nan, 0], [torch.nan] * 5]))
    series = torch.tensor([5.0, 1, 9, 9, 4]).expand(2, -1)
    torch.testing.assert_close(excursion(series, gaps), torch.stack((torch.tensor([4.0, 0, 7, 6, 0]), series[0] - 5.6)))


def test_echoes_show_nothing_of_the_window_of_another_item_or_of_rows_beyond_the_part():
    clock, bound = torch.arange(20), torch.zeros(2, 1)
    rows = Rows(clock[None].float(), clock, torch.zeros(20, 0), (clock >= 5).long(), bound, bound)
    echoes = echoes_of(rows, torch.tensor([6]), Layout("impute", 1, 4, 0, (3,)), 0, 11)[0, :, 0]
    assert echoes.nan_to_num(-1).tolist() == [[-1, -1, 5, -1], [-1, 10, 11, -1]]


def filling_error(truth, hidden):
    table = truth.copy()
    table.loc[hidden, "a"] = np.nan
    model = ssol.fit(table, task="impute", lookback=24, settings=BRIEF, season=48, quiet=True)
    return (model.impute(table, samples=10).filled() - truth)["a"][hidden].abs().mean()


def test_a_gap_longer_than_the_window_follows_a_related_channel():
    rng, times = np.random.default_rng(0), pd.date_range("2024", periods=3000, freq="30min")
    slow = pd.Series(rng.normal(size=3000), times).ewm(alpha=0.05).mean() * 6
    truth = pd.DataFrame({"a": slow + rng.normal(0, 0.05, 3000), "b": 3 - 2 * slow})
    assert filling_error(truth, np.arange(3000) % 500 >= 400) < 0.3 * truth["a"].std()


def test_a_gap_follows_the_cycles_beside_it_although_they_lie_outside_the_window():
    """Each time of day wanders by itself, so that neither the mean day nor the rows beside a gap say anything."""
    days = np.random.default_rng(0).normal(0, 0.3, (100, 48)).cumsum(0)
    truth = pd.DataFrame({"a": days.ravel()}, pd.date_range("2024", periods=days.size, freq="30min"))
    assert filling_error(truth, np.arange(days.size) % 101 >= 97) < 0.65 * np.abs(days - days.mean(0)).mean()
