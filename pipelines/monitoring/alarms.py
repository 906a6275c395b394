"""The state machine of an alarm: it fires, may escalate, resolves, and then cools down."""

import numpy as np

from ..jit.compilation import Record, kernel
from ..state.columns import define_record

ALARM = define_record(
    severity=np.int8,  # 0 unless firing
    last_severity=np.int8,  # of the event that is cooling down
    clear_count=np.int32,  # consecutive observations of severity 0
    cooldown_until=np.int64,  # an observation count
    since=np.int64,  # the time and the `seq` at which it fired, which make its id
    since_seq=np.int64,
)

# A transition of an alarm. A filled notice is valid only if `set_severity` returns 1.
NOTICE = define_record(
    index=np.int64,  # of the tick in its batch, or the row in a sweep
    type=np.int64,
    severity=np.int64,
    resolved=np.bool_,
    forgotten=np.bool_,  # resolved because its series is gone
    since=np.int64,
    since_seq=np.int64,
    time=np.int64,
    seq=np.int64,  # 0 where no forecast message goes with it
    measure=np.float64,  # NaN where the type has none
    limit=np.float64,
)


@kernel
def fill_notice(
    notice: Record, index: int, event_type: int, time: int, seq: int, measure: float, limit: float
) -> Record:
    notice.index = index
    notice.type = event_type
    notice.time = time
    notice.seq = seq
    notice.measure = measure
    notice.limit = limit
    notice.forgotten = False
    return notice


@kernel
def set_severity(alarm: Record, severity: int, observation_count: int, cooldown: int, notice: Record) -> int:
    """Fire or escalate `alarm` to `severity`, or resolve it for 0. Return the number of notices, 0 or 1."""
    if severity == 0:
        if alarm.severity == 0:
            return 0
        alarm.last_severity = alarm.severity
        alarm.cooldown_until = observation_count + cooldown
    elif severity <= alarm.severity or (observation_count < alarm.cooldown_until and severity <= alarm.last_severity):
        return 0
    elif alarm.severity == 0:
        alarm.since = notice.time
        alarm.since_seq = notice.seq
    notice.severity = max(severity, alarm.severity)
    notice.resolved = severity == 0
    notice.since = alarm.since
    notice.since_seq = alarm.since_seq
    alarm.severity = severity
    return 1


@kernel
def debounce_severity(alarm: Record, severity: int, resolve_count: int) -> bool:
    """Return whether `severity` calls for a transition: it is higher, or 0 for `resolve_count` observations."""
    if alarm.severity == 0 and severity == 0:
        return False
    alarm.clear_count = 0 if severity > 0 else alarm.clear_count + 1
    return severity > alarm.severity or alarm.clear_count >= resolve_count
