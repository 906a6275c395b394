"""Making a partition wait until the old partition of a moved series has processed, and stored, its last ticks."""

import logging
import secrets
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tickcast.connectors.kafka.source import KafkaSource

from ..recovery.series_index import SeriesIndexStore
from . import garbage_collection
from .partition import Partition

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 20.0  # without progress or a response; longer than the default session timeout
_REUSE_SECONDS = 10.0  # for which a finished handover, and its restored partition, are kept
_BACKOFF_SECONDS = 60.0  # after a timeout, for which no further series waits for that partition


@dataclass
class _Handover:
    end_offset: int  # of the old partition, when the handover began
    target_end_offset: int  # likewise; a series that moved later may have ticks beyond `end_offset`
    deadline: float  # of the wait, and after that of the reuse
    token: str = field(default_factory=lambda: secrets.token_hex(8))
    position: int = -1  # of the old partition at the latest check
    is_waiting: bool = True
    is_complete: bool = False  # the old partition has reached `end_offset`
    restored: Partition | None = None


class Handovers:
    """`target` is the partition on which a series has appeared, and `origin` the one that holds its state."""

    def __init__(
        self,
        source: KafkaSource,
        store: SeriesIndexStore,
        partitions: Mapping[int, Partition],
        restore_partition: Callable[[int], Partition | None],
        stream: str,
    ) -> None:
        self._source = source
        self._store = store
        self._partitions = partitions
        self._restore_partition = restore_partition
        self._stream = stream
        self._handovers: dict[tuple[int, int], _Handover] = {}  # by (target, origin)
        self._request_end_offsets: dict[str, int] = {}  # by the token of another replica's request
        self.responses: dict[int, frozenset[str]] = {}  # by local partition

    def __len__(self) -> int:
        return len(self._handovers)

    def is_ready(self, target: int, origin: int, last_offset: int) -> bool:
        """Start a handover if none covers `last_offset` of `target`. Return whether `target` may proceed."""
        now = time.monotonic()
        handover = self._handovers.get((target, origin))
        if handover is None or last_offset >= handover.target_end_offset:
            target_end_offset = max(self._source.fetch_end_offset(target), last_offset + 1)
            handover = _Handover(self._source.fetch_end_offset(origin), target_end_offset, now + _TIMEOUT_SECONDS)
            self._handovers[target, origin] = handover
        if not handover.is_waiting:
            return True
        if origin in self._partitions:
            if (position := self._source.get_position(origin)) != handover.position:
                handover.position = position
                handover.deadline = now + _TIMEOUT_SECONDS
            handover.is_complete = self._source.has_reached(origin, handover.end_offset)
        elif index := self._store.indexes.get(origin):
            handover.is_complete = handover.token in index.responses
        if handover.is_complete:
            handover.is_waiting = False
            handover.deadline = now + _REUSE_SECONDS
        elif now >= handover.deadline:
            handover.is_waiting = False
            handover.deadline = now + _BACKOFF_SECONDS
            handover.target_end_offset = sys.maxsize
            log.warning("handover timed out", extra={"stream": self._stream, "partition": target, "origin": origin})
        return not handover.is_waiting

    def open_origin(self, target: int, origin: int) -> tuple[Partition | None, bool]:
        """Return the state of `origin`, and whether that is live and has no unread tick from before the move."""
        if origin in self._partitions:
            finished = self._handovers.pop((target, origin), None)
            return self._partitions[origin], bool(finished and finished.is_complete)
        during_replay = _Handover(
            end_offset=0, target_end_offset=0, deadline=time.monotonic() + _REUSE_SECONDS, is_waiting=False
        )
        handover = self._handovers.setdefault((target, origin), during_replay)
        handover.restored = handover.restored or self._restore_partition(origin)
        return handover.restored, False

    def get_requests(self, target: int) -> dict[int, str]:
        return {
            origin: handover.token
            for (requester, origin), handover in self._handovers.items()
            if requester == target and handover.is_waiting and origin not in self._partitions
        }

    def answer_requests(self) -> None:
        """Request a snapshot of each local partition that another replica waits for, once it has caught up."""
        indexes = [index for number, index in self._store.indexes.items() if number not in self._partitions]
        end_offsets: dict[str, int] = {}
        for number, partition in self._partitions.items():
            tokens = frozenset(index.requests[number] for index in indexes if number in index.requests)
            answered = self.responses.get(number, frozenset()) & tokens
            for token in tokens - answered:
                end_offsets[token] = self._request_end_offsets.get(token) or self._source.fetch_end_offset(number)
                if self._source.has_reached(number, end_offsets[token]):
                    partition.request_snapshot()
                    answered |= {token}
            self.responses[number] = answered
        self._request_end_offsets = end_offsets

    def drop_expired(self) -> None:
        now = time.monotonic()
        expired = [
            key
            for key, handover in self._handovers.items()
            if key[0] not in self._partitions
            or (now >= handover.deadline and not (handover.is_waiting and self._source.is_deferred(key[0])))
        ]
        restored_count = sum(self._handovers.pop(key).restored is not None for key in expired)
        if restored_count:
            garbage_collection.collect_cycles()
