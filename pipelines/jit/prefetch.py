"""A numba intrinsic for the processor's prefetch instruction."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LINE_BYTES = 64  # the size of a cache line

# The arguments of llvm.prefetch after the address.
_WRITE_ACCESS = 1
_MAX_LOCALITY = 3
_DATA_CACHE = 1


@intrinsic
def prefetch_line(typing_context: Any, address: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        options = [cgutils.int32_t(option) for option in (_WRITE_ACCESS, _MAX_LOCALITY, _DATA_CACHE)]
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *(option.type for option in options)])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], function_type)
        builder.call(function, [builder.inttoptr(arguments[0], cgutils.voidptr_t), *options])

    return types.void(types.intp), generate_code
