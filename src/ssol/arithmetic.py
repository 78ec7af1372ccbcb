"""The matrix product and the exponential inside compiled kernels, in the widest vectors that the processor has.

Numba's own are calls to libraries: one value at a time, or with threads of their own and at half the speed.
"""

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen
from numba.extending import intrinsic
from torch import Tensor

from ssol.compiled import compiled, inner

_ROWS, _LANES = 6, 64 if "+avx512f" in codegen.get_host_cpu_features() else 16
"""A block of sums that fills the registers."""
_SERIES = tuple(np.float32(1 / factorial) for factorial in (720, 120, 24, 6, 2, 1, 1))
_LOG_TWO, _FARTHEST = np.float32(np.log(2)), np.float32(60)


@inner
def exp(x: Any) -> np.float32:
    """To float32's precision, of `x` held within ±60."""
    x = -_FARTHEST if x < -_FARTHEST else _FARTHEST if x > _FARTHEST else np.float32(x)
    twos = np.rint(x * (np.float32(1) / _LOG_TWO))
    rest, total = x - twos * _LOG_TWO, np.float32(0)
    for term in _SERIES:
        total = total * rest + term
    return total * np.int32((np.int32(twos) + 127) << 23).view(np.float32)


@intrinsic
def _add_block(_: Any, out: Any, left: Any, panel: Any, row: Any, column: Any) -> Any:
    """Add some rows of `left` times `panel` [depth, lane] to `out`, from this row and column on and within it."""

    def build(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        out, left, panel = (context.make_array(signature.args[at])(context, code, arguments[at]) for at in range(3))
        (height, width), depth = cgutils.unpack_tuple(code, out.shape), code.extract_value(left.shape, 1)
        vector, whole = ir.VectorType(ir.FloatType(), _LANES), ir.VectorType(ir.IntType(32), _LANES)

        def repeated(value: Any) -> Any:
            lone = code.insert_element(ir.VectorType(value.type, _LANES)(None), value, whole.element(0))
            return code.shuffle_vector(lone, lone, whole(None))

        def call(name: str, returns: Any, *given: Any) -> Any:
            kind = ir.FunctionType(returns, [one.type for one in given])
            return code.call(cgutils.get_or_insert_function(code.module, kind, f"llvm.{name}"), given)

        def place(array: Any, row: Any, width: Any, column: Any) -> Any:
            return code.gep(array.data, [code.add(code.mul(row, width), column)])

        # Past the end, the last row is worked out again.
        last, shape = code.sub(height, height.type(1)), f"v{_LANES}f32"
        rows = [call("smin.i64", last.type, code.add(arguments[3], last.type(at)), last) for at in range(_ROWS)]
        room = repeated(code.trunc(code.sub(width, arguments[4]), whole.element))
        mask = whole.element(4), code.icmp_signed("<", whole(list(range(_LANES))), room)
        ends = [code.bitcast(place(out, row, width, arguments[4]), vector.as_pointer()) for row in rows]
        sums = [call(f"masked.load.{shape}.p0", vector, end, *mask, vector(None)) for end in ends]
        sums = [cgutils.alloca_once_value(code, one) for one in sums]
        with cgutils.for_range(code, depth) as loop:
            lanes = code.load(code.gep(code.bitcast(panel.data, vector.as_pointer()), [loop.index]), align=4)
            for row, total in zip(rows, sums, strict=True):
                factor = repeated(code.load(place(left, row, depth, loop.index)))
                code.store(call(f"fmuladd.{shape}", vector, factor, lanes, code.load(total)), total)
        for end, total in zip(ends, sums, strict=True):
            call(f"masked.store.{shape}.p0", ir.VoidType(), code.load(total), end, *mask)

    return types.void(out, left, panel, types.int64, types.int64), build


@inner
def add_product(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """out += left @ right, all contiguous and in float32. No sum depends on what other rows and columns there are."""
    panel = np.zeros((len(right), _LANES), np.float32)
    for column in range(0, right.shape[1], _LANES):
        for step in range(len(right)):
            source = right[step, column : column + _LANES]
            for lane in range(len(source)):
                panel[step, lane] = source[lane]
        for row in range(0, len(left), _ROWS):
            _add_block(out, left, panel, row, column)


@compiled
def _add_products(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    for at in range(len(out)):
        add_product(out[at], left[at], right[at])


def as_array(tensor: Tensor) -> np.ndarray:
    """As kernels take it. It shares the tensor's memory where it can."""
    return np.ascontiguousarray(
        (tensor if tensor.is_cpu and not tensor.requires_grad else tensor.detach().cpu()).numpy()
    )


def product(left: Tensor, right: Tensor, start: Tensor | None = None) -> Tensor:
    """`start + left @ right`, for one right matrix or for one to each left one."""
    if torch.is_grad_enabled() or not left.is_cpu or left.dtype != torch.float32 or not left.numel():
        return (
            left @ right
            if start is None
            else torch.addmm(start, left, right)
            if left.ndim == 2
            else start + left @ right
        )
    first, second = as_array(left), as_array(right)
    out, second = np.empty((*first.shape[:-1], second.shape[-1]), np.float32), second.reshape(-1, *second.shape[-2:])
    out[...] = 0 if start is None else start.numpy(force=True)
    _add_products(out.reshape(len(second), -1, out.shape[-1]), first.reshape(len(second), -1, first.shape[-1]), second)
    return torch.from_numpy(out)
