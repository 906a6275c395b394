"""The validated ticks that enter the stages."""

from dataclasses import dataclass, fields

from ..batches import MAX_VALUE, NAT, Array
from ..jit.compilation import kernel


@dataclass(slots=True, kw_only=True)
class InputBatch:
    index: Array  # in the caller's input
    series: Array
    time: Array
    time_us: Array  # `time` as int64, for kernels
    value: Array
    rows: Array
    is_observed: Array
    units: Array
    stored_value: Array  # `value` / `units`; the same object as `value` if all units are 1
    features: Array | None = None  # the covariates and the learners' other inputs [tick, channel]
    bars: Array | None = None  # [tick, BAR_INPUTS], in stored units

    def __getitem__(self, mask: Array) -> InputBatch:
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return InputBatch(**{name: column[mask] for name, column in columns.items() if column is not None})


@kernel
def mark_valid_ticks(times: Array, values: Array, is_valid: Array) -> bool:
    """Set `is_valid` for the ticks that have a time and a value within MAX_VALUE. Return whether all are valid."""
    valid_count = 0
    for i, value in enumerate(values):
        is_valid[i] = abs(value) <= MAX_VALUE and times[i] != NAT
        valid_count += is_valid[i]
    return valid_count == len(values)
