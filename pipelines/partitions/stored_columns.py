"""One stage's columns as plain arrays, and back."""

from collections.abc import Iterator
from typing import Protocol, runtime_checkable

import numpy as np

from ..batches import Array
from ..state.columns import Columns
from .stored_state import Members
from .trimming import restore_trimmed, trim_trailing_zeros

_MIN_TRIMMED_WIDTH = 256  # numbers per row, from which a column is stored without trailing zeros


@runtime_checkable
class PacksObjects(Protocol):
    """Columns that store their own object column, in members named `COLUMN.*`."""

    def pack_objects(self, row_count: int) -> dict[str, Array]: ...

    def unpack_objects(self, arrays: dict[str, Array]) -> None: ...


def export_columns(columns: Columns, row_count: int) -> dict[str, Array]:
    arrays = columns.pack_objects(row_count) if isinstance(columns, PacksObjects) else {}
    for name, column in _select_plain(columns).items():
        if _is_wide(column):
            arrays[f"{name}.words"], arrays[f"{name}.lengths"] = trim_trailing_zeros(column[:row_count])
            arrays[name] = column[:0].copy()  # for its type and shape
        else:
            arrays[name] = _view_bytes(column[:row_count]).copy().view(column.dtype)
    return arrays


def find_mismatches(columns: Columns, row_count: int, stored: Members) -> Iterator[str]:
    """Describe each column or field that only one side has, or whose type or shape differs."""
    plain = _select_plain(columns)
    for name, column in plain.items():
        if name not in stored:
            yield f"{stored.prefix}{name} is missing"
        elif f"{name}.lengths" in stored and f"{name}.words" not in stored:
            yield f"{stored.prefix}{name}.words is missing"
        elif (stored_rows := len(stored.get(f"{name}.lengths", stored[name]))) != row_count:
            yield f"{stored.prefix}{name} has {stored_rows} rows for {row_count} series"
        else:
            yield from _compare_layouts(column, stored[name], stored.prefix + name)
    if isinstance(columns, PacksObjects):
        yield from (f"{stored.prefix}{name} is missing" for name in columns.pack_objects(0) if name not in stored)
    for name in sorted({member.partition(".")[0] for member in stored} - vars(columns).keys()):
        yield f"{stored.prefix}{name} is unknown"


def restore_columns(columns: Columns, row_count: int, stored: Members) -> None:
    """Fill zeroed `columns` from members in which `find_mismatches` finds nothing."""
    if isinstance(columns, PacksObjects):
        columns.unpack_objects(stored)
    for name, column in _select_plain(columns).items():
        if f"{name}.lengths" in stored:
            restore_trimmed(column[:row_count], stored[f"{name}.words"], stored[f"{name}.lengths"])
        else:
            _copy_fields(column[:row_count], stored[name])


def copy_rows(source: Columns, target: Columns, rows: slice) -> None:
    """Fill the zeroed `rows` of `target` from the first rows of `source`. Pages of trailing zeros stay unallocated."""
    for name, column in vars(source).items():
        target_rows = getattr(target, name)[rows]
        if _is_wide(column):
            restore_trimmed(target_rows, *trim_trailing_zeros(column[: len(target_rows)]))
        else:
            target_rows[...] = column[: len(target_rows)]


def _compare_layouts(column: Array, stored: Array, path: str) -> Iterator[str]:
    fields, stored_fields = column.dtype.names, stored.dtype.names
    if column.shape[1:] != stored.shape[1:]:
        yield f"{path} has shape {stored.shape[1:]}, expected {column.shape[1:]}"
    elif fields and stored_fields:
        for field in fields:
            if field in stored_fields:
                yield from _compare_layouts(column[field], stored[field], f"{path}/{field}")
            else:
                yield f"{path}/{field} is missing"
        yield from (f"{path}/{field} is unknown" for field in stored_fields if field not in fields)
    elif column.dtype != stored.dtype:
        yield f"{path} has type {stored.dtype}, expected {column.dtype}"


def _copy_fields(column: Array, stored: Array) -> None:
    if column.dtype == stored.dtype:
        _view_bytes(column)[...] = _view_bytes(stored)
    else:  # the same fields at other offsets
        for field in column.dtype.names or ():
            _copy_fields(column[field], stored[field])


def _select_plain(columns: Columns) -> dict[str, Array]:
    plain = {name: column for name, column in vars(columns).items() if not column.dtype.hasobject}
    if len(plain) < len(vars(columns)) and not isinstance(columns, PacksObjects):
        raise TypeError(
            f"object columns {sorted(vars(columns).keys() - plain.keys())} need pack_objects and unpack_objects"
        )
    return plain


def _is_wide(column: Array) -> bool:
    return column.dtype.kind in "iuf" and column.itemsize >= 4 and bool(np.prod(column.shape[1:]) >= _MIN_TRIMMED_WIDTH)


def _view_bytes(array: Array) -> Array:
    """NumPy copies records field by field, which takes several times as long."""
    return array.view(f"V{array.itemsize}")
