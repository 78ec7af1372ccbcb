"""Gap filling as the published scores measure it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from ssol.inference.cases import Batch, batch_size
from ssol.nets.network import ONE_CALL, Network, Sampler
from ssol.panel.items import Item
from ssol.prepare.schema import Schema
from ssol.training.loop import derive_seed


def isolated_fills(
    schema: Schema,
    network: Network,
    item: Item,
    starts: Sequence[int] | np.ndarray,
    hidden: np.ndarray,
    samples: int = 100,
    seed: int = 0,
    sampler: Sampler = ONE_CALL,
) -> Iterator[Batch]:
    """Fill the `hidden` cells [window, time, channel] of windows that each stand alone, as published scores do."""
    length, starts = schema.layout.window, np.asarray(starts, dtype=np.int64)
    units = schema.units(item.values)
    rows = schema.rows(item, units).to(network.device)
    step = batch_size(network, samples, network.layout.lookback)
    for part in (slice(first, first + step) for first in range(0, len(starts), step)):
        windows = rows.cut(torch.tensor(starts[part], device=network.device), length)
        mask = torch.tensor(hidden[part][..., schema.order], device=network.device).transpose(1, 2)
        windows = replace(windows, values=windows.values.masked_fill(mask, torch.nan))
        seeds = [derive_seed(seed, item.id, int(start)) for start in starts[part]]
        noise = torch.cat([network.noise(1, samples, torch.Generator().manual_seed(one)) for one in seeds])
        paths = schema.restore(network.sample(windows, [noise], samples, sampler), units)
        values = item.values[starts[part, None] + np.arange(length)][..., schema.chosen]
        scored = hidden[part][..., schema.chosen]
        np.copyto(paths, values[:, None], where=(~scored & ~np.isnan(values))[:, None])
        yield Batch(starts[part], paths, np.where(scored, values, np.nan))
