"""The combiner's work on each cell, where no gradient is needed: one pass over tiles that stay in the cache.

It computes what `Combiner.forward` does, to rounding. Arrays are [row, cell], and numbers stay in float32.
"""

import numpy as np
from numpy import float32

from ssol.compiled import compiled, inner
from ssol.nets.quantiles import KNOT_SPACING, KNOTS

SILENT = -1e4
"""The logit of an expert that came after the weights."""
_TILE, _BLOCK, _MIDDLE = 192, 8, KNOTS // 2
_0, _1, _2 = np.arange(3, dtype=float32)
_SERIES = tuple(float32(1 / factorial) for factorial in (720, 120, 24, 6, 2, 1, 1))
_LOG_TWO = float32(np.log(2))


@inner
def _stacked(parts: tuple[np.ndarray, ...], first: int, stop: int, width: int) -> np.ndarray:
    """These columns of all the parts' rows."""
    height = 0
    for part in parts:
        height += len(part)
    stack, height = np.zeros((height, width), float32), 0
    for part in parts:
        for row in range(len(part)):
            source, target = part[row, first:stop], stack[height + row]
            for cell in range(len(source)):
                target[cell] = source[cell]
        height += len(part)
    return stack


@inner
def _add_product(out: np.ndarray, weights: np.ndarray, inputs: np.ndarray) -> None:
    """Two rows and a block of inputs at a time. BLAS would start threads of its own, and round by their number."""
    rows, depth = len(out) // 2 * 2, len(inputs) // _BLOCK * _BLOCK
    flat_out, flat_inputs = out.ravel(), inputs.ravel()
    for first in range(0, depth, _BLOCK):
        for row in range(0, rows, 2):
            sums, block = flat_out[row * _TILE :], flat_inputs[first * _TILE :]
            upper, lower = weights[row, first:], weights[row + 1, first:]
            for cell in range(_TILE):
                one, other = sums[cell], sums[_TILE + cell]
                for step in range(_BLOCK):
                    one += upper[step] * block[step * _TILE + cell]
                    other += lower[step] * block[step * _TILE + cell]
                sums[cell], sums[_TILE + cell] = one, other
    for row in range(len(out)):
        for step in range(depth if row < rows else 0, len(inputs)):
            weight = weights[row, step]
            for cell in range(_TILE):
                out[row, cell] += weight * inputs[step, cell]


@inner
def _within(x: float32, low: int, high: int) -> float32:
    return min(max(x, float32(low)), float32(high))


@inner
def _exp(x: float32) -> float32:
    """To float32's precision within ±60. A loop that calls the library's cannot use vector instructions."""
    x = _within(x, -60, 60)
    twos = np.rint(x * (_1 / _LOG_TWO))
    rest, total = x - twos * _LOG_TWO, _0
    for term in _SERIES:
        total = total * rest + term
    return total * np.int32((np.int32(twos) + 127) << 23).view(float32)


@inner
def _tanh(x: float32) -> float32:
    return _1 - _2 / (_exp(_2 * x) + _1)


@inner
def _weighed(logits: np.ndarray, experts: np.ndarray) -> np.ndarray:
    """The mean of the experts, by the softmax of as many logits."""
    sums = np.zeros((3, _TILE), float32)
    for row in range(len(experts)):
        for cell in range(_TILE):
            sums[2, cell] = max(sums[2, cell], logits[row, cell]) if row else logits[row, cell]
    for row in range(len(experts)):
        for cell in range(_TILE):
            weight = _exp(logits[row, cell] - sums[2, cell])
            sums[0, cell] += weight * experts[row, cell]
            sums[1, cell] += weight
    for cell in range(_TILE):
        sums[0, cell] /= sums[1, cell]
    return sums[0]


@inner
def _logits(features: np.ndarray, modulation: np.ndarray, layers: tuple[np.ndarray, ...]) -> np.ndarray:
    width = len(layers[0])
    hidden, stretch, shift = modulation[:width], modulation[width : 2 * width], modulation[2 * width : 3 * width]
    third, second = modulation[3 * width : 4 * width], np.zeros((width, _TILE), float32)
    _add_product(hidden, layers[0], features)
    for row in range(width):
        for cell in range(_TILE):
            hidden[row, cell] = max(hidden[row, cell], _0)
    _add_product(second, layers[1], hidden)
    for row in range(width):
        for cell in range(_TILE):
            hidden[row, cell] += max(shift[row, cell] + second[row, cell] * (_1 + stretch[row, cell]), _0)
    _add_product(third, layers[2], hidden)
    for row in range(width):
        for cell in range(_TILE):
            hidden[row, cell] = (hidden[row, cell] + max(third[row, cell], _0)) / _2
    _add_product(modulation[4 * width :], layers[3], hidden)
    return modulation[4 * width :]


@compiled
def weigh(
    knots: np.ndarray,
    by_series: tuple[np.ndarray, ...],
    by_cell: tuple[np.ndarray, ...],
    layers: tuple[np.ndarray, ...],
    usual_terms: np.ndarray,
    span: tuple[int, int],
) -> None:
    """Fill a `span` of the cells of `knots`. `Combiner.weighed` says what the tuples hold."""
    levels, slopes, terms, widths = len(by_series[2]), len(by_series[3]), len(by_cell[1]), len(by_cell[2])
    leads, end = knots.shape[1] // by_series[0].shape[1], min(span[1], knots.shape[1])
    for first in range(span[0], end, _TILE):
        stop = min(first + _TILE, end)
        low, high = first // leads, (stop - 1) // leads + 1
        # Each cell gets its series' numbers by a product, which is faster than looking them up.
        room = high - low if high - low < 3 else -((low - high) // _BLOCK) * _BLOCK
        numbers, owners = _stacked(by_series, low, high, room), np.zeros((room, _TILE), float32)
        for cell in range(first, stop):
            owners[cell // leads - low, cell - first] = 1
        series, cells = np.zeros((len(numbers), _TILE), float32), _stacked(by_cell, first, stop, _TILE)
        _add_product(series, numbers, owners)
        features, modulation = cells[: len(by_cell[0])], series[2 + levels + slopes :]
        logits, cells = _logits(features, modulation, layers), cells[len(features) :]
        ahead, wholes, gaps = cells[terms + widths], cells[terms + widths + 1 :], logits[-KNOTS - 2 :]
        damping, growth, shift = logits[-3], logits[-2], logits[-1]

        level = _weighed(logits, series[2 : 2 + levels])
        slope = _weighed(logits[levels:], series[2 + levels : 2 + levels + slopes])
        logits, sums = logits[levels + slopes :], np.zeros((2, _TILE), float32)
        added, width = sums[0], sums[1]
        for row in range(terms):
            for cell in range(_TILE):
                weight = usual_terms[row] + float32(1.5) * _tanh(logits[row, cell] * float32(1 / 3))
                added[cell] += weight * cells[row, cell]
        for cell in range(_TILE):
            level[cell] += slope[cell] * ahead[cell] * float32(1.5) / (_1 + _exp(_2 - _2 * damping[cell]))
            height = _within((level[cell] - series[1, cell]) * series[0, cell], -1, 4)
            added[cell] *= _1 + height / (_1 + _exp(-growth[cell]))
        for cell in range(_TILE):  # The first of the wholes is built on the effect.
            wholes[0, cell] += level[cell] + added[cell]
            logits[terms, cell] += float32(4)
        median, logits = _weighed(logits[terms:], wholes), logits[terms + len(wholes) :]
        for row in range(widths):
            for cell in range(_TILE):
                weight = _exp(_within(logits[row, cell] - float32(2.5), -12, 3))
                width[cell] += (weight if logits[row, cell] > SILENT / 2 else _0) * cells[terms + row, cell]
        for cell in range(_TILE):
            width[cell] += float32(1e-3)
            median[cell] += width[cell] * float32(8) * _tanh(shift[cell] / float32(8))

        for step in range(KNOTS):  # Outwards from the median, upwards first.
            knot, side = (_MIDDLE + step, 1) if step <= _MIDDLE else (KNOTS - 1 - step, -1)
            target, gap = knots[knot, first:stop], gaps[knot - 1 if side > 0 else knot]
            nearer, spacing = (knots[knot - side, first:stop], float32(side * KNOT_SPACING)) if step else (median, _0)
            for cell in range(len(target)):
                target[cell] = nearer[cell] + spacing * width[cell] * _exp(_within(gap[cell], -6, 5))
