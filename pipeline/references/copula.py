"""A Gaussian copula on a model's own marginals: what the diffusion has to beat."""

import torch
from torch import Tensor

from ssol.diffusion import mirrored


def _root(vectors: Tensor) -> Tensor:
    """Of the correlations between the rows of `vectors`."""
    unit = torch.nn.functional.normalize(vectors.double(), dim=1)
    values, directions = torch.linalg.eigh(unit @ unit.T)
    return (directions * values.clamp_min(0).sqrt()).float()


class GaussianCopula:
    """Each channel has its own correlations between leads, and the channels share those of their innovations."""

    def __init__(self, scores: Tensor) -> None:
        """From the truth's normal scores [window, channel, row]."""
        roots = [_root(own.T) for own in scores.unbind(1)]
        identity = torch.eye(scores.shape[2])
        self.in_time = torch.stack([torch.linalg.cholesky(0.9999 * root @ root.T + 1e-4 * identity) for root in roots])
        innovations = torch.linalg.solve_triangular(self.in_time, scores.permute(1, 2, 0), upper=False)
        self.across = _root(innovations.flatten(1))

    def draw(self, pairs: int, generator: torch.Generator) -> Tensor:
        """Unit normal scores [1, sample, channel, row], in antithetic pairs as ssol's are."""
        noise = self.across @ torch.randn(pairs, *self.in_time.shape[:2], generator=generator)
        return mirrored(torch.einsum("cij,scj->sci", self.in_time, noise)[None])
