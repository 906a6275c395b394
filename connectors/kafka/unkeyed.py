"""Refusing records without a key, which producers spread over all of a topic's partitions."""

from tickcast.pipelines.batches import HEARTBEAT, Reject

from ..decoding.errors import UnreadableError, build_reject
from ..decoding.records.decoder import Record, RecordDecoder


def find_unkeyed(records: list[Record], decoder: RecordDecoder) -> list[Record]:
    """Return the records that name a series but have no key. A heartbeat needs none."""
    return [record for record in records if not record.key and _has_series(record, decoder)]


def reject_unkeyed(records: list[Record], topic: str, partition_count: int) -> list[Reject]:
    error = UnreadableError(
        "unkeyed",
        f"the record has no key, so its series may be spread over the {partition_count} partitions of {topic};"
        " key the records by series, or set partitioned_by_series = true if the producer chooses partitions by series",
    )
    return [build_reject(error, record.payload or b"", record.position) for record in records]


def _has_series(record: Record, decoder: RecordDecoder) -> bool:
    ticks = decoder.decode([record]).ticks
    return bool((ticks.extra["action"] != HEARTBEAT).any()) if "action" in ticks.extra else len(ticks) > 0
