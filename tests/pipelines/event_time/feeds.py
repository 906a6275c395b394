"""Builders of small feeds, and plain views of a pipeline's results."""

import numpy as np

from tickcast.pipelines.batches import HEARTBEAT, RESCALE, RESET, TICK, TIME, Ticks
from tickcast.pipelines.pipeline import Pipeline
from tickcast.pipelines.settings import Settings


def make_pipeline(kind="price", **settings):
    return Pipeline(Settings(kind=kind, **{"model": "naive"} | settings))


def make_ticks(*rows, **extra):
    """Each row is (series, time, value), and may add an action."""
    series, time, value, action = zip(*((*row, TICK)[:4] for row in rows), strict=True)
    columns = {name: np.array(column, object if name == "id" else None) for name, column in extra.items()}
    if any(action):
        columns["action"] = np.array(action, np.int8)
    return Ticks(np.array(series, object), np.array(time, TIME), np.array(value, float), columns)


def make_daily_rows(series, first, values):
    return [(series, np.datetime64(first) + np.timedelta64(day, "D"), value) for day, value in enumerate(values)]


def make_heartbeat(time):
    return "", time, np.nan, HEARTBEAT


def make_rescale(series, factor, time="NaT"):
    return series, time, factor, RESCALE


def make_reset(series):
    return series, "NaT", np.nan, RESET


def format_time(time):
    return str(np.datetime_as_string(time, "auto"))


def list_messages(result):
    forecasts = result.forecasts
    return list(zip(forecasts.series, map(format_time, forecasts.time), forecasts.value.tolist(), strict=True))


def list_reasons(result):
    return [reject.reason for reject in result.rejects]


def get_stored_values(pipeline, series):
    """Return the observations in the window of `series`, by time."""
    forecaster = pipeline.forecaster
    observations = forecaster.window.read_observations(forecaster.table.get_or_create_rows(np.array([series], object)))
    return dict(zip(map(format_time, observations["time"].view(TIME)), observations["value"].tolist(), strict=True))
