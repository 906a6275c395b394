"""The residual net's weight layout and compiled inference step. A test pins the step to `recurrent`.

The net reads one standardized residual at a time and predicts the next. Gates are in torch's order.
"""

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.state.columns import define_record

f32 = np.float32

UNITS = 8
GATE_WIDTH = 4 * UNITS  # an LSTM has four gates; a GRU has three, and keeps its candidate's input apart

WEIGHTS = define_record(
    input=(np.float32, (GATE_WIDTH,)),
    bias=(np.float32, (GATE_WIDTH,)),
    recurrent=(np.float32, (UNITS, GATE_WIDTH)),
    head=(np.float32, (UNITS,)),
)

ACTIVATIONS = define_record(hidden=(np.float32, (UNITS,)), cell=(np.float32, (UNITS,)))


@kernel
def _tanh(x: np.float32) -> np.float32:
    """Lambert's continued fraction to nine terms: within 1e-5, and unlike libm's it vectorizes."""
    x = min(max(x, f32(-6.3)), f32(6.3))
    x2 = x * x
    numerator = x * (f32(34459425) + x2 * (f32(4729725) + x2 * (f32(135135) + x2 * (f32(990) + x2))))
    return numerator / (f32(34459425) + x2 * (f32(16216200) + x2 * (f32(945945) + x2 * (f32(13860) + x2 * f32(45)))))


@kernel
def _sigmoid(x: np.float32) -> np.float32:
    return f32(0.5) + f32(0.5) * _tanh(f32(0.5) * x)


@kernel
def predict_residual(is_lstm: bool, weights: Record, state: Record, residual: float, gates: Array) -> float:
    """Read one standardized residual and predict the next. `gates` is scratch space."""
    for g in range(GATE_WIDTH):
        total = weights.bias[g] + weights.input[g] * f32(residual)
        for j in range(UNITS):
            total += state.hidden[j] * weights.recurrent[j, g]
        gates[g] = total
    for g in range(2 * UNITS):
        gates[g] = _sigmoid(gates[g])
    if is_lstm:
        for j in range(UNITS):
            state.cell[j] = gates[UNITS + j] * state.cell[j] + gates[j] * _tanh(gates[2 * UNITS + j])
            state.hidden[j] = _sigmoid(gates[3 * UNITS + j]) * _tanh(state.cell[j])
    else:
        for j in range(UNITS):
            candidate = _tanh(gates[3 * UNITS + j] + gates[j] * gates[2 * UNITS + j])
            state.hidden[j] = candidate + gates[UNITS + j] * (state.hidden[j] - candidate)
    prediction = 0.0
    for j in range(UNITS):
        prediction += weights.head[j] * state.hidden[j]
    return prediction
