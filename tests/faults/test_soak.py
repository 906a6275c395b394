"""The short, seeded soak. `make soak` is the long one."""

from functools import partial

import pytest

from . import scenarios
from .harness import FaultHarness

CLIENT_SPECIFIC_FAULTS = [
    scenarios.kill_before_commit,
    partial(scenarios.scale_replicas, count=3),
    scenarios.add_partition,
    scenarios.send_unkeyed_records,
    scenarios.freeze_replica,
    partial(scenarios.scale_replicas, count=2),
    scenarios.corrupt_snapshot,
    scenarios.start_without_broker,
]
CLIENT_INDEPENDENT_FAULTS = [
    scenarios.kill_during_snapshot,
    scenarios.send_bad_records,
    scenarios.fill_disk,
    scenarios.kill_during_restore,
    scenarios.rotate_file,
    scenarios.rotate_file_while_stopped,
    scenarios.remove_sinks,
    scenarios.write_partial_line,
    scenarios.truncate_file,
    scenarios.kill_worker,
]


@pytest.mark.parametrize(
    ("client", "selected_faults"),
    [("kafka-python", CLIENT_SPECIFIC_FAULTS), ("confluent-kafka", CLIENT_INDEPENDENT_FAULTS + CLIENT_SPECIFIC_FAULTS)],
)
@pytest.mark.timeout(600)
def test_nothing_is_lost_or_counted_twice(broker, client, selected_faults, tmp_path):
    with FaultHarness(broker, client, tmp_path, seed=1) as harness:
        for fault in selected_faults:
            fault(harness)
            harness.wait_for_sinks()
