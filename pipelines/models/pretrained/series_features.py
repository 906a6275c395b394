"""The network's inputs that describe a series as a whole, and the candidates that need no cycle. All are scale-free."""

import math

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.settings.durations import DAY, HOUR
from tickcast.pipelines.state.columns import define_record

from .layout import COUNT_INPUT, TYPICAL_ERROR

_MEAN_RATES = np.array([0.4, 0.1, 0.02, 0.004])
_DRIFT_RATES = np.array([0.35, 0.08, 0.012])
DRIFT_DAMPINGS = (0.6, 0.85, 0.97, 0.997)  # per step, of the latest change and of each drift
_ZERO_RATES = np.array([0.15, 0.02])
_SIZE_RATE = 0.04
_FAST_SIZE_RATE = 0.2
_MOMENT_RATE = 0.006
_MAX_CHANGE = 8.0  # mean absolute changes; a larger one moves the averages no further
_INTERVAL_CLASSES = np.array([HOUR // 2, DAY // 2, 3 * DAY, 20 * DAY, 45 * DAY])  # upper ends; one more lies beyond
_KIND_COUNT = 4
_WARM_UP_MOVES = 5  # changes before their mean size is reliable enough to clip by
_MAX_OUTLIER_RUN = 2  # a longer run of clipped values is a level shift
_MOMENT_PRIOR_COUNT = 10  # shrinks the first moments towards 0
_MAX_PRODUCT = 4.0  # bounds what one pair of changes adds to an autocovariance
_SALE_SIZE_RATE = 0.15
_RECURRENT_CANDIDATES = (2, 11, 13, 15, 21, 25)  # the GRU reads an average, the regression and four seasonal ones

SERIES_SUMMARY = define_record(
    count=np.int64,
    recent=(np.float64, (3,)),  # the latest values, newest first
    move_count=np.int64,
    move_size=np.float64,  # mean absolute change, of those that were not 0
    change=np.float64,  # the latest, clipped
    clipped_run=np.int64,
    means=(np.float64, (len(_MEAN_RATES),)),
    drifts=(np.float64, (len(_DRIFT_RATES),)),
    zero_shares=(np.float64, (len(_ZERO_RATES),)),
    unchanged_share=np.float64,
    rising_share=np.float64,
    zero_run=np.int64,
    unchanged_run=np.int64,
    sale_size=np.float64,
    smallest_sale=np.float64,
    fast_move_size=np.float64,
    fast_error_size=np.float64,
    change_square=np.float64,  # this and the next three are in units of `move_size`
    change_products=(np.float64, (2,)),  # with the previous change, and with the medium drift before it
    change_skew=np.float64,
    low=np.float64,  # extremes that decay towards the slow mean
    high=np.float64,
    has_been_negative=np.bool_,
)


@kernel
def update_summary(summary: Record, value: float) -> None:
    recent, means = summary.recent, summary.means
    summary.count += 1
    summary.has_been_negative |= value < 0
    if summary.count == 1:
        recent[0] = recent[1] = value
    change = value - recent[0]
    recent[2], recent[1], recent[0] = recent[1], recent[0], value
    limit = _MAX_CHANGE * summary.move_size if summary.move_count > _WARM_UP_MOVES else math.inf
    previous_change = summary.change
    summary.change = min(max(change, -limit), limit)
    if change != 0:
        summary.move_count += 1
        summary.move_size += max(_SIZE_RATE, 1 / summary.move_count) * (abs(summary.change) - summary.move_size)
    summary.clipped_run = summary.clipped_run + 1 if abs(value - means[0]) > limit else 0
    clipped = value if summary.clipped_run > _MAX_OUTLIER_RUN else min(max(value, means[0] - limit), means[0] + limit)
    first_rate = 1 / summary.count
    summary.fast_move_size += max(_FAST_SIZE_RATE, first_rate) * (abs(summary.change) - summary.fast_move_size)
    if summary.move_size > 0:
        rate, unit_change = (
            max(_MOMENT_RATE, 1 / (summary.count + _MOMENT_PRIOR_COUNT)),
            summary.change / summary.move_size,
        )
        summary.change_square += rate * (unit_change**2 - summary.change_square)
        summary.change_skew += rate * (unit_change * abs(unit_change) - summary.change_skew)
        for j, earlier in enumerate((previous_change, 3 * summary.drifts[1])):
            product = min(max(unit_change * earlier / summary.move_size, -_MAX_PRODUCT), _MAX_PRODUCT)
            summary.change_products[j] += rate * (product - summary.change_products[j])
    extreme_rate = _MOMENT_RATE if summary.count > 1 else 1.0
    summary.low = min(summary.low + extreme_rate * (clipped - summary.low), clipped)
    summary.high = max(summary.high + extreme_rate * (clipped - summary.high), clipped)
    for speed, rate in enumerate(_MEAN_RATES):
        means[speed] += max(rate, first_rate) * (clipped - means[speed])
    for speed, rate in enumerate(_DRIFT_RATES):
        summary.drifts[speed] += max(rate, first_rate) * (summary.change - summary.drifts[speed])
    for speed, rate in enumerate(_ZERO_RATES):
        summary.zero_shares[speed] += max(rate, first_rate) * ((value == 0) - summary.zero_shares[speed])
    summary.unchanged_share += max(_SIZE_RATE, first_rate) * ((change == 0) - summary.unchanged_share)
    summary.rising_share += max(_ZERO_RATES[1], first_rate) * (np.sign(change) - summary.rising_share)
    summary.zero_run = summary.zero_run + 1 if value == 0 else 0
    summary.unchanged_run = summary.unchanged_run + 1 if change == 0 else 0
    if value != 0:
        summary.sale_size += (_SALE_SIZE_RATE if summary.sale_size else 1.0) * (abs(clipped) - summary.sale_size)
        summary.smallest_sale = min(summary.smallest_sale or math.inf, abs(value))


@kernel
def observe_error(summary: Record, error: float) -> None:
    summary.fast_error_size += _FAST_SIZE_RATE * (abs(error) - summary.fast_error_size)


@kernel
def write_plain_candidates(
    summary: Record, latest: float, drift_steps: Array, point: float, per_scale: float, offsets: Array
) -> None:
    """Write the first nine candidates, as offsets from the ensemble's `point` in units of the scale."""
    recent, to_latest = summary.recent, latest - point
    offsets[0] = to_latest * per_scale
    for speed in range(3):
        offsets[1 + speed] = (summary.means[speed + 1] - point) * per_scale
        offsets[4 + speed] = (to_latest + summary.drifts[speed] * drift_steps[speed + 1]) * per_scale
    offsets[7] = (to_latest + summary.change * drift_steps[0]) * per_scale
    median = max(min(latest, recent[1]), min(max(latest, recent[1]), recent[2]))
    offsets[8] = ((median + summary.means[0]) / 2 - point) * per_scale


@kernel
def write_context(summary: Record, observation: Record, kind_index: int, per_scale: float, context: Array) -> None:
    """The factors bring each input to about unit size. The pretrained weights depend on them and on the order."""
    for j in range(len(context)):
        context[j] = 0.0
    context[kind_index] = 1.0
    interval_class = 0
    for upper_end in _INTERVAL_CLASSES:
        interval_class += observation.interval > upper_end
    context[_KIND_COUNT + interval_class] = 1.0
    context[10] = observation.closed_weekdays != 0
    context[11] = 3 / math.sqrt(summary.count + 2)
    context[COUNT_INPUT] = 8 / (summary.count + 2)
    context[13] = summary.zero_shares[0]
    context[14] = summary.zero_shares[1]
    context[15] = summary.unchanged_share
    context[16] = summary.rising_share
    context[17] = summary.zero_run * (1 - summary.zero_shares[1]) / 2  # about half the sales that were missed
    context[18] = summary.unchanged_run / 10
    context[19] = summary.sale_size * per_scale / 3
    context[20] = summary.move_size * per_scale
    context[21] = summary.has_been_negative
    context[22] = 2 * (observation.value - summary.means[2]) / (abs(summary.means[2]) + 1 / per_scale)
    context[23] = summary.clipped_run
    context[24] = summary.fast_move_size * per_scale
    context[25] = 2 * summary.fast_error_size * per_scale
    context[26] = summary.change_square / 2
    context[27] = 4 * summary.change_products[0]
    context[28] = 4 * summary.change_products[1]
    context[29] = 3 * summary.change_skew
    context[30] = (2 * observation.value - summary.low - summary.high) / (summary.high - summary.low + 1 / per_scale)
    context[31] = min(summary.smallest_sale * per_scale, 4.0)


@kernel
def write_recurrent_inputs(
    summary: Record, error: float, per_scale: float, scale_ratio: float, offsets: Array, inputs: Array
) -> None:
    """`error` and `offsets` are those of the one-step forecast of the latest value, in units of its scale."""
    inputs[0] = error
    inputs[1] = abs(error) - TYPICAL_ERROR
    inputs[2] = (summary.recent[0] - summary.recent[1]) * per_scale
    inputs[3] = summary.zero_run > 0
    inputs[4] = summary.unchanged_run > 0
    inputs[5] = 3 * (scale_ratio - 1) / (scale_ratio + 1)
    for j, candidate in enumerate(_RECURRENT_CANDIDATES):
        inputs[6 + j] = offsets[candidate]
