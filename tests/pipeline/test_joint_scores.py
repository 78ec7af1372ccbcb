import numpy as np
import pytest
import torch
from scipy.special import gamma

from pipeline.joint_scores import joint_scores, variogram_score
from pipeline.references.copula import GaussianCopula


def test_independent_normal_paths_score_their_closed_forms_against_zero():
    scores = joint_scores(np.random.default_rng(0).normal(size=(20_000, 9, 2)), np.zeros((9, 2)), 4)
    crps = (2**0.5 - 1) / np.pi**0.5
    assert scores["variogram"] == pytest.approx(2 * gamma(0.75) ** 2 / np.pi, rel=0.01)
    assert (scores["crps_sums"], scores["crps_ramps"]) == pytest.approx((crps / 2, crps * 2**0.5), rel=0.02)
    # The highest of four is below zero once in 16, which is more than the band leaves out.
    assert scores["covers_cells"] == scores["covers_sums"] == scores["covers_peaks"] == 1
    assert joint_scores(np.random.default_rng(0).normal(size=(999, 8, 1)), np.zeros((8, 1)), 8)["covers_peaks"] == 0


def test_the_variogram_score_prefers_the_right_dependence_on_the_same_marginals():
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(220, 16, 1)).cumsum(1)
    right, shuffled = walks[20:], rng.permuted(walks[20:], axis=0)
    assert sum(variogram_score(right, one) for one in walks[:20]) < 0.7 * sum(
        variogram_score(shuffled, one) for one in walks[:20]
    )


def test_the_gaussian_copula_draws_the_correlations_that_it_saw():
    generator = torch.Generator().manual_seed(0)
    shocks = torch.tensor([[1, 0], [0.6, 0.8]]) @ torch.randn(20_000, 2, 4, generator=generator)
    scores = torch.stack((shocks[:, 0].cumsum(1) / torch.arange(1, 5).sqrt(), shocks[:, 1]), 1)
    drawn = GaussianCopula(scores).draw(20_000, generator)[0]
    torch.testing.assert_close(drawn.flatten(1).T.cov(), scores.flatten(1).T.cov(), atol=0.04, rtol=0)
