"""Telling a stored description from one that no fit could have written. Each check raises ValueError with the cause."""

import json
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ssol.config import TASKS, Settings
from ssol.prepare.calendar import calendar_width
from ssol.prepare.planning import MAX_WINDOW
from ssol.prepare.schema import Schema

Module = TypeVar("Module", bound=nn.Module)

_MOST_CYCLES, _MOST_PERIODS = 8, 2
# A network also makes a few constants that are not stored.
_SPARE_TENSORS, _SPARE_CELLS = 64, 1_000_000
_declared: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def parse(text: str) -> Any:
    def finite(number: str) -> float:
        if not math.isfinite(float(number)):
            raise ValueError(f"it holds the number {number[:20]}")
        return float(number)

    return json.loads(text, parse_float=finite, parse_constant=finite)


def check_types(part: Any) -> None:
    """Of a dataclass's fields, against their annotations."""
    for name, kind in _declared(type(part)).items():
        if name in vars(part) and not _is(getattr(part, name), kind):
            raise ValueError(f"{name!r} is of the wrong type")


def _is(value: Any, kind: Any) -> bool:
    container, inner = get_origin(kind), get_args(kind)
    if container is UnionType:
        return any(_is(value, one) for one in inner)
    if container is dict:
        return isinstance(value, dict) and all(_is(one, inner[1]) for one in value.values())
    if container in (list, tuple):
        return isinstance(value, container) and all(_is(one, inner[0]) for one in value)
    if kind in (int, float):
        return type(value) in (int, kind)
    if is_dataclass(value):
        check_types(value)
    return isinstance(value, kind)


def check_schema(schema: Schema) -> None:
    check_types(schema)
    layout, scaling, bounds, channels = schema.layout, schema.scaling, schema.bounds, schema.channels
    encoder = schema.encoder
    by_channel = [bounds.automatic, bounds.never_negative, *bounds.limits, *(vars(scaling).values() if scaling else ())]
    faults = {
        "it does not describe every channel": {np.shape(one) for one in (channels, *by_channel)}
        != {(layout.channels,)},
        "a channel is named twice": any(len(set(names)) < len(names) for names in (channels, schema.targets)),
        "the targets are not among the channels": not schema.targets or not {*schema.targets} <= {*channels},
        "the task does not go with the horizon": layout.task not in TASKS
        or (layout.task == "forecast") != bool(layout.horizon),
        "the window is out of range": not (0 < layout.lookback <= MAX_WINDOW and 0 <= layout.horizon <= MAX_WINDOW),
        "the cycles are out of range": not _are_cycles(layout.cycles),
        "the step does not go with the layout": layout.anchored != (schema.grid.freq is not None),
        "it does not describe every known column": layout.known != encoder.width + calendar_width(schema.calendar)
        or {*encoder.columns} != {*schema.reading.known},
        "a known column's scale is not above zero": any(one["scale"] <= 0 for one in encoder.to_json()["columns"]),
        "the scaling does not go with the layout": layout.pooled != (scaling is None),
        "the prior does not go with the layout": not _suits_prior(schema),
    }
    if cause := next((cause for cause, found in faults.items() if found), None):
        raise ValueError(cause)
    if scaling and not (np.isfinite([scaling.centre, scaling.scale]).all() and (scaling.scale > 0).all()):
        raise ValueError("a channel lacks a centre, or a scale above zero")
    if scaling and scaling.constant.dtype != bool:
        raise ValueError("'constant' is of the wrong type")


def _suits_prior(schema: Schema) -> bool:
    layout = schema.layout
    if not layout.pretrained:
        return not any((layout.periods, layout.drivers, layout.table_lookback, layout.items, schema.counts))
    return (
        layout.task == "forecast"
        and _are_cycles(layout.periods, _MOST_PERIODS)
        and layout.drivers == schema.encoder.width
        and 0 <= layout.table_lookback <= layout.lookback
        and (layout.items, layout.channels) == (len(schema.items), len(schema.counts))
    )


def check_settings(settings: Settings) -> None:
    """Of those that cost time without adding weights."""
    if settings.denoiser.wavelet_level > MAX_WINDOW:
        raise ValueError("the wavelet level is out of range")


def _are_cycles(periods: Collection[float], most: int = _MOST_CYCLES) -> bool:
    return len(periods) <= most and all(2 <= period <= MAX_WINDOW for period in periods)


class _Allowance(TorchFunctionMode):
    """Counts the tensors that this thread makes, and refuses one too many before it takes any memory.

    Building on the device `meta` would serve too, but makes torch import its compiler, which takes seconds.
    """

    def __init__(self, tensors: int, cells: int) -> None:
        super().__init__()
        self.tensors, self.cells = tensors, cells

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.empty, torch.zeros, torch.ones):
            self.tensors -= 1
            self.cells -= math.prod(args if isinstance(args[0], int) else args[0])
            if self.tensors < 0 or self.cells < 0:
                raise ValueError("it describes a larger network than the weights hold")
        return func(*args, **kwargs or {})


def with_weights(build: Callable[[], Module], weights: Mapping[str, Tensor]) -> Module:
    """The network that `build` makes, if these are its weights. It never grows much larger than they are."""
    with _Allowance(len(weights) + _SPARE_TENSORS, sum(map(Tensor.numel, weights.values())) + _SPARE_CELLS):
        network = build()
    shapes = [{(name, one.shape) for name, one in tensors.items()} for tensors in (network.state_dict(), weights)]
    if misfits := shapes[0] ^ shapes[1]:
        raise ValueError(f"the weights do not fit it at {min(misfits)[0]!r}")
    network.load_state_dict(weights)
    return network
