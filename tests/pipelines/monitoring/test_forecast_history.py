import numpy as np
from numpy.testing import assert_array_equal

from tickcast.pipelines.engine.inline_refits import InlineRefits
from tickcast.pipelines.monitoring.forecast_history import HISTORY_LENGTH

from .monitored_pipeline import MonitoredPipeline, make_grid_ticks


def test_the_history_holds_the_published_forecasts():
    values = 1e6 + np.random.default_rng(0).normal(0, 0.01, 130).cumsum()
    monitored = MonitoredPipeline(horizons=(1, 5)).process_ticks(make_grid_ticks(values))
    past, latest, published = (
        monitored.monitor.forecast_history.get_past_forecasts(0),
        monitored.monitor.forecast_history.get_latest_forecasts(0),
        monitored.forecasts,
    )
    assert_array_equal(past["time"], published.time[-HISTORY_LENGTH:].view(np.int64))
    assert_array_equal(past["point"], published.point[-HISTORY_LENGTH:, 0])
    assert_array_equal(past["upper"], published.upper[-HISTORY_LENGTH:, 0])
    assert_array_equal(latest["time"], published.target[-1].view(np.int64))
    assert_array_equal(latest["lower"], published.lower[-1])


def test_a_revision_replaces_only_the_latest_forecast():
    values, monitored = np.arange(10.0), MonitoredPipeline(kind="inventory", model="naive")
    monitored.process_ticks(make_grid_ticks(values)).process_ticks(make_grid_ticks(values + 5)[-1:])
    assert monitored.monitor.forecast_history.get_past_forecasts(0)["point"].tolist() == [*range(9), 14]


def test_the_history_matches_the_window_while_a_series_waits_for_a_fit():
    values, monitored, checked_rows = np.ones((60, 2)), MonitoredPipeline(model="naive"), []
    due_counts, window = np.array([20, 50]), monitored.forecaster.window

    def check_history(rows):
        for row, time in enumerate(window.get_latest(np.arange(2))[0]):
            assert monitored.monitor.forecast_history.get_past_forecasts(row)["time"][-1] == time
        checked_rows.extend(rows.tolist())
        due_counts[rows] = 1000

    with monitored.forecaster.refitting_with(InlineRefits(due_counts.__getitem__, check_history)):
        monitored.process_ticks(make_grid_ticks(values))
    assert checked_rows == [0, 1]
    assert not monitored.list_events("stale")
    assert monitored.monitor.staleness.state.arrivals["tick_count"][:2].tolist() == [60, 60]
