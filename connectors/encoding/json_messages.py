"""Encoding forecasts, ticks and dead letters as JSON. docs/messages.md describes them."""

from datetime import UTC, datetime
from functools import lru_cache
from itertools import repeat
from typing import Any, Literal

import msgspec
import numpy as np

from tickcast.pipelines.batches import COVARIATE, HEARTBEAT, RESCALE, STATUSES, TIME, Array, Forecasts, Reject, Ticks


class Interval(msgspec.Struct, gc=False):
    level: float
    lower: float
    upper: float


class Fuzzy(msgspec.Struct, gc=False):
    center: float
    width: float


class Forecast(msgspec.Struct, gc=False, omit_defaults=True):
    h: int
    time: str | None
    point: float
    fuzzy: Fuzzy
    intervals: tuple[Interval, ...]
    value_at_risk: float | None = None
    expected_shortfall: float | None = None
    probability_below: float | None = None


class Quantile(msgspec.Struct, gc=False):
    level: float
    quantity: float


class Message(msgspec.Struct, gc=False, omit_defaults=True):
    stream: str
    series: str
    epoch: str
    seq: int
    time: str
    value: float
    membership: float | None
    volatility: float
    status: Literal[STATUSES]  # type: ignore[valid-type]
    model: str
    version: int
    forecasts: tuple[Forecast, ...]
    revised: bool = False
    lead_time_demand: tuple[Quantile, ...] | None = None


_encode_json = msgspec.json.Encoder().encode  # writes NaN as null
_TIME_CACHE_SIZE = 4096  # above the distinct times and targets of a typical batch
_RISK_COLUMNS = ("value_at_risk", "expected_shortfall", "probability_below")


def encode_forecasts(
    batch: Forecasts, stream: str, model: str, horizons: tuple[int, ...], levels: tuple[float, ...]
) -> list[bytes]:
    points = _flatten_array(batch.point)
    intervals = map(
        Interval, levels * len(points), _flatten_array(batch.lower), _flatten_array(batch.upper), strict=True
    )
    forecasts = map(
        Forecast,
        horizons * len(batch),
        format_times(batch.target),
        points,
        map(Fuzzy, points, _flatten_array(batch.width), strict=True),
        _group_items(intervals, len(levels)),
        *(_flatten_array(batch.extra[name]) if name in batch.extra else repeat(None) for name in _RISK_COLUMNS),
        strict=False,  # an absent column is an infinite iterator
    )
    lead_time_demand = [
        map(Quantile, repeat(float(name.partition(":")[2])), column.tolist())
        for name, column in batch.extra.items()
        if name.startswith("lead_time_demand:")
    ]
    messages = map(
        Message,
        repeat(stream),
        batch.series.tolist(),
        map("{:08x}".format, batch.epoch.tolist()),
        batch.seq.tolist(),
        format_times(batch.time),
        batch.value.tolist(),
        batch.membership.tolist(),
        batch.volatility.tolist(),
        map(STATUSES.__getitem__, batch.status.tolist()),
        repeat(model),
        batch.version.tolist(),
        _group_items(forecasts, len(horizons)),
        batch.revised.tolist(),
        zip(*lead_time_demand, strict=True) if lead_time_demand else repeat(None),
    )
    return list(map(_encode_json, messages))


def encode_rejects(rejects: list[Reject], stream: str) -> list[bytes]:
    now = datetime.now(UTC)
    return [_encode_json({"stream": stream, "at": now, **reject._asdict()}) for reject in rejects]


def encode_ticks(ticks: Ticks) -> list[bytes]:
    """Encode `ticks` in the standard schema, which decodes to the same ticks without `fields`."""
    times = format_times(ticks.time)
    records = [
        {"series": series, "time": time, "value": value}
        for series, time, value in zip(ticks.series.tolist(), times, ticks.value.tolist(), strict=True)
    ]
    for name, column in sorted(ticks.extra.items()):
        if name != "action":
            present = np.flatnonzero(~np.isnan(column) if column.dtype.kind == "f" else column.astype(bool))
            key = name.removeprefix(COVARIATE)
            for index, cell in zip(present.tolist(), column[present].tolist(), strict=True):
                records[index].setdefault(key, cell)
    for index in np.flatnonzero(ticks.extra.get("action", ())).tolist():
        records[index] = _build_control_record(
            ticks.extra["action"][index], ticks.series[index], times[index], float(ticks.value[index])
        )
    return list(map(_encode_json, records))


def _build_control_record(action: int, series: str, time: str, value: float) -> dict[str, Any]:
    if action == HEARTBEAT:
        return {"type": "heartbeat", "time": time}
    control = {"control": "rescale", "factor": value} if action == RESCALE else {"control": "reset"}
    return {"series": series, "time": time, **control}


def format_times(times: Array) -> list[Any]:
    """Format as RFC 3339 in UTC, with a fraction only if it is not zero. NaT gives None."""
    return list(map(_format_time, _flatten_array(times.astype(TIME, copy=False).view(np.int64))))


@lru_cache(_TIME_CACHE_SIZE)  # series share their times, and one tick's target is the next one's time
def _format_time(microseconds: int) -> str | None:
    text = str(np.datetime64(microseconds, "us"))
    return None if text == "NaT" else text.removesuffix(".000000") + "Z"


def _flatten_array(array: Array) -> list[Any]:
    return array.ravel().tolist()


def _group_items(items: Any, size: int) -> Any:
    return zip(*[items] * size, strict=True)
