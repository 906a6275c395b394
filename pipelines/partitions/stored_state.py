"""A snapshot's arrays, and the edits that migrations make to them."""

import json
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..batches import Array
from ..state.columns import define_record
from .trimming import restore_trimmed


class StateMismatchError(Exception):
    """A snapshot lacks state that cannot be rebuilt, or holds it in a layout that no migration converts."""


class Members(dict[str, Array]):
    """Arrays by member name. Reading an absent one raises StateMismatchError."""

    prefix = ""

    def __missing__(self, name: str) -> NoReturn:
        raise StateMismatchError(f"member {self.prefix}{name} is missing")

    def select(self, prefix: str) -> Self:
        """Return the members whose names start with `prefix`, named without it."""
        selected = type(self)({name.removeprefix(prefix): self[name] for name in self if name.startswith(prefix)})
        selected.prefix = self.prefix + prefix
        return selected


@dataclass(frozen=True)
class StoredState:
    """Edited in place. A column's `path` is `STAGE/COLUMN`."""

    settings: dict[str, Any]
    arrays: dict[str, Array]

    @property
    def row_count(self) -> int:
        return len(unpack_json(self.get_member("series")))

    def get_member(self, name: str) -> Array:
        return Members(self.arrays)[name]

    def has_column(self, path: str) -> bool:
        return f"table/{path}" in self.arrays

    def read_column(self, path: str) -> Array:
        """Return one row per series, also of a column that is stored without its trailing zeros."""
        stored = self.get_member(f"table/{path}")
        if (words := self.arrays.get(f"table/{path}.words")) is None:
            return stored
        column = np.zeros((self.row_count, *stored.shape[1:]), stored.dtype)
        restore_trimmed(column, words, self.get_member(f"table/{path}.lengths"))
        return column

    def write_column(self, path: str, column: Array) -> None:
        self.drop_column(path)
        self.arrays[f"table/{path}"] = column

    def add_column(self, path: str, layout: DTypeLike) -> Array:
        """Add a column of zeros, and return it for filling."""
        self.write_column(path, column := np.zeros(self.row_count, layout))
        return column

    def drop_column(self, path: str) -> None:
        for suffix in ("", ".words", ".lengths"):
            self.arrays.pop(f"table/{path}{suffix}", None)

    def add_field(self, path: str, field: str, layout: DTypeLike, value: ArrayLike = 0) -> None:
        """Add `field` to a column of records. Fields are restored by name, so their order does not matter."""
        self._change_fields(path, {field: layout})[field] = value

    def drop_field(self, path: str, field: str) -> None:
        self._change_fields(path, {}, dropped=field)

    def _change_fields(self, path: str, added: dict[str, DTypeLike], dropped: str | None = None) -> Array:
        stored = self.read_column(path)
        kept = {name: stored.dtype[name] for name in stored.dtype.names or () if name != dropped}
        column = np.zeros(stored.shape, define_record(**kept, **added))
        for name in kept:
            column[name] = stored[name]
        self.write_column(path, column)
        return column


def pack_json(value: object) -> Array:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def unpack_json(packed: Array) -> Any:
    return json.loads(packed.tobytes())
