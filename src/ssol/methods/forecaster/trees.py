"""Boosted symmetric trees as plain arrays. Each asks every cell the same few questions, whose answers name a leaf."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ssol.nets.quantiles import KNOTS

DEPTH = 6
_CELLS = 4096


def middle_and_spread(knots: Tensor) -> tuple[Tensor, Tensor]:
    return knots[KNOTS // 2], (knots[-5] - knots[4]) / 3 + 1e-3


class Trees(nn.Module):
    """The first `shifting` move a cell's quantiles, in its spreads. The others add up to the log of their stretch."""

    features: Tensor
    """[tree, level]"""
    thresholds: Tensor
    leaves: Tensor
    """[tree, leaf]. The first level's answer is the lowest bit of a leaf's number."""
    shifting: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("features", torch.zeros(0, DEPTH, dtype=torch.long))
        self.register_buffer("thresholds", torch.zeros(0, DEPTH))
        self.register_buffer("leaves", torch.zeros(0, 1 << DEPTH))
        self.register_buffer("shifting", torch.zeros((), dtype=torch.long))

    def make_room(self, stored: Mapping[str, Tensor], prefix: str) -> None:
        """For stored trees, whose count no setting gives."""
        for name in ("features", "thresholds", "leaves"):
            own = getattr(self, name)
            setattr(self, name, own.new_zeros(len(stored[prefix + "leaves"]), own.shape[1]))

    def _load_from_state_dict(self, stored: Mapping[str, Tensor], prefix: str, *others: Any) -> None:
        self.make_room(stored, prefix)
        super()._load_from_state_dict(stored, prefix, *others)

    def outputs(self, cells: np.ndarray) -> np.ndarray:
        """The shift and the log of the factor [2, cell], for `cells` [feature, cell]."""
        features, thresholds, leaves = (part.cpu().numpy() for part in (self.features, self.thresholds, self.leaves))
        found, first = np.empty((2, cells.shape[1]), np.float32), int(self.shifting)
        for part in (slice(at, at + _CELLS) for at in range(0, cells.shape[1], _CELLS)):
            places = np.zeros((len(leaves), found[0, part].size), np.uint8)
            for level in reversed(range(DEPTH)):
                places += places
                places += cells[features[:, level], part] > thresholds[:, level, None]
            values = np.take_along_axis(leaves, places, 1)
            found[:, part] = values[:first].sum(0), values[first:].sum(0)
        return found

    def corrected(self, knots: Tensor, features: np.ndarray) -> Tensor:
        """Quantiles [knot, series, lead], with `features` [feature, series, lead]."""
        median, spread = middle_and_spread(knots)
        shift, stretch = (
            torch.from_numpy(self.outputs(features.reshape(len(features), -1))).to(knots.device).view(2, *median.shape)
        )
        return torch.addcmul(median + shift * spread, knots - median, stretch.exp())
