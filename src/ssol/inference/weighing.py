"""A member's share of the blend, and the blend's calibration, from a bounded number of the table's last origins."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.special import ndtri

from ssol.inference.cases import cases_at, stack
from ssol.members.member import EVEN_SHARE, Member
from ssol.methods.forecaster.trials import pinball
from ssol.nets.network import Network
from ssol.nets.quantiles import to_values
from ssol.panel.items import Item, Panel
from ssol.prepare.schema import Schema
from ssol.scoring import BAND
from ssol.training.rows import spread_indices
from ssol.training.trainer import widening

# The member reads about this many values in all.
_MOST_CELLS, _LEAST_ORIGINS, _MOST_ORIGINS = 24_000, 4, 96
_RECENT_SHARE, _RECENT_HORIZONS = 0.15, 3
_SHARES = np.linspace(0, 1, 11).round(1)
_EVEN_PRIOR = 1.0
"""The pull towards an even share. Against one horizon's evidence, all or nothing must lose a quarter less."""
_WIDENING_PRIOR = 8


@torch.inference_mode()
def weighed(member: Member, schema: Schema, network: Network, panel: Panel, ends: Sequence[int]) -> Member:
    """`network` has learnt from the rows before `ends` alone."""
    member, layout = replace(member, share=EVEN_SHARE, widening=1.0), schema.layout
    origins, evidence = _origins(schema, panel, ends)
    if not origins:
        return member
    cases = [case for item, rows in origins for case in cases_at(schema, item, rows, 0)]
    stacked = stack(schema, cases)
    later = np.concatenate([item.values[rows[:, None] + np.arange(layout.horizon)] for item, rows in origins])
    standard = stacked.units.scaling.standardise(later.swapaxes(0, 1)).transpose(1, 2, 0)[:, schema.order]
    windows, truth = stacked.windows.to(network.device), torch.from_numpy(standard).to(network.device)
    own, offered, drawn = network.condition(windows)[0], stacked.offered(member, network.device), schema.drawn
    bounds = windows.floor[:, None], windows.ceiling[:, None]
    blends = (replace(member, share=share).blended(own, offered, windows).clamp(*bounds) for share in _SHARES.tolist())
    losses = np.stack([pinball(knots, truth)[:, drawn].mean(-1).flatten().cpu().numpy() for knots in blends])
    # A few wild origins are not to decide for all.
    relative = (losses / ((losses.mean(0) + losses.mean()) / 2 + 1e-9)).mean(1)
    pull = _EVEN_PRIOR / evidence * (_SHARES - EVEN_SHARE) ** 2
    member = replace(member, share=float(_SHARES[(relative + pull).argmin()]))
    if not member.share:
        return member

    scores = own.new_tensor(ndtri([BAND[0], 0.5, BAND[1]]))[:, None, None] * network.widening
    band = to_values(member.blended(own, offered, windows), scores * torch.ones_like(own[:, :3]))
    (low, median, high), grain = band.unbind(1), 0 if windows.grain is None else windows.grain
    error = truth - median.clamp(windows.floor, windows.ceiling)
    reach = torch.where(error > 0, high - median, median - low) + 1e-9
    needed = (((truth - median).abs() - grain / 2).clamp_min(0) * (error != 0) / reach)[:, drawn].flatten(1)
    # Counts and bounds make a band hold more than its share, so this is no evidence for a narrower one.
    factor = widening(needed[:, None].cpu().numpy(), np.zeros(len(needed)), evidence, _WIDENING_PRIOR)
    return replace(member, widening=max(1.0, float(factor)))


def _origins(schema: Schema, panel: Panel, ends: Sequence[int]) -> tuple[list[tuple[Item, np.ndarray]], float]:
    """Some items with their origins, and how many independent horizons those are worth."""
    layout, usable = schema.layout, []
    for item, end in zip(panel.items, ends, strict=True):
        length, seen = len(item.values), np.append(0, (~np.isnan(item.values[:, schema.chosen])).any(1).cumsum())
        if end == length:  # Nothing was trained.
            end = length - max(int(_RECENT_SHARE * length), _RECENT_HORIZONS * layout.horizon)
        rows = np.arange(max(end, length // 2, schema.least_history), length - layout.horizon + 1)
        has_history = seen[rows] > seen[(rows - layout.lookback).clip(0)]
        if len(rows := rows[has_history & (seen[rows + layout.horizon] > seen[rows])]):
            usable.append((item, rows))
    if not usable:
        return [], 0
    counts = np.array([len(rows) for _, rows in usable])
    window = min(layout.lookback, int(np.median([rows[-1] for _, rows in usable]))) + layout.horizon
    affordable = _MOST_CELLS // (window * (layout.channels + schema.encoder.width))
    chosen = spread_indices(int(counts.sum()), min(max(affordable, _LEAST_ORIGINS), _MOST_ORIGINS)).numpy()
    owners, firsts = counts.cumsum().searchsorted(chosen, "right"), counts.cumsum() - counts
    origins = [(usable[at][0], usable[at][1][chosen[owners == at] - firsts[at]]) for at in np.unique(owners)]
    # Series that are tried at the same times meet the same surprises, so they count by their root.
    horizons, targets = 1 + (counts.mean() - 1) / layout.horizon, len(schema.targets)
    return origins, min(len(chosen) * targets, horizons * np.sqrt(len(usable) * targets))
