"""Weights as a file of named arrays, and as one record for the kernels."""

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.settings.weights_file import SHIPPED_WEIGHTS_PATH, read_weights
from tickcast.pipelines.state.columns import define_record

from .layout import WEIGHT_SHAPES

__all__ = ["SHIPPED_WEIGHTS_PATH", "pack_weights", "read_weights"]

_WEIGHTS = define_record(**{name: (np.float32, shape) for name, shape in WEIGHT_SHAPES.items()})
_CACHE_LINE_BYTES = 64


def pack_weights(weights: dict[str, Array]) -> Array:
    """Return one record that starts on a cache line, so that no vector load straddles two."""
    buffer = np.zeros(_WEIGHTS.itemsize + _CACHE_LINE_BYTES, np.uint8)
    packed = buffer[-buffer.ctypes.data % _CACHE_LINE_BYTES :][: _WEIGHTS.itemsize].view(_WEIGHTS)
    for name in WEIGHT_SHAPES:
        packed[name] = weights[name]
    return packed
