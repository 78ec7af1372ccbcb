import pytest
import torch

from ssol.methods.forecaster.correlations import (
    DOUBTS,
    RESPONSES,
    ChannelCorrelations,
    ItemCorrelations,
    colour,
    correlations,
)

ROWS = 30


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def test_white_noise_and_a_random_walk_have_their_closed_forms():
    leads = torch.arange(ROWS)
    white, walk = correlations(torch.eye(RESPONSES)[[0, 6]], leads, (7,))
    torch.testing.assert_close(white, torch.eye(ROWS))
    torch.testing.assert_close(walk, (leads.minimum(leads[:, None]) + 1) / torch.outer(leads + 1, leads + 1).sqrt())


@pytest.mark.parametrize("samples", [1, 40], ids=["by the FFT", "by a matrix"])
def test_the_scores_drawn_have_the_correlations_that_training_assumed(samples):
    response = noise(1, RESPONSES).softmax(-1)
    # The operator is linear, so its answers to unit shocks give its covariance exactly.
    shocks = torch.eye(40, DOUBTS + ROWS).view(-1, samples, 1, DOUBTS + ROWS)
    answers = colour(shocks, response.expand(len(shocks), 1, -1), (7, 28)).reshape(-1, ROWS)
    torch.testing.assert_close(answers.T @ answers, correlations(response, torch.arange(ROWS), (7, 28))[0])


def test_channels_take_the_correlations_that_they_follow():
    wanted, ties = torch.tensor([[1, 0.7, -0.3], [0.7, 1, 0.1], [-0.3, 0.1, 1]]), ChannelCorrelations(3)
    ties.follow(*reversed(torch.linalg.eigh(wanted)))
    answers = ties(torch.eye(3).view(1, 3, 3, 1)).view(3, 3)
    torch.testing.assert_close(answers.T @ answers, wanted)


def test_items_keep_unit_noise_and_correlate_by_their_loadings(monkeypatch):
    ties = ItemCorrelations(2)
    ties.loadings[:2, :2] = torch.tensor([[0.8, 0.0], [0.5, 0.6]])
    shocks = torch.eye(5)
    monkeypatch.setattr("ssol.methods.forecaster.correlations._shared_noise", lambda seed, shape: shocks[2:])
    answers = ties(shocks[:2], [0, 1], [(0, 0)] * 2)
    torch.testing.assert_close(answers @ answers.T, torch.tensor([[1, 0.4], [0.4, 1]]))
