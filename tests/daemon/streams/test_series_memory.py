import mmap

import numpy as np
import pytest

from tickcast.connectors import memory
from tickcast.connectors.protocols import ConnectorError
from tickcast.daemon.streams.series_memory import SeriesGrowthCheck
from tickcast.pipelines.batches import TIME, Ticks
from tickcast.pipelines.partitions.queries import measure_storage
from tickcast.pipelines.partitions.series_registry import SeriesLimits
from tickcast.pipelines.partitions.state import PartitionState
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.event_rules import EventRules
from tickcast.pipelines.state.columns import Columns
from tickcast.pipelines.state.series_table import SeriesTable


def make_ticks(series_count):
    names = np.array([f"s{index}" for index in range(series_count)], object)
    return Ticks(names, np.zeros(series_count, TIME), np.zeros(series_count))


def make_table():
    table = SeriesTable()
    table.attach_columns("state", Columns(values=(np.uint8, 1024)))
    return table


def make_state(max_series):
    return PartitionState(Settings(kind="price", model="naive"), EventRules(), SeriesLimits(max_series, None))


def test_new_series_beyond_free_memory_are_refused(monkeypatch):
    state = make_state(max_series=10**6)
    resident_bytes = sum(min(size, mmap.PAGESIZE) for size in measure_storage(state).row_sizes)
    monkeypatch.setattr(memory, "measure_free_memory", lambda: 1000 * resident_bytes)
    check = SeriesGrowthCheck(state)
    check.check_batch(make_ticks(1000))
    state.pipeline.forecaster.table.get_or_create_rows(make_ticks(1000).series)
    with pytest.raises(ConnectorError, match=r"not enough memory for 2,001 series.*lower max_series"):
        check.check_batch(make_ticks(2001))
    SeriesGrowthCheck(make_state(max_series=1000)).check_batch(make_ticks(5000))


def test_a_failed_mapping_names_the_series_count():
    with pytest.raises(MemoryError, match="state of 1,000,000,000,000 series"):
        make_table().columns["state"].grow(10**12)
