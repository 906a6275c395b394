"""A series' two ADWIN detectors, and their storage.

river has no public way to export an ADWIN's state, so the inputs are stored and replayed instead.
"""

from array import array
from itertools import batched
from typing import TYPE_CHECKING

import numpy as np

from ..batches import Array
from ..state.columns import Columns

if TYPE_CHECKING:
    from river.drift import ADWIN

_INPUTS_PER_BLOCK = 2  # size and bias
_MAX_INPUT_COUNT = 128 * _INPUTS_PER_BLOCK  # 1 KB per series; these blocks span as many errors as the stored window
_RETAINED_INPUT_COUNT = 32 * _INPUTS_PER_BLOCK  # after a truncation: enough for a baseline, and quick to replay


class DetectorPair:
    """Detects a change in the size or in the bias of errors. Its state is a function of `inputs` alone."""

    __slots__ = ("_detectors", "inputs")

    def __init__(self, inputs: bytes = b"") -> None:
        self.inputs = array("f", inputs)  # size and bias of each block, interleaved
        self._detectors: tuple[ADWIN, ADWIN] | None = None  # created on demand, so that a restore replays nothing

    def add_block(self, size: float, bias: float) -> bool:
        """Return whether either detector fired. `size` and `bias` must be representable as float32."""
        if len(self.inputs) >= _MAX_INPUT_COUNT:
            del self.inputs[:-_RETAINED_INPUT_COUNT]
            self._detectors = None
        if self._detectors is None:
            self._detectors = self._replay_inputs()
        size_detector, bias_detector = self._detectors
        self.inputs.append(size)
        self.inputs.append(bias)
        size_detector.update(size)
        bias_detector.update(bias)
        return size_detector.drift_detected or bias_detector.drift_detected

    def _replay_inputs(self) -> tuple[ADWIN, ADWIN]:
        size_detector, bias_detector = create_detector(), create_detector()
        for size, bias in batched(self.inputs, _INPUTS_PER_BLOCK, strict=True):
            size_detector.update(size)
            bias_detector.update(bias)
        return size_detector, bias_detector


def create_detector() -> ADWIN:
    from river.drift import ADWIN  # takes most of a second, which refit workers need not pay

    # Each input averages a block of errors, so tests are more frequent and windows shorter than river's defaults.
    return ADWIN(delta=0.002, clock=2, max_buckets=5, min_window_length=2, grace_period=6)


class DetectorColumns(Columns):
    """Columns whose object column `detectors` holds a DetectorPair per series, or 0."""

    def pack_objects(self, row_count: int) -> dict[str, Array]:
        inputs = [pair.inputs if pair else b"" for pair in self.detectors[:row_count]]
        return {
            "detectors.input_counts": np.fromiter(map(len, inputs), np.int64, row_count),
            "detectors.inputs": np.frombuffer(b"".join(inputs), np.float32),
        }

    def unpack_objects(self, arrays: dict[str, Array]) -> None:
        input_counts, inputs = arrays["detectors.input_counts"], arrays["detectors.inputs"]
        ends = np.cumsum(input_counts)
        for row in np.flatnonzero(input_counts):
            self.detectors[row] = DetectorPair(inputs[ends[row] - input_counts[row] : ends[row]].tobytes())
