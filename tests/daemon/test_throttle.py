import pytest

from tickcast.daemon import throttle
from tickcast.daemon.throttle import CpuThrottle


class FakeClock:
    def __init__(self):
        self.now = 1000.0
        self.cpu_seconds = 0.0

    def monotonic(self):
        return self.now

    def thread_time(self):
        return self.cpu_seconds

    def spend_cpu(self, seconds):
        self.now += seconds
        self.cpu_seconds += seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(throttle, "time", fake_clock := FakeClock())
    return fake_clock


@pytest.mark.parametrize(("cost_seconds", "expected_run_count"), [(0.0001, 200), (0.02, 50), (0.25, 4)])
def test_runs_keep_to_the_minimum_interval_and_the_cpu_fraction(clock, cost_seconds, expected_run_count):
    cpu_throttle = CpuThrottle(max_cpu_fraction=0.01, min_interval_seconds=0.5)
    run_count = 0
    while clock.now < 1100:
        if cpu_throttle.is_due():
            with cpu_throttle.measure_run():
                clock.spend_cpu(cost_seconds)
            run_count += 1
        clock.now += 0.001
    assert run_count == expected_run_count


def test_a_reset_makes_the_next_run_due_at_once(clock):
    cpu_throttle = CpuThrottle(max_cpu_fraction=0.01)
    with cpu_throttle.measure_run():
        clock.spend_cpu(1)
    assert not cpu_throttle.is_due()
    cpu_throttle.reset_delay()
    assert cpu_throttle.is_due()
