import pytest
import torch

from ssol.training.rows import markov_mask


@pytest.mark.parametrize(
    ("ratio", "run", "hidden"), [(0.1, 3, 0.1), (0.5, 3, 0.5), (0.75, 3, 0.75), (0.9, 3, 0.75), (0.9, 9, 0.9)]
)
def test_the_chain_hides_its_share_in_runs_of_the_stated_length(ratio, run, hidden):
    mask = markov_mask((100, 4000), ratio, float(run), torch.Generator().manual_seed(0))
    runs = (mask[:, 1:] & ~mask[:, :-1]).sum()
    assert float(mask.float().mean()) == pytest.approx(hidden, abs=0.01)
    assert float(mask.sum() / runs) == pytest.approx(run, rel=0.03)
