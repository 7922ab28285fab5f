"""Zero-copy access to columns from kernels, through an (address, stride, type code) triple.

One compiled kernel then serves every dtype and memory layout. The caller must keep the arrays alive.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mdltree.runtime.jit import inline_jit

ColumnPointer = tuple[int, int, int]

_FLOAT64, _FLOAT32, _INT32 = range(3)
_TYPE_CODES = {np.dtype(np.float64): _FLOAT64, np.dtype(np.float32): _FLOAT32, np.dtype(np.int32): _INT32}


def _make_load_intrinsic(value_type: Any) -> Any:
    """Return an intrinsic that loads a `value_type` from an address, which may be unaligned."""

    def load_value(_typing_context: Any, address: Any) -> Any:
        def generate_code(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            pointer = builder.inttoptr(arguments[0], context.get_value_type(value_type).as_pointer())
            return builder.load(pointer, align=1)

        return value_type(types.int64), generate_code

    return intrinsic(load_value)


_load_float64 = _make_load_intrinsic(types.float64)
_load_float32 = _make_load_intrinsic(types.float32)
_load_int32 = _make_load_intrinsic(types.int32)


def _define_prefetch(_typing_context: Any, address: Any) -> Any:
    """Prefetch the cache line at `address`. This is only a hint, and cannot fault."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer_type, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [pointer_type, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer_type], function_type)
        read_access, max_locality, data_cache = int32(0), int32(3), int32(1)
        pointer = builder.inttoptr(arguments[0], pointer_type)
        builder.call(function, [pointer, read_access, max_locality, data_cache])

    return types.void(types.int64), generate_code


prefetch: Callable[[int], None] = intrinsic(_define_prefetch)  # type: ignore[assignment]


def build_column_pointers(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Return a matrix with one (address, stride, type code) row per array."""
    rows = [(array.ctypes.data, array.strides[0], _TYPE_CODES[array.dtype]) for array in arrays]
    return np.array(rows, np.int64).reshape(-1, 3)


@inline_jit
def get_column_pointer(pointers: np.ndarray, column: int) -> ColumnPointer:
    """Call this outside loops: the compiler cannot prove that a loop does not modify `pointers`."""
    return pointers[column, 0], pointers[column, 1], pointers[column, 2]


@inline_jit
def prefetch_value(pointer: ColumnPointer, row: int) -> None:
    """Prefetch the value at `row`, which may be out of bounds."""
    prefetch(pointer[0] + row * pointer[1])


@inline_jit
def read_value(pointer: ColumnPointer, row: int) -> float:
    address, stride, type_code = pointer
    if type_code == _FLOAT64:
        return _load_float64(address + row * stride)
    if type_code == _FLOAT32:
        return np.float64(_load_float32(address + row * stride))
    return np.float64(_load_int32(address + row * stride))
