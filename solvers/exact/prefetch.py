"""Asking memory for a pair's rows ahead of their use. The processor cannot foresee a policy."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from solvers.compiled import inlined
from solvers.model import Dynamics

STATES_AHEAD = 8


@inlined()
def prefetch_rows(dynamics: Dynamics, pair: int) -> None:
    """Fetch the first few cache lines. Longer pairs stream by themselves, as do short ones."""
    first = dynamics.row_start[pair]
    for row in range(first, min(dynamics.row_start[pair + 1] + 7, first + 32), 8):
        prefetch(dynamics.probability, row)
        prefetch(dynamics.next_state, row)


def _typed_prefetch(_typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        flag = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, flag(0), flag(3), flag(1)])  # to read, to keep, data

    return types.void(array, types.int64), generate


# A hint never faults, so its index may lie past the end.
prefetch = intrinsic(_typed_prefetch)
