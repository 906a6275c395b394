"""A monitored pipeline, and the events that it has raised."""

import numpy as np

from tickcast.daemon.events.messages import Notice, build_events
from tickcast.pipelines.batches import TIME, Ticks
from tickcast.pipelines.monitoring.monitor import Monitor
from tickcast.pipelines.pipeline import Pipeline
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.event_rules import EventRules

START = np.datetime64("2024-01-01T00:00", "us")
DAY, MINUTE = np.timedelta64(1, "D"), np.timedelta64(1, "m")


def make_grid_ticks(values, times=None):
    """The ticks of values [time, series], daily by default, of series named s0, s1 and so on. NaN is no tick."""
    values = np.reshape(values, (len(values), -1))
    times = START + np.arange(len(values)) * DAY if times is None else times
    step, column = np.nonzero(~np.isnan(values))
    names = np.array([f"s{i}" for i in range(values.shape[1])], object)
    return Ticks(names[column], times[step].astype(TIME), values[step, column])


class MonitoredPipeline:
    def __init__(self, rules=None, **settings):
        self.pipeline = Pipeline(Settings(**{"kind": "price"} | settings))
        self.forecaster = self.pipeline.forecaster
        self.monitor = Monitor(self.forecaster, rules or EventRules())
        self._events = []

    def process_ticks(self, ticks):
        self.forecasts = self.pipeline.process(ticks).forecasts
        return self

    def list_events(self, event_type=None, silence_seconds=0.0, **fields):
        self.monitor.sweep_alarms(silence_seconds)
        self._events += build_events("test", [Notice(name, *fields) for name, fields in self.monitor.drain_notices()])
        expected_fields = fields | ({"type": event_type} if event_type else {})
        return [
            event
            for event in self._events
            if all(getattr(event, key) == expected_fields[key] for key in expected_fields)
        ]
