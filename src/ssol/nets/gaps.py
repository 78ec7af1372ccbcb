"""Linear interpolation across gaps, batched."""

from typing import NamedTuple

import torch
from torch import Tensor


class Bridge(NamedTuple):
    """Each cell's nearest values on both sides. A side with none has an infinite distance and repeats the other."""

    line: Tensor
    before: Tensor
    after: Tensor
    since: Tensor
    until: Tensor


def _nearest_before(values: Tensor, edge: Tensor | None) -> tuple[Tensor, Tensor]:
    rows = torch.arange(values.shape[-1], device=values.device)
    last = torch.where(values.isnan(), -1, rows).cummax(-1).values
    value, distance = values.gather(-1, last.clamp_min(0)), (rows - last).float()
    if edge is not None:
        value = torch.where(last < 0, edge[..., :1], value)
        distance = torch.where(last < 0, edge[..., 1:] + rows, distance)
    return value, distance.masked_fill(value.isnan(), torch.inf)


def bridge(values: Tensor, outside: Tensor | None = None) -> Bridge:
    """Interpolate the NaNs along the last axis. Ends are held level, and a series with no value at all gives zeros."""
    before, since = _nearest_before(values, None if outside is None else outside[..., :2])
    after, until = (x.flip(-1) for x in _nearest_before(values.flip(-1), None if outside is None else outside[..., 2:]))
    before, after = torch.where(before.isnan(), after, before), torch.where(after.isnan(), before, after)
    before, after = before.nan_to_num(0.0), after.nan_to_num(0.0)
    share = (since / (since + until)).nan_to_num(0.0)
    return Bridge(torch.lerp(before, after, share), before, after, since, until)


def by_phase(cells: Tensor, clock: Tensor, period: int) -> Tensor:
    """The sums of cells [channel, row] at each place in a cycle: [phase, channel]."""
    return torch.zeros(period, len(cells), device=cells.device).index_add_(0, clock % period, cells.T.float())


def bridge_phases(shape: Tensor, unseen: Tensor) -> Tensor:
    """A cycle's shape [phase, channel] drawn through the phases that never had a value, such as a nightly restart."""
    period = len(shape)
    return bridge(shape.masked_fill(unseen, torch.nan).T.repeat(1, 3)).line[:, period:-period].T
