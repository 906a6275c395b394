"""Exact rolling quantiles, from a ring buffer of the latest values and a sorted copy."""

from ..batches import Array
from ..jit.compilation import kernel


@kernel
def insert_value(ring_buffer: Array, sorted_values: Array, count: int, value: float) -> None:
    """Insert `value` after `count` earlier values. If `ring_buffer` is full, evict the oldest."""
    size, index = min(count + 1, len(ring_buffer)), min(count, len(ring_buffer) - 1)
    if count >= len(ring_buffer):
        index = 0
        while sorted_values[index] < ring_buffer[count % len(ring_buffer)]:
            index += 1
    while index > 0 and sorted_values[index - 1] > value:
        sorted_values[index] = sorted_values[index - 1]
        index -= 1
    while index < size - 1 and sorted_values[index + 1] < value:
        sorted_values[index] = sorted_values[index + 1]
        index += 1
    sorted_values[index] = ring_buffer[count % len(ring_buffer)] = value


@kernel
def compute_quantile(sorted_values: Array, count: int, quantile_level: float) -> float:
    """Interpolate linearly between the two nearest order statistics, as NumPy does by default."""
    last_index = min(count, len(sorted_values)) - 1
    lower_index = int(quantile_level * last_index)
    return sorted_values[lower_index] + (quantile_level * last_index - lower_index) * (
        sorted_values[min(lower_index + 1, last_index)] - sorted_values[lower_index]
    )
