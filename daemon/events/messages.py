"""The event message. docs/events.md describes it."""

import hashlib
import math
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np

from tickcast.connectors.encoding.json_messages import format_times
from tickcast.pipelines.batches import TIME
from tickcast.pipelines.settings.event_rules import EVENT_TYPES, SEVERITIES

_FIRING_SUMMARIES = {
    "drift": "its errors have changed in size or direction; recent ones are {measure:.2f} times the usual size",
    "outside_interval": "the value {measure:.7g} is beyond the widest interval's bound of {limit:.7g}",
    "volatility": "its volatility of {measure:.4g} is above {limit:.4g}",
    "stale": "its next tick is overdue",
    "refit_failed": "a refit failed, so the last good model or no-change is forecasting",
}
# For an event restored from a snapshot, which holds no measure.
_RESTORED_SUMMARIES = _FIRING_SUMMARIES | {
    "drift": "its errors have changed in size or direction",
    "outside_interval": "a value was beyond the widest interval",
    "volatility": "its volatility is high",
}
_RESOLVED_SUMMARIES = {
    "drift": "its errors have settled",
    "outside_interval": "its values are inside the interval again",
    "volatility": "its volatility has fallen back",
    "stale": "it is ticking again",
    "refit_failed": "a refit succeeded",
}


class Event(msgspec.Struct):
    """A change in something that a series' operator should know."""

    stream: str
    series: str
    id: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{16}$", description="The same from firing to resolution.")]
    type: Literal[EVENT_TYPES]  # type: ignore[valid-type]
    severity: Literal[SEVERITIES[1:]]  # type: ignore[valid-type]
    state: Literal["firing", "resolved"]
    time: Annotated[str, msgspec.Meta(description="The event time of this change, in RFC 3339.")]
    since: Annotated[str, msgspec.Meta(description="The event time at which it first fired.")]
    seq: Annotated[int | None, msgspec.Meta(description="Of the forecast message that caused this change.")]
    measure: float | None
    limit: float | None
    summary: str


class Notice(NamedTuple):
    """A series' name, and the fields of `alarms.NOTICE`."""

    series: str
    position: int
    type: int
    severity: int
    is_resolved: bool
    is_series_removed: bool
    since: int
    since_seq: int
    time: int
    seq: int
    measure: float
    limit: float

    @property
    def identity(self) -> tuple[str, str, int, int]:
        """The same for all notices of one event."""
        return self.series, EVENT_TYPES[self.type], self.since, self.since_seq


def build_events(stream: str, notices: list[Notice]) -> list[Event]:
    times = format_times(np.array([(notice.time, notice.since) for notice in notices], np.int64).view(TIME).ravel())
    return [_build_event(stream, *arguments) for arguments in zip(notices, times[::2], times[1::2], strict=True)]


def _build_event(stream: str, notice: Notice, time: str, since: str) -> Event:
    event_type = EVENT_TYPES[notice.type]
    if notice.is_series_removed:
        summary = "it was reset, has expired or has moved to another partition"
    elif notice.is_resolved:
        summary = _RESOLVED_SUMMARIES[event_type]
    elif math.isnan(notice.measure):
        summary = _RESTORED_SUMMARIES[event_type]
    else:
        summary = _FIRING_SUMMARIES[event_type].format(measure=notice.measure, limit=notice.limit)
    identity = msgspec.json.encode((stream, *notice.identity))
    return Event(
        stream=stream,
        series=notice.series,
        id=hashlib.blake2b(identity, digest_size=8).hexdigest(),
        type=event_type,
        severity=SEVERITIES[notice.severity],
        state="resolved" if notice.is_resolved else "firing",
        time=time,
        since=since,
        seq=notice.seq or None,
        measure=notice.measure if math.isfinite(notice.measure) else None,
        limit=notice.limit if math.isfinite(notice.limit) else None,
        summary=f"{notice.series}: {summary}",
    )
