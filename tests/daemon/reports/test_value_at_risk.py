from tests.pipelines.series import make_series, replay_series
from tickcast.daemon.reports.backtest_tables import build_risk_table


def test_the_breach_tests_have_no_p_values_without_outcomes():
    lengths = {"new": 1, "old": 201}
    models = {
        name: replay_series("price", make_series("price", length), model="naive", risk_level=0.95)[1]
        for name, length in lengths.items()
    }
    new, old = build_risk_table(models, 0.95).rows
    assert new == ["new", "0", "0", "0.0", "-", "-"]
    assert (old[1], old[3]) == ("200", "10.0") and 0 < float(old[4]) <= 1
