"""Per-series state: named arrays whose first axis is the series' row."""

import mmap
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from ..batches import Array

# From this size an array has its own memory mapping, which the system can resize and commits one small page at a
# time. NumPy's huge pages would make all of a new series' empty ring buffers resident.
_MIN_MAPPED_BYTES = 1 << 20


def define_record(**fields: DTypeLike) -> np.dtype:
    """Return the aligned dtype of related `fields`. Reading them together costs one cache miss, not one each."""
    return np.dtype(list(fields.items()), align=True)


class Columns:
    """Arrays declared as `name=dtype` or `name=(dtype, shape)`. A row of zeros is the initial state of a series."""

    def __init__(self, **columns: DTypeLike) -> None:
        self.add(**columns)

    def add(self, **columns: DTypeLike) -> None:
        for name, layout in columns.items():
            setattr(self, name, np.zeros(0, layout))

    def grow(self, capacity: int) -> None:
        columns = vars(self)
        for name in list(columns):
            columns[name] = grow_array(columns.pop(name), capacity)

    def clear_rows(self, rows: Array) -> None:
        for column in vars(self).values():
            column[rows] = 0

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Array: ...


def grow_array(array: Array, row_count: int) -> Array:
    """Return `array` extended with zeros to `row_count` rows.

    A mapped array is resized without copying or touching pages, unless the caller holds a reference or a view.
    """
    row_dtype = np.dtype((array.dtype, array.shape[1:]))
    byte_count = row_count * row_dtype.itemsize
    if row_dtype.hasobject or byte_count < _MIN_MAPPED_BYTES:
        return _copy_into(np.zeros(row_count, row_dtype), array)
    if isinstance(array.base, memoryview) and isinstance(mapping := array.base.obj, mmap.mmap):
        old_row_count = len(array)
        del array
        with suppress(BufferError, SystemError, OSError):  # the mapping is referenced, or the system lacks mremap
            mapping.resize(byte_count)
            return np.frombuffer(mapping, row_dtype, row_count)
        array = np.frombuffer(mapping, row_dtype, old_row_count)
    try:
        mapping = mmap.mmap(-1, byte_count, mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"cannot allocate the state of {row_count:,} series") from error
    return _copy_into(np.frombuffer(mapping, row_dtype, row_count), array)


def _copy_into(target: Array, source: Array) -> Array:
    target[: len(source)] = source
    return target
