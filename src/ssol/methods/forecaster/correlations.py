"""From white noise to normal scores that move together: along time, between channels and between items.

Along time, the shipped operator gives each series its own kind of memory in one linear call. Between channels and
items, the correlations are measured on a simple forecast's errors.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from ssol.devices import in_pieces
from ssol.methods.forecaster.experts.advice import group_widths
from ssol.methods.forecaster.experts.arrays import ratio, window_sums
from ssol.methods.forecaster.experts.cycles import Cycle
from ssol.nets.layers import zero_linear
from ssol.panel.items import Panel
from ssol.prepare.schema import Schema
from ssol.training.loop import derive_seed

DOUBTS = 2
"""Draws beyond one for each row: the error in today's level, and that in today's slope."""
_DECAYS = (1.2, 3.5, 10.0, 30.0, 100.0, 1e9)
RESPONSES = len(_DECAYS) + 7 + DOUBTS
# A matrix product beats the FFT up to this many rows for each sample.
_DENSE_ROWS = 6
MOST_FACTORS = 64
_MOST_CELLS, _LEAST_ROWS, _BATCH_CELLS = 6_000_000, 200, 200_000
_MEAN_SPANS = (1, 4, 16)
_ERROR_LIMIT = 3.0
_PRIOR_ROWS = 8


@lru_cache(64)
def _echoes(rows: int, periods: tuple[float, ...], device: torch.device) -> Tensor:
    """[kind, row]: the ways in which a shock can act on later rows. It fades, lasts, grows, or returns each cycle."""
    with torch.inference_mode(False):
        lag = torch.arange(float(rows))
        kinds = [lag == 0, *((-lag / decay).exp() for decay in _DECAYS), 4 * (1 - (-lag / 4).exp())]
        kinds.append(4 * (1 - (-lag / 40).exp()))
        for period in (*periods, torch.inf, torch.inf)[:2]:
            later, off = lag > period / 2, (lag - (lag / period).round().clamp_min(1) * period).abs()
            kinds += [later * (off < 0.5), later * (-off / (period / 16)).exp().nan_to_num() * (4 / period) ** 0.5]
        echoes = torch.stack([kind.float() for kind in kinds])
        return echoes.masked_fill(echoes < 1e-6, 0).to(device)


def _parts(response: Tensor, rows: int, periods: tuple[float, ...]) -> tuple[Tensor, Tensor, Tensor]:
    """A shock's echo [..., row], the doubts' shapes [..., doubt, row], and the deviation that all add up to."""
    echo = response[..., :-DOUBTS] @ _echoes(rows, periods, response.device)
    lead = torch.arange(1, rows + 1, device=response.device)
    doubts = response[..., -DOUBTS:, None] * torch.stack((torch.ones_like(lead), lead))
    return echo, doubts, (echo.square().cumsum(-1) + doubts.square().sum(-2)).sqrt()


def colour(noise: Tensor, response: Tensor, periods: tuple[float, ...]) -> Tensor:
    """White noise [window, sample, channel, DOUBTS + row] to unit normal scores [window, sample, channel, row]."""
    rows, noise = noise.shape[-1] - DOUBTS, noise.transpose(1, 2)

    def coloured(channels: slice) -> Tensor:
        white, (echo, doubts, deviation) = noise[:, channels], _parts(response[:, channels], rows, periods)
        if rows <= _DENSE_ROWS * min(white.shape[-2], 50):
            # Row i of this is the echo of the shock i rows from the end. Which draw is which shock does not matter.
            shifted = pad(echo, (rows - 1, 0)).unfold(-1, rows, 1)
            scores = white @ torch.cat((doubts, shifted), -2)
        else:
            shocks, spectrum = (torch.fft.rfft(part, 2 * rows) for part in (white[..., DOUBTS:].flip(-1), echo))
            scores = torch.fft.irfft(shocks * spectrum.unsqueeze(-2))[..., :rows] + white[..., :DOUBTS] @ doubts
        return scores / deviation.unsqueeze(-2)

    return in_pieces(coloured, noise, 1).transpose(1, 2)


def correlations(response: Tensor, leads: Tensor, periods: tuple[float, ...]) -> Tensor:
    """[series, lead, lead] of the scores that `colour` draws."""
    rows = int(leads.max()) + 1
    echo, doubts, deviation = _parts(response, rows, periods)
    shifted = pad(echo, (rows - 1, 0))[:, leads[:, None] + torch.arange(rows, device=leads.device)]
    loadings = torch.cat((doubts[..., leads].mT, shifted), -1) / deviation[:, leads, None]
    return loadings @ loadings.mT


class Memory(nn.Module):
    """How each series answers a shock, from the experts' advice: the sizes that `colour` takes."""

    def __init__(self, prior_width: int) -> None:
        super().__init__()
        width = prior_width // 4
        self.enter = nn.Linear(sum(group_widths().series_features.values()), width)
        self.middle = nn.Linear(width, width)
        self.leave = zero_linear(width, RESPONSES)

    def forward(self, summary: Tensor) -> Tensor:
        """[series, feature] -> [series, RESPONSES]"""
        logits = 6 * (self.leave(silu(self.middle(silu(self.enter(summary))))) / 6).tanh()
        return (logits - pad(logits.new_full((RESPONSES - 1,), 3), (1, 0))).softmax(-1)


class ChannelCorrelations(nn.Module):
    """Gives unit noise the channels' correlations, through their leading factors. It starts with none."""

    factors: Tensor
    """[factor, channel]"""
    gains: Tensor
    own: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("factors", torch.zeros(min(channels, MOST_FACTORS // 4), channels))
        self.register_buffer("gains", torch.zeros(channels, len(self.factors)))
        self.register_buffer("own", torch.ones(channels, 1))

    def follow(self, vectors: Tensor, values: Tensor) -> None:
        """Become the root of a correlation matrix with these leading eigenvectors [channel, factor] and eigenvalues."""
        others = len(vectors) - len(values)
        rest = (len(vectors) - values.sum()).clamp_min(1e-6) / others if others else values.min()
        scale = (rest + vectors.square() @ (values - rest)).rsqrt()[:, None]
        self.factors.copy_(vectors.T)
        self.gains.copy_(scale * vectors * (values.sqrt() - rest.sqrt()))
        self.own.copy_(scale * rest.sqrt())

    def forward(self, noise: Tensor) -> Tensor:
        """[window, sample, channel, row]"""
        if len(self.own) == 1:
            return noise
        by_channel = noise.transpose(1, 2)

        def correlated(samples: slice) -> Tensor:
            flat = by_channel[:, :, samples].flatten(2)
            mixed = (flat * self.own).baddbmm_(self.gains.expand(len(flat), -1, -1), self.factors @ flat)
            return mixed.unflatten(2, (-1, noise.shape[-1]))

        return in_pieces(correlated, by_channel, 2).transpose(1, 2)


class ItemCorrelations(nn.Module):
    loadings: Tensor
    """[item, factor]. The last row serves an item that training did not see, and the last factor is common to all."""

    def __init__(self, items: int) -> None:
        super().__init__()
        self.register_buffer("loadings", torch.zeros(items + 1, min(items, MOST_FACTORS) + 1))

    def share(self, surprise: float) -> None:
        """Give this share of every item's variance to the common factor."""
        self.loadings *= ((1 - surprise) / (1 - float(self.loadings[0, -1]) ** 2)) ** 0.5
        self.loadings[:, -1] = surprise**0.5

    def forward(self, noise: Tensor, items: Sequence[int], seeds: Sequence[tuple[int, int]]) -> Tensor:
        """In place: each item's unit noise [item, ...] with its part of the noise that its seed stands for."""
        loadings = self.loadings[list(items)]
        own = (1 - loadings.square().sum(1, keepdim=True)).clamp_min(0).sqrt()
        sharing: dict[tuple[int, int], list[int]] = {}
        for number, seed in enumerate(seeds):
            sharing.setdefault(seed, []).append(number)
        flat = noise.view(len(noise), -1)
        for seed, numbers in sharing.items():
            shared = _shared_noise(derive_seed(*seed), (loadings.shape[1], flat.shape[1])).to(noise.device)
            some: Any = numbers if len(sharing) > 1 else slice(None)
            flat[some] = torch.addmm(flat[some] * own[some], loadings[some], shared)
        return noise


@lru_cache(4)
def _shared_noise(seed: int, shape: tuple[int, ...]) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def correlate(
    of_channels: ChannelCorrelations,
    of_items: ItemCorrelations | None,
    schema: Schema,
    panel: Panel,
    ends: list[int],
    least_rows: int,
) -> None:
    """From the rows before `ends`: two lookbacks of them, or `least_rows` if that is more."""
    if len(panel.items) == 1 == len(panel.channels) and of_items is None:
        return
    values, clock = _aligned(schema, panel, ends, max(least_rows, 2 * schema.layout.lookback))
    series, step = values.reshape(-1, values.shape[-1]), max(1, _BATCH_CELLS // values.shape[-1])
    parts = [_errors(series[first : first + step], schema, clock) for first in range(0, len(series), step)]
    errors = torch.from_numpy(np.concatenate(parts)).view(*values.shape[:2], -1)
    if len(panel.channels) > 1:
        by_channel = errors.transpose(0, 1).flatten(1)
        vectors, variances = _components(by_channel, len(of_channels.factors))
        of_channels.follow(vectors, 1 + (variances - 1) * _belief(by_channel).mean())
    if of_items is not None:
        by_item, loadings = errors.flatten(1), of_items.loadings
        vectors, variances = _components(by_item, loadings.shape[1] - 1)
        own, belief = vectors * variances.sqrt(), _belief(by_item)
        usual = (own * belief).sum(0) / belief.sum().clamp_min(1e-6) * belief.max()
        own = torch.cat((usual.lerp(own, belief), usual[None]))
        loadings.copy_(pad(own, (0, 1)))


def _aligned(schema: Schema, panel: Panel, ends: list[int], wanted: int) -> tuple[np.ndarray, int]:
    """The newest rows [item, channel, row] on one time line, and the clock of the row after them."""
    lasts = [item.timestamps[end - 1] for item, end in zip(panel.items, ends, strict=True)]
    clocks: dict[object, int] = {}
    for item, end, last in zip(panel.items, ends, lasts, strict=True):
        if last not in clocks:
            clocks[last] = int(schema.grid.clock(item.timestamps[end - 1 : end])[0]) + 1
    latest, series = max(clocks.values()), len(panel.items) * len(panel.channels)
    rows = min(max(ends), wanted, max(_LEAST_ROWS, _MOST_CELLS // series))
    values = np.full((len(panel.items), len(panel.channels), rows), np.nan)
    for place, (item, end, last) in enumerate(zip(panel.items, ends, lasts, strict=True)):
        stop = max(0, rows - latest + clocks[last])
        values[place, :, max(0, stop - end) : stop] = item.values[max(0, end - stop) : end].T
    return (values * schema.signs[:, None])[:, schema.order], latest


def _errors(values: np.ndarray, schema: Schema, clock: int) -> np.ndarray:
    """Of the best of a few recent means, a third of the horizon later, cycles aside. Zero where there is none."""
    present = ~np.isnan(values)
    first, seen, rows = present.argmax(1)[:, None], present.astype(np.float32), values.shape[1]
    values = np.where(present, values - np.take_along_axis(values, first, 1), 0)
    rest = (values / np.maximum(np.abs(values).max(1, keepdims=True), 1e-300)).astype(np.float32)
    for period in schema.periods:
        if 2 * period <= rows:
            zero = np.full((len(rest), 1), -np.inf, np.float32)
            rest = Cycle(period, rest, seen, first, zero, np.full(len(rest), clock)).rest
    lead = max(1, min(schema.layout.horizon // 3, rows // 8))
    best, least = np.zeros_like(rest[:, lead:]), np.full((len(rest), 1), np.inf)
    for span in _MEAN_SPANS:
        sums, counts = (window_sums(np.pad(part, ((0, 0), (span - 1, 0))), span)[:, :-lead] for part in (rest, seen))
        counted = seen[:, lead:] * (counts > 0.5)
        errors, count = (rest[:, lead:] - ratio(sums, counts)) * counted, counted.sum(1, keepdims=True)
        errors -= ratio(errors.sum(1, keepdims=True), count) * counted
        size = np.sqrt(ratio(np.square(errors).sum(1, keepdims=True), count))
        np.copyto(best, (errors / (size + 1e-6)).clip(-_ERROR_LIMIT, _ERROR_LIMIT) * (size > 1e-5), where=size < least)
        least = np.minimum(least, size)
    return best


def _belief(errors: Tensor) -> Tensor:
    count = (errors != 0).sum(1, keepdim=True)
    return count / (count + _PRIOR_ROWS)


def _components(errors: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The leading eigenvectors [series, count] and eigenvalues of the correlations; zeros where there are fewer."""
    unit = torch.nn.functional.normalize(errors, dim=1)
    tall = len(unit) > unit.shape[1]
    values, vectors = torch.linalg.eigh((unit.T @ unit if tall else unit @ unit.T).double())
    values, vectors = values[-count:].float().clamp_min(0), vectors[:, -count:].float()
    vectors = torch.nn.functional.normalize(unit @ vectors, dim=0) * (values > 1e-4) if tall else vectors
    # An eigenvector's sign would be left to rounding, and it decides the paths that a seed gives.
    vectors = torch.where(torch.arange(1.0, len(vectors) + 1) @ vectors > 0, -vectors, vectors)
    missing = count - len(values)
    return pad(vectors, (missing, 0)), pad(values, (missing, 0))
