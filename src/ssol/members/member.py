"""What a model keeps of its member, and how the member's quantiles are mixed with its own."""

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from ssol.config import check_type
from ssol.errors import ModelError, SettingError
from ssol.members.chronos import NAME, find_weights, open_chronos, whole_name
from ssol.messages import quoted
from ssol.nets.quantiles import KNOTS, knot_scores
from ssol.nets.windows import Windows

LEVELS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
EVEN_SHARE = 0.5
_HAIR = 1e-7
# Batches are drawn in threads, which a user's model need not expect.
_ONE_AT_A_TIME = threading.RLock()

Forecaster = Callable[[list[np.ndarray], list[np.ndarray], int, Sequence[float]], Any]
"""From histories [time, channel] and known columns [time + horizon, feature] to [history, level, step, channel]."""


@dataclass(frozen=True)
class Member:
    name: str
    """`chronos-2`, a folder of its weights, or the name of the user's own function."""
    revision: str | None
    """Of the weights; None for a function."""
    share: Annotated[float, msgspec.Meta(ge=0, le=1)] = EVEN_SHARE
    widening: Annotated[float, msgspec.Meta(gt=0, le=100)] = 1.0
    """Calibration's factor on the blend's distances from its median."""
    function: Any = None
    """Never stored."""

    @classmethod
    def of(cls, given: Any) -> "Member":
        if callable(given):
            return cls(getattr(given, "__name__", type(given).__name__), None, function=given)
        check_type("member", given, str | os.PathLike, f"{NAME}, a folder of its weights, or a function")
        return cls(name := whole_name(given), find_weights(name)[1])

    def found_at(self, given: Any) -> "Member":
        """With its function, or with its weights in another place."""
        other = Member.of(given)
        if other.revision != self.revision:
            raise ModelError(f"The model's member is {quoted(self.name)}, and this is another; give that, or refit.")
        return replace(self, name=other.name, function=other.function)

    def forecaster(self, device: torch.device) -> Forecaster:
        if self.revision is not None:
            with _ONE_AT_A_TIME:
                return open_chronos(self.name, self.revision, device)
        if not callable(self.function):
            raise ModelError(
                f"The model's member is the function {quoted(self.name)}, and code is never saved; "
                "give it again, as in ssol.load(folder, member=function)."
            )
        return self._in_turn

    def _in_turn(self, *arguments: Any) -> Any:
        with _ONE_AT_A_TIME:
            return self.function(*arguments)

    def knots(self, histories: list[np.ndarray], known: list[np.ndarray], horizon: int, device: Any) -> np.ndarray:
        """[history, knot, step, channel] in the data's units; NaN where the member has no forecast."""
        shape = (len(histories), len(LEVELS), horizon, histories[0].shape[1])
        quantiles, seen = np.full(shape, np.nan), np.array([~np.isnan(one).all(0) for one in histories])
        if len(asked := np.flatnonzero(seen.any(1))):
            copies, ahead = ([parts[at].astype(np.float64) for at in asked] for parts in (histories, known))
            answer = np.asarray(self.forecaster(device)(copies, ahead, horizon, LEVELS), np.float64)
            if answer.shape != (wanted := (len(asked), *shape[1:])):
                raise SettingError(
                    f"The member {quoted(self.name)} gave the shape {answer.shape}; "
                    f"return {wanted}, which is [history, level, step, channel]."
                )
            quantiles[asked] = np.where(np.isfinite(answer) & seen[asked, None, None], answer, np.nan)
        scores = torch.special.ndtri(torch.tensor(LEVELS, dtype=torch.float64))
        unit = torch.eye(len(LEVELS), dtype=torch.float64)
        weights = _along(scores.repeat(len(unit), 1), unit, knot_scores().double().repeat(len(unit), 1))
        return np.einsum("lk,hlsc->hksc", weights.numpy(), np.sort(quantiles, 1))

    def blended(self, own: Tensor, offered: Tensor, windows: Windows) -> Tensor:
        """Both are [window, knot, channel, row]. What ssol knows to rest on a bound, as the sun at night, stays so."""
        is_own = offered.isnan() | (own[:, -1:] <= windows.floor[:, None]) | (own[:, :1] >= windows.ceiling[:, None])
        blend = mixture(own, torch.where(is_own, own, offered), self.share)
        return torch.where(is_own, own, blend[:, KNOTS // 2, None].lerp(blend, self.widening))

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "function"}


def mixture(first: Tensor, second: Tensor, share: float) -> Tensor:
    """The quantiles [window, knot, ...] of a draw from `second` with the chance `share`, and else from `first`.

    Unlike a mean of quantiles it widens where the two disagree, and its median leans to the surer of them.
    """
    first, second = (knots.movedim(1, -1).double().contiguous() for knots in (first, second))
    scores, values = knot_scores(first.device).double(), torch.cat((first, second), -1).sort().values
    # A value that several knots share is a step in the chances, so each is taken from below and from above.
    values = torch.stack((values - _HAIR, values + _HAIR), -1).flatten(-2).sort().values
    below = [torch.special.ndtr(_along(knots, scores.expand_as(knots), values)) for knots in (first, second)]
    mixed = torch.special.ndtri(below[0].lerp(below[1], share).clamp(_HAIR, 1 - _HAIR))
    return _along(mixed, values, scores.expand_as(first).contiguous()).movedim(-1, 1).float()


def _along(x: Tensor, y: Tensor, at: Tensor) -> Tensor:
    """The line through the points (x, y) of the last axis, between and beyond them."""
    right = torch.searchsorted(x, at).clamp(1, x.shape[-1] - 1)
    start, stop = x.gather(-1, right - 1), x.gather(-1, right)
    return y.gather(-1, right - 1).lerp(y.gather(-1, right), (at - start) / (stop - start).clamp_min(_HAIR**2))
