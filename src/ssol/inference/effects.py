"""What each cycle and each known column adds to a batch of forecasts."""

from dataclasses import replace

import numpy as np
import torch

from ssol.inference.cases import Stacked
from ssol.methods.forecaster.experts.arithmetic import picked, ratio
from ssol.methods.forecaster.experts.cycles import Cycle
from ssol.methods.forecaster.experts.drivers import effects
from ssol.nets.network import Network
from ssol.panel.grid import DAY, Grid
from ssol.results.explanation import Parts

_LENGTHS = {"hourly": DAY / 24, "daily": DAY, "weekly": 7 * DAY, "yearly": 365.25 * DAY}


def effects_of(stacked: Stacked, network: Network) -> Parts:
    """Each is [case, time, target], in the data's units."""
    parts = {_cycle_name(period, stacked.schema.grid): shape for period, shape in _cycles(stacked).items()}
    for name, effect in _known_effects(stacked, network):
        parts[name] = parts.get(name, 0) + effect
    return parts


def _cycle_name(period: float, grid: Grid) -> str:
    if grid.open_steps and period in grid.calendar_cycles():
        return "weekly cycle" if period == len(grid.open_steps) else "daily cycle"
    length = 0 if grid.open_steps or grid.freq is None else period * grid.step.length
    named = (f"{name} cycle" for name, usual in _LENGTHS.items() if abs(length / usual - 1) < 0.02)
    return next(named, f"cycle of {period:g} steps")


def _cycles(stacked: Stacked) -> dict[float, np.ndarray]:
    """The steady shapes that the prior's experts find in the history, once the known columns' work is taken out."""
    schema, windows, layout = stacked.schema, stacked.windows, stacked.schema.layout
    periods, leads = schema.periods, np.arange(layout.horizon)
    rows, cases = windows.values.shape[-1] - layout.horizon, len(stacked.cases)
    values = windows.values[..., :rows].numpy()[:, schema.drawn].reshape(-1, rows)
    seen, width = (~np.isnan(values)).astype(np.float32), len(schema.targets)
    centre = ratio(np.nansum(values, 1, keepdims=True), seen.sum(1, keepdims=True))
    rest = np.nan_to_num(values - centre)
    # Only above a floor can a cycle be a ratio to the level.
    floor = windows.floor.numpy()[:, schema.drawn].reshape(-1, 1) - centre
    if drivers := schema.encoder.width:
        known = windows.known[..., :drivers].mT.numpy().repeat(width, 0)
        rest = rest - effects(rest, seen, known, periods, leads).past
    scale = np.broadcast_to(stacked.units.scaling.scale, (cases, layout.channels))[:, None, schema.chosen]
    first, clock, shapes = seen.argmax(1)[:, None], windows.clock[:, rows].numpy().repeat(width), {}
    for period in periods:
        shape = np.zeros((len(rest), layout.horizon))
        if period <= rows:
            cycle = Cycle(period, rest, seen, first, floor, clock)
            rest, shape = rest - cycle.steady * seen, picked(cycle.shape, cycle.folding.phases(leads))
        shapes[period] = shape.reshape(cases, width, -1).swapaxes(1, 2) * scale
    return shapes


def _known_effects(stacked: Stacked, network: Network) -> list[tuple[str, np.ndarray]]:
    """The central path with one column's real future, less that with every column at rest.

    At rest a flag is off, a number is at its training mean, and categories are mixed as in the history.
    """
    schema, windows, horizon = stacked.schema, stacked.windows, stacked.schema.layout.horizon
    if not (groups := schema.encoder.groups):
        return []
    unrounded, resting = replace(stacked, units=replace(stacked.units, whole=None)), windows.known.clone()
    for _, features, is_mixed in groups:
        resting[:, -horizon:, features] = resting[:, :-horizon, features].mean(1, keepdim=True) * is_mixed
    silence = torch.zeros(len(stacked.cases), *network.noise_shape(1), device=network.device)

    def central(features: slice) -> np.ndarray:
        known = resting.clone()
        known[..., features] = windows.known[..., features]
        return unrounded.restore(network.sample(replace(windows, known=known).to(network.device), [silence], 1))[:, 0]

    usual = central(slice(0))
    return [(name, central(features) - usual) for name, features, _ in groups]
