"""What each cycle and each known column adds to a forecast."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from ssol.inference.cases import Stacked
from ssol.methods.forecaster.experts.arrays import picked, ratio
from ssol.methods.forecaster.experts.covariates import effects
from ssol.methods.forecaster.experts.cycles import Cycle
from ssol.nets.network import Network
from ssol.nets.windows import Windows, rest_of
from ssol.panel.grid import DAY, Grid
from ssol.prepare.special_days import HOLIDAY
from ssol.results.frames import Parts

_LENGTHS = {"hourly": DAY / 24, "daily": DAY, "weekly": 7 * DAY, "yearly": 365.25 * DAY}


def effects_of(stacked: Stacked, network: Network) -> Parts:
    """Each is [case, time, target], in the data's units."""
    parts = {_cycle_name(period, stacked.schema.grid): shape for period, shape in _cycles(stacked).items()}
    for name, effect in _effects(stacked, network):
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
    values = rest_of(windows)[..., :rows].numpy()[:, schema.drawn].reshape(-1, rows)
    seen, width = (~np.isnan(values)).astype(np.float32), len(schema.targets)
    centre = ratio(np.nansum(values, 1, keepdims=True), seen.sum(1, keepdims=True))
    rest = np.nan_to_num(values - centre)
    # Only above a floor can a cycle be a ratio to the level.
    floor = windows.floor.numpy()[:, schema.drawn].reshape(-1, 1) - centre
    if drivers := schema.encoder.width:
        known = windows.known[..., :drivers].mT.numpy().repeat(width, 0)
        rest = rest - effects(rest, seen, known, periods, leads).past
    scale = np.broadcast_to(stacked.units.scaling.scale * schema.signs, (cases, layout.channels))[
        :, None, schema.chosen
    ]
    first, clock, shapes = seen.argmax(1)[:, None], windows.clock[:, rows].numpy().repeat(width), {}
    for period in periods:
        shape = np.zeros((len(rest), layout.horizon))
        if period <= rows:
            cycle = Cycle(period, rest, seen, first, floor, clock)
            rest, shape = cycle.rest, picked(cycle.shape, cycle.folding.phases(leads))
        shapes[period] = shape.reshape(cases, width, -1).swapaxes(1, 2) * scale
    return shapes


def _effects(stacked: Stacked, network: Network) -> Iterator[tuple[str, np.ndarray]]:
    """Each is the central path with it, less that with all of them at rest.

    At rest a flag is off, a number is at its training mean, and categories are mixed as in the history.
    """
    schema, windows, horizon = stacked.schema, stacked.windows, stacked.schema.layout.horizon
    if not (schema.encoder.groups or schema.structure.terms):
        return
    unrounded = replace(stacked, units=replace(stacked.units, whole=None))
    silence = torch.zeros(len(stacked.cases), *network.noise_shape(1), device=network.device)

    def central(its: Windows) -> np.ndarray:
        return unrounded.restore(network.sample(its.to(network.device), [silence], 1))[:, 0]

    at_rest = replace(windows, known=windows.known.clone())
    for _, features, is_mixed in schema.encoder.groups:
        at_rest.known[:, -horizon:, features] = windows.known[:, :-horizon, features].mean(1, keepdim=True) * is_mixed
    if windows.gain is not None and windows.shift is not None:
        gain, shift = windows.gain.clone(), windows.shift.clone()
        gain[..., -horizon:], shift[..., -horizon:] = 1, 0
        structured, at_rest = central(at_rest), replace(at_rest, gain=gain, shift=shift)
    usual = central(at_rest)
    if windows.gain is not None:
        yield from ((label, share * (structured - usual)) for label, share in _shares(stacked))
    for name, features, _ in schema.encoder.groups:  # what the networks and the trees make of a column
        known = at_rest.known.clone()
        known[..., features] = windows.known[..., features]
        yield name, central(replace(at_rest, known=known)) - usual


def _shares(stacked: Stacked) -> Iterator[tuple[str, np.ndarray]]:
    """Each term's share [case, time, target] of the structure's effect. One that switches a series off has it all."""
    schema, structure, horizon = stacked.schema, stacked.schema.structure, stacked.schema.layout.horizon
    values = structure.values(stacked.features, stacked.windows.clock.numpy(), schema.grid)[..., -horizon:, None]
    places = schema.places([case.item_id for case in stacked.cases])
    stored = structure.sizes, structure.stops
    sizes, stops = (values * part[places][:, schema.chosen].mT[:, :, None] for part in stored)
    parts = np.where(stops.any(1, keepdims=True), stops, sizes)
    total = parts.sum(1, keepdims=True)
    labels = structure.labels(schema.encoder.feature_names, schema.grid)
    shares = np.divide(parts, total, where=total != 0, out=np.zeros_like(parts)).swapaxes(0, 1)
    for term, label, share in zip(structure.terms, labels, shares, strict=True):
        if share.any():  # The term of any holiday is one part with what the networks make of holidays.
            yield "holidays" if term.source == label == HOLIDAY else label, share
