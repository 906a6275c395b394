import numpy as np
from arch.data import sp500

from tests.reference import figures
from tickcast.pipelines.models.features import indicators


def compute_indicators(bars):
    state, out = np.zeros(1, indicators.INDICATORS), np.empty((len(bars), indicators.COUNT))
    for bar, row in zip(bars, out, strict=True):
        indicators.update_indicators(state[0], *bar, row)
    return out


def test_indicators_match_ttr_including_the_warm_up():
    expected = figures("indicators")
    actual = compute_indicators(sp500.load()[["Close", "High", "Low"]].to_numpy())
    for part, rows in (("first50", actual[:50]), ("last50", actual[-50:])):
        for name, column in zip(indicators.NAMES, rows.T, strict=True):
            np.testing.assert_allclose(column, np.array(expected[part][name], float), 0, 1e-8, err_msg=name)


def test_a_flat_series_is_neutral():
    np.testing.assert_allclose(compute_indicators(np.full((40, 3), 0.1))[-1], [0.1, 0.1, 0.5, 0.5, 50, 50, 0])
