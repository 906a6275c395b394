import numpy as np
import pytest

from tickcast.connectors.read_options import ReadOptions
from tickcast.daemon.streams.history import HistoryFile
from tickcast.pipelines.batches import TIME, Ticks
from tickcast.pipelines.partitions.state import PartitionState
from tickcast.pipelines.pipeline import ProcessResult
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.event_rules import EventRules

SETTINGS = Settings(kind="demand", model="naive", every="1d", grace="0s", max_gap="30d")


@pytest.mark.parametrize("batch_size", [1, 3, 100])
def test_a_series_seeded_at_its_first_sale_learns_the_live_days_without_one(tmp_path, batch_size):
    path = tmp_path / "history.csv"
    path.write_text("series,time,value\n" + "".join(f"slow,2024-01-0{day},2\n" for day in range(1, 6)))
    state = PartitionState(SETTINGS, EventRules(), history=HistoryFile(path, ReadOptions(), SETTINGS))
    sales = sorted([*((day, "fast") for day in range(10, 17)), (14, "slow")])
    times = np.array([f"2024-01-{day}T12:00" for day, _ in sales], TIME)
    ticks = Ticks(np.array([name for _, name in sales], object), times, np.ones(len(sales)))
    results = []
    for start in range(0, len(ticks), batch_size):
        results += state.process_ticks(ticks[start : start + batch_size])
    forecasts = ProcessResult.join(results).forecasts
    slow = forecasts[forecasts.series == "slow"]
    assert [time.day for time in slow.time.tolist()] == [5, 10, 11, 12, 13, 14, 15]
    assert slow.value.tolist() == [2, 0, 0, 0, 0, 1, 0]
    assert slow.seq.tolist() == list(range(5, 12))
