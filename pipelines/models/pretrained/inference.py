"""The network's forward pass for one tick, in single precision. A test pins it to `architecture.ResidualNetwork`."""

import math

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.jit.simd import Vector, add_product, load_vector, store_vector, sum_lanes
from tickcast.pipelines.state.columns import define_record

from .layout import (
    CANDIDATE_COUNT,
    CONTEXT_SIZE,
    GATE_SIZE,
    HEAD_ROW_COUNT,
    HIDDEN_SIZE,
    MAX_INPUT,
    MEDIAN,
    OFFSETS,
    OUTPUT_GAIN,
    OUTPUT_SIZE,
    PLAIN_CANDIDATE_COUNT,
    PRIOR_GAPS,
    QUANTILE_COUNT,
    RECURRENT_INPUT_COUNT,
    SCALAR_COUNT,
    SCALARS,
    STATE_SIZE,
)

_SHAPE_OUTPUT_COUNT = 1 + QUANTILE_COUNT  # with the shift, which fills the register
_RESET, _UPDATE, _PROPOSAL = range(3)  # the GRU's gates, in torch's order
_TANH_LIMIT = 4.97  # where the approximant reaches 1

WORKSPACE = define_record(
    inputs=(np.float32, (CANDIDATE_COUNT,)),
    from_input=(np.float32, (3, STATE_SIZE)),  # a row for each gate
    from_state=(np.float32, (3, STATE_SIZE)),
    shared=(np.float32, (HIDDEN_SIZE,)),  # the part of the first layer's sums that all horizons have in common
    hidden=(np.float32, (HIDDEN_SIZE,)),
    outputs=(np.float32, (OUTPUT_SIZE,)),
)


@kernel
def clip_inputs(inputs: Vector) -> Vector:
    return min(max(inputs, -MAX_INPUT), MAX_INPUT)


@kernel
def _squash(inputs: Vector) -> Vector:
    return inputs / math.sqrt(1 + abs(inputs))


@kernel
def _compute_tanh(x: Vector) -> Vector:
    """A Padé approximant, within 1e-4."""
    x = min(max(x, -_TANH_LIMIT), _TANH_LIMIT)
    square = x * x
    numerator = x * (135135 + square * (17325 + square * (378 + square)))
    return numerator / (135135 + square * (62370 + square * (3150 + 28 * square)))


@kernel
def _compute_gate(work: Record, gate: int) -> Vector:
    total = load_vector(work.from_input[gate], STATE_SIZE) + load_vector(work.from_state[gate], STATE_SIZE)
    return 0.5 + 0.5 * _compute_tanh(0.5 * total)


@kernel
def advance_state(weights: Record, work: Record, inputs: Array, state: Array) -> None:
    """One step of the GRU. `inputs` is clipped in place."""
    clipped = clip_inputs(load_vector(inputs, RECURRENT_INPUT_COUNT))
    store_vector(inputs, clipped)
    store_vector(work.inputs, _squash(clipped))
    bias = load_vector(weights.input_bias, GATE_SIZE)
    store_vector(work.from_input, add_product(bias, work.inputs, weights.input_weights, RECURRENT_INPUT_COUNT))
    bias = load_vector(weights.recurrent_bias, GATE_SIZE)
    store_vector(work.from_state, add_product(bias, state, weights.recurrent_weights, STATE_SIZE))
    remembered = _compute_gate(work, _RESET) * load_vector(work.from_state[_PROPOSAL], STATE_SIZE)
    proposal = _compute_tanh(load_vector(work.from_input[_PROPOSAL], STATE_SIZE) + remembered)
    store_vector(state, proposal + _compute_gate(work, _UPDATE) * (load_vector(state, STATE_SIZE) - proposal))


@kernel
def encode_tick(weights: Record, work: Record, context: Array, state: Array) -> None:
    """Fill `work.shared`. `context` is clipped in place."""
    clipped = clip_inputs(load_vector(context, CONTEXT_SIZE))
    store_vector(context, clipped)
    store_vector(work.inputs, _squash(clipped))
    total = add_product(load_vector(weights.head_bias, HIDDEN_SIZE), work.inputs, weights.context_weights, CONTEXT_SIZE)
    store_vector(work.shared, add_product(total, state, weights.state_weights, STATE_SIZE))


@kernel
def predict_horizon(weights: Record, work: Record, head: Array, has_cycle: bool, quantiles: Array) -> float:
    """Return the point and fill `quantiles`, as offsets from the ensemble's point in units of the scale."""
    total = load_vector(work.shared, HIDDEN_SIZE)
    for row in range(HEAD_ROW_COUNT):
        store_vector(work.inputs, _squash(load_vector(head[row], CANDIDATE_COUNT)))
        input_count = (SCALAR_COUNT if row == SCALARS else CANDIDATE_COUNT) if has_cycle else PLAIN_CANDIDATE_COUNT
        total = add_product(total, work.inputs, weights.head_weights[row], input_count)
    first = max(total, 0.0)
    store_vector(work.hidden, first)
    second = add_product(
        load_vector(weights.hidden_bias, HIDDEN_SIZE), work.hidden, weights.hidden_weights, HIDDEN_SIZE
    )
    store_vector(work.hidden, first + max(second, 0.0))
    outputs, bias = work.outputs, load_vector(weights.output_bias, OUTPUT_SIZE)
    store_vector(outputs, add_product(bias, work.hidden, weights.output_weights, HIDDEN_SIZE))

    gated = sum_lanes(load_vector(outputs, CANDIDATE_COUNT) * load_vector(head[OFFSETS], CANDIDATE_COUNT))
    point = OUTPUT_GAIN * (gated + outputs[CANDIDATE_COUNT])
    parameters = outputs[CANDIDATE_COUNT + 1 :]
    quantiles[MEDIAN] = point + OUTPUT_GAIN * parameters[MEDIAN]
    half = 0.5 * load_vector(outputs[CANDIDATE_COUNT:], _SHAPE_OUTPUT_COUNT)
    root = half + math.sqrt(1 + half * half)
    store_vector(work.inputs, root * root)
    for distance in range(1, MEDIAN + 1):
        below, above = MEDIAN - distance, MEDIAN + distance
        quantiles[below] = quantiles[below + 1] - PRIOR_GAPS[below] * work.inputs[1 + below]
        quantiles[above] = quantiles[above - 1] + PRIOR_GAPS[above] * work.inputs[1 + above]
    return point
