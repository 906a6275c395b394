"""A value of another series is used only once it is available."""

import numpy as np
import pytest

from tickcast.pipelines.models.features.cross_series import CrossSeriesFeatures
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.inputs import InputSettings
from tickcast.pipelines.state.series_table import SeriesTable


def read_covariates(*ticks, timezone="UTC", **inputs):
    """Return the covariate per own tick, or -1. A tick is an own time, or a (time, value) of the covariate."""
    names = np.array(["own" if isinstance(tick, str) else "other" for tick in ticks])
    times = np.array([tick if isinstance(tick, str) else tick[0] for tick in ticks], "datetime64[us]").view(np.int64)
    values = np.array([0.0 if isinstance(tick, str) else tick[1] for tick in ticks])
    results = []
    for batch_count in (1, len(ticks)):
        table = SeriesTable()
        settings = Settings(kind="price", timezone=timezone, inputs=InputSettings(series=("other",), **inputs))
        cross_series = CrossSeriesFeatures(settings, table)
        table.attach_columns("others", cross_series.state)
        parts = np.array_split(np.arange(len(ticks)), batch_count)
        covariates = [
            cross_series.update(table.get_or_create_rows(names[indices]), times[indices], values[indices], indices >= 0)
            for indices in parts
        ]
        results.append(np.nan_to_num(np.concatenate(covariates)[names == "own", 0], nan=-1).tolist())
    assert results[0] == results[1]
    return results[0]


DAYS = ("2024-01-02", 2), ("2024-01-03", 3)


def test_a_dated_value_lags_one_period_whichever_series_comes_first():
    assert (
        read_covariates(*DAYS, ("2024-01-04", 4), "2024-01-04")
        == read_covariates(*DAYS, "2024-01-04", ("2024-01-04", 4))
        == [3]
    )


def test_the_lag_can_be_turned_off():
    assert read_covariates(*DAYS, "2024-01-03", lag_dates=False) == [3]


def test_fridays_value_is_known_on_monday():
    assert read_covariates(*DAYS, ("2024-01-05", 5), ("2024-01-08", 8), "2024-01-08") == [5]


def test_a_months_value_is_not_known_within_the_month():
    months = ("2024-01-01", 1), "2024-01-20", ("2024-02-01", 2), ("2024-03-01", 3)
    assert read_covariates(*months, "2024-03-02", "2024-03-31", "2024-04-01") == [-1, 2, 2, 3]


@pytest.mark.parametrize(("timezone", "midnight"), [("Asia/Taipei", "T16:00"), ("America/New_York", "T05:00")])
def test_dates_are_local(timezone, midnight):
    days = [(day + midnight, value) for day, value in DAYS]
    assert read_covariates(*days, "2024-01-03T23:00", "2024-01-04" + midnight, timezone=timezone) == [2, 3]


def test_a_timed_value_is_known_at_its_time_even_if_later_ones_have_arrived():
    trades = ("2024-01-02T10:00", 1), ("2024-01-02T10:05", 2), ("2024-01-02T10:10", 3)
    assert read_covariates(*trades, "2024-01-02T09:59", "2024-01-02T10:05", "2024-01-02T10:09") == [-1, 2, 2]
