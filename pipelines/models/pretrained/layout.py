"""The network's sizes, shared by its kernels and its torch definition."""

import numpy as np

from ..seasonal.candidates import SEASONAL_CANDIDATE_COUNT, SEASONAL_FLAG_COUNT, SEASONAL_SIZE_COUNT

STATE_SIZE = 16  # GRU units
GATE_SIZE = 3 * STATE_SIZE
HIDDEN_SIZE = 64
RECURRENT_INPUT_COUNT = 12
CONTEXT_SIZE = 32  # inputs to the head that all horizons share

# The head's inputs for one horizon are three rows of one width. In each, what needs a cycle comes last, so that a
# series without one skips it.
OFFSETS, SKILLS, SCALARS = range(3)
HEAD_ROW_COUNT = 3
PLAIN_CANDIDATE_COUNT = 12
CANDIDATE_COUNT = PLAIN_CANDIDATE_COUNT + SEASONAL_CANDIDATE_COUNT
PLAIN_SCALAR_COUNT = 12
SCALAR_COUNT = PLAIN_SCALAR_COUNT + SEASONAL_SIZE_COUNT + SEASONAL_FLAG_COUNT
COUNT_INPUT = 12  # index of the context input that is 8 / (observation count + 2)
TYPICAL_ERROR = 0.7  # the mean absolute error of a calibrated forecast, in scales
MAX_INPUT = 60.0  # inputs are clipped to this size
MAX_ADAPTER_INPUT = 3.0  # an adapter is linear, so it must not see outliers

# The outputs are a gate for each candidate, a shift of the point, and a parameter for each quantile.
QUANTILE_LEVELS = np.array([0.005, 0.025, 0.16, 0.5, 0.84, 0.975, 0.995])
QUANTILE_COUNT = len(QUANTILE_LEVELS)
MEDIAN = QUANTILE_COUNT // 2
OUTPUT_SIZE = CANDIDATE_COUNT + 1 + QUANTILE_COUNT
OUTPUT_GAIN = 0.1  # on gates and shifts, which are much smaller than the other outputs
PRIOR_GAPS = np.array([0.9, 1.1, 0.9, 0.0, 0.9, 1.1, 0.9], np.float32)  # from each quantile to its inner neighbour

WEIGHT_SHAPES = {
    "input_weights": (RECURRENT_INPUT_COUNT, GATE_SIZE),
    "input_bias": (GATE_SIZE,),
    "recurrent_weights": (STATE_SIZE, GATE_SIZE),
    "recurrent_bias": (GATE_SIZE,),
    "state_weights": (STATE_SIZE, HIDDEN_SIZE),
    "context_weights": (CONTEXT_SIZE, HIDDEN_SIZE),
    "head_weights": (HEAD_ROW_COUNT, CANDIDATE_COUNT, HIDDEN_SIZE),
    "head_bias": (HIDDEN_SIZE,),
    "hidden_weights": (HIDDEN_SIZE, HIDDEN_SIZE),
    "hidden_bias": (HIDDEN_SIZE,),
    "output_weights": (HIDDEN_SIZE, OUTPUT_SIZE),
    "output_bias": (OUTPUT_SIZE,),
}
