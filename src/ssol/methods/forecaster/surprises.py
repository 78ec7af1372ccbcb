"""How far a table's items surprise the forecaster together, measured on its own earlier origins."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ssol.nets.network import Network
from ssol.nets.quantiles import to_values
from ssol.nets.windows import as_delivered
from ssol.panel.items import Item
from ssol.prepare.schema import Schema
from ssol.training.rows import Examples, ForecastWindows, spread_indices

_MOST_FORECASTS, _MOST_CELLS = 4000, 1_200_000
_LEAST_ORIGINS, _MOST_ORIGINS, _LEAST_ITEMS = 16, 48, 8
_LEADS, _DRAWS = 24, 32
_FARTHEST, _LARGEST_SHARE = 5, 0.95


def _sums(network: Network, examples: Examples, loadings: Tensor, generator: torch.Generator) -> Tensor:
    """[5, cell] of the total at one origin, in which each item counts by its own spread.

    Its squared error, that which items make together; and the variance that they have alone, that which their loadings
    add, and that which would be added if they all moved as one.
    """
    windows, leads = examples.windows, spread_indices(network.length, _LEADS).to(loadings.device)
    knots, truth = network.condition(windows)[0][..., leads], examples.truth[..., leads]
    strata = torch.rand(len(truth), _DRAWS, *truth.shape[1:], generator=generator) + torch.arange(_DRAWS)[:, None, None]
    scores = torch.special.ndtri((strata / _DRAWS).clamp(1e-4, 1 - 1e-4)).to(truth.device)
    draws = as_delivered(to_values(knots, scores * network.widening), windows)
    spread, mean = torch.std_mean(draws, 1)
    weights = ~truth.isnan() / (spread.mean(-1, keepdim=True) + 1e-3)
    errors = (truth - mean).nan_to_num().clamp(-_FARTHEST * spread, _FARTHEST * spread)
    slopes = ((draws - mean[:, None]) * scores).mean(1)
    errors, spread, slopes = ((part * weights).flatten(1) for part in (errors, spread, slopes))

    def between(parts: Tensor, factors: Tensor) -> Tensor:
        return (factors.T @ parts).square().sum(0) - factors.square().sum(1) @ parts.square()

    alike = torch.ones_like(loadings[:, :1])
    of_errors = errors.sum(0).square(), between(errors, alike)
    return torch.stack((*of_errors, spread.square().sum(0), between(slopes, loadings), between(slopes, alike)))


@torch.no_grad()
def shared_surprise(
    network: Network,
    loadings: Tensor,
    schema: Schema,
    items: Sequence[Item],
    origins_of: Callable[[Schema, Sequence[Item]], ForecastWindows],
) -> float:
    """The share of every item's variance that all have in common, beyond their `loadings` [item, factor]."""
    layout, generator = schema.layout, torch.Generator().manual_seed(0)
    rows = min(layout.lookback, max(len(item.values) for item in items)) + 4 * layout.horizon
    forecasts = min(_MOST_FORECASTS, _MOST_CELLS // rows) // layout.channels
    chosen = spread_indices(len(items), max(_LEAST_ITEMS, forecasts // _LEAST_ORIGINS)).tolist()
    source, loadings = origins_of(schema, [items[at] for at in chosen]), loadings[chosen]
    clocks = source.rows.clock[source.starts + layout.lookback]
    if len(items) < 2 or not len(clocks):
        return 0.0
    count = min(_MOST_ORIGINS, max(_LEAST_ORIGINS, forecasts // len(chosen)))
    ages = ((torch.arange(count) + torch.rand(count, generator=generator)) / count) ** 1.5  # The later, the likelier.
    origins = clocks.sort(descending=True).values[(ages * (len(clocks) - 1)).long()].unique()
    together = [source.starts[clocks == origin] for origin in origins]
    parts = [_sums(network, source.at(one, None), loadings[source.rows.item[one]], generator) for one in together]
    sums = torch.cat(parts, 1).cpu()
    squares, shared, alone, by_loadings, as_one = sums[:, sums[-1] > 1e-6]
    # A few horizons show only some of what befalls all items, so one standard error is added to that.
    horizons = min(len(origins), 1 + float(origins[-1] - origins[0]) / layout.horizon)
    squares = squares + shared / horizons**0.5
    # A share too small to double these items' variance may be chance, which would swell the total of many more.
    shares = torch.cat((torch.zeros(1), (_LARGEST_SHARE * len(chosen)) ** torch.linspace(0, 1, 48) / len(chosen)))
    variances = (alone + by_loadings.lerp(as_one, shares[:, None])).maximum(alone / 10)
    return float(shares[(squares / variances + variances.log()).sum(1).argmin()])
