"""Single-precision SIMD vectors as values in kernels. numba's loop vectoriser cannot keep a layer's sums in registers.

A vector comes from `load_vector`. It supports + - * /, `abs`, `min`, `max` and `math.sqrt`, with a scalar or a vector
of its width as the other operand. Arrays must be contiguous float32, and widths must be constants.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

type Vector = Any
_ALIGNMENT = 4  # bytes that an array's data is known to be aligned to
_MAX_LANES = 8


class _VectorType(types.Type):
    """An array of registers. LLVM would split one long vector into scalars between basic blocks."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector{width}")

    @property
    def llvm_type(self) -> ir.ArrayType:
        lanes = math.gcd(self.width, _MAX_LANES)
        return ir.ArrayType(ir.VectorType(ir.FloatType(), lanes), self.width // lanes)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        super().__init__(manager, vector_type, vector_type.llvm_type)


def _are_float32_buffers(*arrays: Any) -> bool:
    return all(
        isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C" for array in arrays
    )


def _get_data(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    return context.make_array(array_type)(context, builder, array).data


def _locate_registers(builder: Any, data: Any, vector_type: _VectorType) -> list[Any]:
    first = builder.bitcast(data, vector_type.llvm_type.element.as_pointer())
    return [builder.gep(first, [cgutils.int32_t(index)]) for index in range(vector_type.llvm_type.count)]


def _load_registers(builder: Any, data: Any, vector_type: _VectorType) -> list[Any]:
    return [builder.load(pointer, align=_ALIGNMENT) for pointer in _locate_registers(builder, data, vector_type)]


def _broadcast(builder: Any, scalar: Any, vector_type: _VectorType) -> list[Any]:
    register_type = vector_type.llvm_type.element
    first_lane = builder.insert_element(register_type(ir.Undefined), scalar, cgutils.int32_t(0))
    mask = ir.VectorType(cgutils.int32_t, register_type.count)(None)
    return [builder.shuffle_vector(first_lane, first_lane, mask)] * vector_type.llvm_type.count


def _call_llvm(builder: Any, name: str, *arguments: Any, **options: Any) -> Any:
    """The intrinsic's result has the type of its first argument."""
    function_type = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(
        builder.module, function_type, f"llvm.{name}.v{arguments[-1].type.count}f32"
    )
    return builder.call(function, arguments, **options)


@intrinsic(prefer_literal=True)
def load_vector(typing_context: Any, array: Any, width: Any) -> Any:
    """The first `width` numbers of `array`."""
    if not (_are_float32_buffers(array) and isinstance(width, types.IntegerLiteral)):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = _get_data(context, builder, array, arguments[0])
        return cgutils.pack_array(builder, _load_registers(builder, data, signature.return_type))

    return _VectorType(width.literal_value)(array, width), generate


@intrinsic
def store_vector(typing_context: Any, array: Any, vector: Any) -> Any:
    """Write `vector` to the start of `array`."""
    if not (_are_float32_buffers(array) and isinstance(vector, _VectorType)):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = _locate_registers(builder, _get_data(context, builder, array, arguments[0]), vector)
        for register, pointer in zip(cgutils.unpack_tuple(builder, arguments[1]), pointers, strict=True):
            builder.store(register, pointer, align=_ALIGNMENT)

    return types.void(array, vector), generate


@intrinsic
def sum_lanes(typing_context: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        register = reduce(builder.fadd, cgutils.unpack_tuple(builder, arguments[0]))
        return _call_llvm(builder, "vector.reduce.fadd", ir.FloatType()(0), register, fastmath=("reassoc",))

    return types.float32(vector), generate


@intrinsic
def add_product(typing_context: Any, total: Any, inputs: Any, weights: Any, row_count: Any) -> Any:
    """`total + inputs[:row_count] @ weights[:row_count]`. A row of `weights` is as wide as `total`."""
    if not (_are_float32_buffers(inputs, weights) and isinstance(total, _VectorType)):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = [
            cgutils.alloca_once_value(builder, register) for register in cgutils.unpack_tuple(builder, arguments[0])
        ]
        input_data = _get_data(context, builder, inputs, arguments[1])
        weight_data = _get_data(context, builder, weights, arguments[2])
        with cgutils.for_range(builder, arguments[3]) as loop:
            row_data = builder.gep(weight_data, [builder.mul(loop.index, loop.index.type(total.width))])
            factors = _broadcast(builder, builder.load(builder.gep(input_data, [loop.index])), total)
            for pointer, factor, row in zip(sums, factors, _load_registers(builder, row_data, total), strict=True):
                builder.store(_call_llvm(builder, "fmuladd", factor, row, builder.load(pointer)), pointer)
        return cgutils.pack_array(builder, [builder.load(pointer) for pointer in sums])

    return total(total, inputs, weights, types.intp), generate


def _define_unary(function: Callable[..., Any], llvm_name: str) -> None:
    type_callable(function)(lambda context: lambda operand: operand if isinstance(operand, _VectorType) else None)

    @lower_builtin(function, _VectorType)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        registers = cgutils.unpack_tuple(builder, arguments[0])
        return cgutils.pack_array(builder, [_call_llvm(builder, llvm_name, register) for register in registers])


def _define_binary(function: Callable[..., Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    def infer_result(left: Any, right: Any) -> Any:
        others = {operand for operand in (left, right) if not isinstance(operand, types.Number)}
        return others.pop() if [type(operand) for operand in others] == [_VectorType] else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = (
            cgutils.unpack_tuple(builder, value)
            if isinstance(operand, _VectorType)
            else _broadcast(builder, context.cast(builder, value, operand, types.float32), signature.return_type)
            for value, operand in zip(arguments, signature.args, strict=True)
        )
        return cgutils.pack_array(builder, [emit(builder, *pair) for pair in zip(left, right, strict=True)])

    type_callable(function)(lambda context: infer_result)
    for operands in ((_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)):
        lower_builtin(function, *operands)(generate)


_define_unary(abs, "fabs")
_define_unary(math.sqrt, "sqrt")
_define_binary(operator.add, ir.IRBuilder.fadd)
_define_binary(operator.sub, ir.IRBuilder.fsub)
_define_binary(operator.mul, ir.IRBuilder.fmul)
_define_binary(operator.truediv, ir.IRBuilder.fdiv)
# A NaN on the left gives the right operand, so clipping to constants removes it.
_define_binary(min, lambda builder, left, right: builder.select(builder.fcmp_ordered("<", left, right), left, right))
_define_binary(max, lambda builder, left, right: builder.select(builder.fcmp_ordered(">", left, right), left, right))
