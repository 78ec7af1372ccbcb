"""Small pieces that several networks share."""

import math
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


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


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    """A layer that starts silent, so that training begins from whatever it is added to."""
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def gelu(x: Tensor) -> Tensor:
    """A contiguous tensor goes to oneDNN, whose set-up takes longer than one window's work."""
    return functional.gelu(x) if x.requires_grad else functional.gelu(x.mT).mT


def dropout(x: Tensor, rate: float, generator: torch.Generator | None) -> Tensor:
    """Dropout from the step's own generator, off without one. Random bytes cost an eighth of random floats."""
    if generator is None or rate == 0:
        return x
    words = torch.empty(-(-x.numel() // 8), dtype=torch.int64, device=x.device)
    words.random_(-(2**63), None, generator=generator)
    threshold = round(rate * 256)
    kept = words.view(torch.uint8)[: x.numel()].view(x.shape) >= threshold
    return x * (kept.to(x.dtype) * (256 / (256 - threshold)))


@cache
def _circle(period: int, device: torch.device) -> Tensor:
    """[place, 2]. Kept on the device, since each copy to a GPU would wait for it."""
    with torch.inference_mode(False):
        angle = torch.arange(period, device=device) * (2 * math.pi / period)
        return torch.stack((angle.sin(), angle.cos()), dim=-1)


def phase_features(clock: Tensor, cycles: tuple[int, ...]) -> Tensor:
    """The sines, then the cosines, of each row's place in each cycle: [..., 2 × cycles]."""
    if not cycles:
        return torch.zeros(*clock.shape, 0, device=clock.device)
    parts = [functional.embedding(clock % period, _circle(period, clock.device)) for period in cycles]
    return parts[0] if len(parts) == 1 else torch.stack(parts, dim=-1).flatten(-2)


class CycleTables(nn.Module):
    """A learned value for each channel and place in each cycle.

    Each entry is met rarely, so it is stored divided by `speed`: under Adam that multiplies its learning rate.
    """

    def __init__(self, channels: int, cycles: tuple[int, ...], speed: float) -> None:
        super().__init__()
        self.cycles, self.channels, self.speed = cycles, channels, speed
        self.tables = nn.ParameterList(torch.zeros(period, channels) for period in cycles)

    @torch.no_grad()
    def bridge_unseen(self, seen: Tensor, clock: Tensor) -> None:
        """Entries that no value of `seen` [channel, row] has trained follow their neighbours."""
        for period, table in zip(self.cycles, self.tables, strict=True):
            table.copy_(bridge_phases(table, by_phase(seen, clock, period) == 0))

    def forward(self, clock: Tensor) -> Tensor:
        """[window, row] -> [window, channel, row]"""
        if not self.cycles:
            return torch.zeros(len(clock), self.channels, clock.shape[1], device=clock.device)
        places = clock.flatten()
        parts = [
            (self.speed * table).T.contiguous().index_select(1, places % period)
            for period, table in zip(self.cycles, self.tables, strict=True)
        ]
        return sum(parts[1:], parts[0]).view(-1, *clock.shape).transpose(0, 1)


class ChannelMixing(nn.Module):
    """Mixes [..., channel, feature] through a few factors, in time linear in the channels."""

    def __init__(self, channels: int, rank: int) -> None:
        super().__init__()
        self.rank = min(rank, channels)
        factors = nn.init.orthogonal_(torch.empty(self.rank, channels))
        self.gather = nn.Parameter(factors.clone())
        self.scatter = nn.Parameter(factors.T.clone())

    def start_from(self, factors: Tensor) -> None:
        with torch.no_grad():
            self.gather.copy_(factors)
            self.scatter.copy_(factors.T)

    def forward(self, x: Tensor, gain: Tensor) -> Tensor:
        """`gain` scales the factors, [..., rank, feature]."""
        return _left_multiply(self.scatter, gain * _left_multiply(self.gather, x))


def _left_multiply(matrix: Tensor, x: Tensor) -> Tensor:
    # `matrix @ x` would transpose and copy x.
    if x.ndim == 3:
        return torch.bmm(matrix.expand(len(x), -1, -1), x)
    return _left_multiply(matrix, x.flatten(0, -3)).unflatten(0, x.shape[:-2])
