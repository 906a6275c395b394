"""The epoch and the unit of each series, and the epoch, version and status of each message."""

import numpy as np

from ..batches import DEGRADED, Array
from ..jit.call_plan import CallPlan
from ..jit.compilation import kernel
from .columns import Columns, define_record

_IDENTITY = define_record(
    reset_count=np.int64,  # survives a reset, so that the next epoch differs
    unit=np.float64,  # input value / stored value; 0 if the series was never rescaled
    degraded_count=np.int64,  # future observations whose status is `degraded` because of the input
)

# Knuth's MMIX linear congruential generator. Epochs are published, so these must not change.
_HASH_MULTIPLIER = 6364136223846793005
_HASH_INCREMENT = 1442695040888963407


class Identity:
    def __init__(self) -> None:
        self.origin = np.zeros((), np.int64)  # identifies the input position of the initial state; hashed into epochs
        self.state = Columns(identity=_IDENTITY)

    def get_units(self, rows: Array | slice) -> Array:
        units = self.state.identity["unit"][rows]
        return units + (units == 0)

    def rescale_rows(self, rows: Array, factor: float) -> None:
        self.state.identity["unit"][rows] = self.get_units(rows) * factor

    def mark_degraded(self, rows: Array, observation_count: int) -> None:
        self.state.identity["degraded_count"][rows] = observation_count

    def convert_values(self, rows: Array, values: Array) -> tuple[Array, Array]:
        """Return each tick's unit and its value in stored units. The latter is `values` itself if all units are 1."""
        units = np.empty(len(rows))
        return units, values / units if _gather_units(rows, self.state.identity, units) else values

    def plan_calls(self, calls: CallPlan, observations: Array, heads: Array, fits: Array) -> tuple[Array, Array, Array]:
        """Return the arrays that receive each message's epoch, version and status."""
        epoch = np.empty(len(observations), np.uint32)
        version = np.empty(len(observations), np.int64)
        status = np.empty(len(observations), np.int64)
        calls.add(_write_metadata, self.origin, observations, self.state.identity, heads, fits, epoch, version, status)
        return epoch, version, status


@kernel
def _gather_units(rows: Array, identities: Array, units: Array) -> bool:
    """Fill `units`, and return whether any differs from 1."""
    is_rescaled = False
    for i, row in enumerate(rows):
        units[i] = identities[row].unit if identities[row].unit != 0 else 1.0
        is_rescaled |= units[i] != 1
    return is_rescaled


@kernel
def _write_metadata(
    origin: Array,
    observations: Array,
    identities: Array,
    heads: Array,
    fits: Array,
    epoch: Array,
    version: Array,
    status: Array,
) -> None:
    for i in range(len(observations)):
        row = observations[i].row
        digest = 0
        for part in (origin.item(), heads[row].start_time, identities[row].reset_count):
            digest = (digest ^ (digest >> 29) ^ part) * _HASH_MULTIPLIER + _HASH_INCREMENT
        epoch[i] = digest >> 32
        version[i] = fits[row].version
        status[i] = fits[row].status
        if identities[row].degraded_count > 0:
            status[i] = DEGRADED
            identities[row].degraded_count -= observations[i].is_observed
