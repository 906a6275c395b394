"""Serializing held ticks and open bars as arrays, for snapshots."""

import json

import numpy as np

from ..batches import TIME, Array, Ticks


def pack_ticks(ticks: Ticks, prefix: str) -> dict[str, Array]:
    """Return arrays named `prefix.*`. Text columns and all column names go into one JSON document."""
    columns = {"series": ticks.series, "time": ticks.time.view(np.int64), "value": ticks.value} | ticks.extra
    text = {name: column.tolist() if column.dtype == object else None for name, column in columns.items()}
    numbers = {f"{prefix}.{k}": column.copy() for k, column in enumerate(columns.values()) if column.dtype != object}
    return numbers | {f"{prefix}.text": np.frombuffer(json.dumps(text).encode(), np.uint8)}


def unpack_ticks(arrays: dict[str, Array], prefix: str) -> Ticks:
    columns = {
        name: arrays[f"{prefix}.{k}"].copy() if text is None else np.array(text, object)
        for k, (name, text) in enumerate(json.loads(arrays[f"{prefix}.text"].tobytes()).items())
    }
    return Ticks(columns.pop("series"), columns.pop("time").view(TIME), columns.pop("value"), columns)
