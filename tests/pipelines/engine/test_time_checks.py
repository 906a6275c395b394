import numpy as np
import pandas as pd
import pytest

from tickcast.pipelines import Forecaster

DAYS = np.arange("2024-01-01", "2024-01-06", dtype="datetime64[D]")
SECONDS = [1704067200, 1704153600]


@pytest.mark.parametrize("settings", [{}, {"threshold": 0.5}])
def test_rows_out_of_order_raise_and_change_nothing(settings):
    forecaster = Forecaster(kind="price", model="naive", **settings)
    forecaster.update(["a", "a"], DAYS[1:3], [1, 1])
    for series, times in (["b", "b"], DAYS[[1, 0]]), (["b", "a"], DAYS[[4, 1]]), (["a", "a"], DAYS[[4, 3]]):
        with pytest.raises(ValueError, match=f"'{series[1]}' has 2024-01-0.* at index 1 after"):
            forecaster.update(series, times, [5, 6])
    assert forecaster.series == ["a"]
    assert forecaster.update(["a", "b"], DAYS[[2, 0]], [9, 9]).series.tolist() == ["a", "b"]


def test_a_reset_series_may_start_earlier():
    forecaster = Forecaster(kind="price", model="naive")
    forecaster.update(["a"], DAYS[4:], [1])
    forecaster.reset(np.array(["a"]))
    assert forecaster.update(["a"], DAYS[:1], [1]).seq.tolist() == [1]


@pytest.mark.parametrize(
    "times",
    [SECONDS, np.array(SECONDS, float), pd.Series(SECONDS), pd.Series(SECONDS, dtype=object), ["20240101", "20240102"]],
)
def test_numbers_are_not_times(times):
    with pytest.raises(ValueError, match="not numbers"):
        Forecaster(kind="price", model="naive").update(["a", "a"], times, [1, 2])


@pytest.mark.parametrize("times", [DAYS[:2].tolist(), DAYS[:2].astype(str), pd.Series(pd.to_datetime(DAYS[:2]))])
def test_dates_and_iso_strings_are_times(times):
    assert Forecaster(kind="price", model="naive").update(["a", "a"], times, [1, 2]).target[-1, 0] == DAYS[2]
