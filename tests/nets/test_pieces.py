import numpy as np
import pytest
import torch

from ssol.nets.layers import ChannelMixing, bridge, dropout
from ssol.nets.network import seeded_weights
from ssol.nets.quantiles import knot_scores, to_scores, to_values

NAN = float("nan")


def test_gaps_are_bridged_as_numpy_interpolates():
    values = torch.tensor([NAN, 1, NAN, NAN, 7, 2, NAN])
    bridged, seen = bridge(values), ~values.isnan()
    np.testing.assert_allclose(bridged.line, np.interp(range(7), np.flatnonzero(seen), values[seen]), rtol=1e-6)
    assert bridged.since.tolist() == [np.inf, 0, 1, 2, 0, 0, 1]
    assert bridged.until.tolist() == [1, 0, 2, 1, 0, 0, np.inf]


def test_a_bridge_reaches_values_outside_the_window():
    line = bridge(torch.full((3,), NAN), torch.tensor([0.0, 2, 10, 6])).line
    assert line.tolist() == pytest.approx([2, 3, 4])


def test_scores_map_to_a_normal_law_and_back_also_beyond_the_knots():
    knots = (3 + 2 * knot_scores())[None, :, None].expand(1, -1, 5)
    scores = torch.tensor([[[-6, -0.45, 0, 1.0, 4.2]]])
    values = to_values(knots, scores.clone())
    torch.testing.assert_close(values, 3 + 2 * scores)
    torch.testing.assert_close(to_scores(knots, values[:, 0]), scores[:, 0])


@pytest.mark.parametrize("shape", [(1, 50, 40, 96), (9, 40, 5, 96), (1, 3, 2, 1)])
def test_values_are_numpys_interpolation_in_any_layout_and_in_pieces(shape):
    generator = torch.Generator().manual_seed(0)
    knots = torch.rand(shape[0], 19, *shape[2:], generator=generator).cumsum(1)
    scores = (5.4 * torch.rand(shape, generator=generator) - 2.7).transpose(1, 2).contiguous().transpose(1, 2)
    values = to_values(knots, scores)
    torch.testing.assert_close(to_values(knots, scores.contiguous()), values)
    torch.testing.assert_close(to_values(knots, scores[:, :1]), values[:, :1])
    for window, channel, row in ((0, 0, 0), (-1, -1, -1), (-1, 1, 0)):
        cell = (window, slice(None), channel, row)
        np.testing.assert_allclose(values[cell], np.interp(scores[cell], knot_scores(), knots[cell]), atol=1e-5)


def test_dropout_keeps_the_mean_and_is_off_without_a_generator():
    ones = torch.ones(100_001)
    dropped = dropout(ones, 0.25, torch.Generator().manual_seed(0))
    assert (float(dropped.mean()), float((dropped == 0).float().mean())) == pytest.approx((1, 0.25), abs=0.01)
    assert dropout(ones, 0.25, None) is ones


def test_channel_mixing_is_its_low_rank_matrix():
    with seeded_weights(0):
        mixing, x = ChannelMixing(6, 2), torch.randn(3, 4, 6, 5)
    torch.testing.assert_close(mixing(x, torch.tensor(2.0)), 2 * mixing.scatter @ mixing.gather @ x)
