"""Taking a table's structure out of windows, and putting it back on quantiles."""

from typing import Any

import torch
from torch import Tensor

from ssol.nets.windows import Windows

_LEAST_GAIN = 0.2
"""Below this a row says little of what the series would have been."""
_OFF = 1e-3


def without_structure(values: Tensor, gain: Any, shift: Any, zero: Any) -> Tensor:
    return (zero + (values - shift - zero) / gain).masked_fill(gain < _LEAST_GAIN, torch.nan)


def rest_of(windows: Windows) -> Tensor:
    values = windows.values
    return values if windows.gain is None else without_structure(values, windows.gain, windows.shift, windows.zero)


def with_structure(knots: Tensor, windows: Windows, rows: Tensor | slice) -> Tensor:
    """Quantiles [window, knot, channel, row] of the rest, at these rows, as those of the series."""
    if windows.gain is None or windows.shift is None or windows.zero is None:
        return knots
    gain, zero = windows.gain[..., rows], windows.zero
    # Just under a floor at zero, so that a series which is off comes out as exactly that.
    shift = zero + windows.shift[..., rows] - _OFF * ((gain == 0) & (windows.floor == zero))
    return torch.addcmul(shift[:, None], knots - zero[:, None], gain[:, None])
