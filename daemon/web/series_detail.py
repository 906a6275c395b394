"""The API's description of one series. It is built on the stream's thread, from one row."""

from collections.abc import Iterable
from typing import Any

from tickcast.connectors.encoding.json_messages import format_times
from tickcast.pipelines.partitions.queries import copy_series_detail
from tickcast.pipelines.partitions.state import PartitionState

from ..streams.series_cache import name_severities


def describe_series(states: Iterable[PartitionState], series: str) -> dict[str, Any] | None:
    """Return None if no partition has a forecast of `series`."""
    for state in states:
        if detail := copy_series_detail(state, series):
            for section in (detail["past"], detail["forecasts"]):
                section["time"] = format_times(section["time"])
            return detail | {"time": detail["past"]["time"][-1], "firing": name_severities(detail["firing"])}
    return None
