import numpy as np
import pytest
from scipy import stats
from statsmodels.regression.linear_model import OLS

from tests.pipelines.series import make_series, make_times, update_in_batches
from tickcast.pipelines import Forecaster
from tickcast.pipelines.evaluation.diebold_mariano import LossDifferentials
from tickcast.pipelines.evaluation.evaluator import Evaluator


def test_the_scores_are_those_of_the_published_forecasts():
    values, times = np.round(make_series("inventory", 300) / 10) - 100, make_times("inventory", 300)
    forecaster = Forecaster(kind="inventory", model="arfima", horizons=(2, 3), levels=(0.8,))
    evaluator = Evaluator(forecaster, times[100].item(), charted_count=1)
    with forecaster.refitting_inline():
        batch = update_in_batches(forecaster, np.full(300, "a"), times, values, [1, 150, 290])
    outcome, origin, issued = values[100:], values[97:-3], batch[97:-3]
    error, lower, upper = outcome - issued.point[:, 1], issued.lower[:, 1, 0], issued.upper[:, 1, 0]
    actual_signs, forecast_signs = np.sign(outcome - origin), np.sign(issued.point[:, 1] - origin)
    is_correct, both_moved = actual_signs == forecast_signs, actual_signs * forecast_signs != 0
    assert 0 in outcome
    expected = {
        "outcomes": 200,
        "mse": np.mean(error**2),
        "mae": np.mean(np.abs(error)),
        "mape": np.mean(np.abs(error[outcome != 0] / outcome[outcome != 0])),
        "r2": 1 - np.mean(error**2) / outcome.var(),
        "ratio": np.linalg.norm(error) / np.linalg.norm(outcome - origin),
        "ds": is_correct[both_moved].mean(),
        "cp": is_correct[both_moved & (actual_signs > 0)].mean(),
        "cd": is_correct[both_moved & (actual_signs < 0)].mean(),
        "coverage_0.8": np.mean((lower <= outcome) & (outcome <= upper)),
        "interval_score_0.8": np.mean(upper - lower + 10 * np.abs(outcome - np.clip(outcome, lower, upper))),
    }
    assert {key: evaluator.compute_scores(1)[key] for key in expected} == pytest.approx(expected)
    assert evaluator.compute_scores(1, "naive")["rmse"] == pytest.approx(np.sqrt(np.mean((outcome - origin) ** 2)))
    assert evaluator.loss_differentials.sum_by_period(1)[1] == pytest.approx((outcome - origin) ** 2 - error**2)
    fan = evaluator.fans.by_row[0]
    assert fan.outcomes.tolist() == values[-120:].tolist()
    assert fan.matured_forecasts[:, 1].tolist() == batch.point[-122:-2, 0].tolist()
    assert fan.latest_forecasts[:, 1].tolist() == batch.point[-1].tolist()


def test_a_stock_out_a_rescale_and_a_reset_are_no_errors():
    forecaster, times, name = Forecaster(kind="demand", model="naive"), make_times("demand", 8), np.array(["a"], object)
    evaluator = Evaluator(forecaster)
    forecaster.update(["a"] * 4, times[:4], [4, 4, 0, 4], out_of_stock=[False, False, True, False])
    forecaster.rescale(name, 10)
    forecaster.update(["a"] * 2, times[4:6], [40, 40])
    forecaster.reset(name)
    forecaster.update(["a"] * 2, times[6:], [7, 7])
    assert (evaluator.compute_scores()["outcomes"], evaluator.compute_scores(0, "naive")["mse"]) == (5, 0)


def compare_losses(differentials, horizon):
    """`differentials` is [time, series]."""
    losses = LossDifferentials(1)
    for times in np.array_split(np.arange(len(differentials)), 7):
        losses.add_differentials(np.repeat(times, differentials.shape[1]), differentials[times].reshape(-1, 1))
    return losses, losses.run_test(0, horizon, len(differentials))


def test_horizon_1_matches_students_t_test():
    differentials = np.random.default_rng(0).normal(0.2, 1, (80, 1))
    assert compare_losses(differentials, 1)[1] == pytest.approx(tuple(stats.ttest_1samp(differentials[:, 0], 0)))


def test_a_longer_horizon_matches_the_hac_statistic_of_statsmodels():
    differentials = np.convolve(np.random.default_rng(0).normal(0.1, 1, 204), np.ones(5), "valid")
    options = {"maxlags": 4, "kernel": "uniform", "use_correction": False}
    uncorrected = OLS(differentials, np.ones(200)).fit(cov_type="HAC", cov_kwds=options).tvalues[0]
    assert compare_losses(differentials[:, None], 5)[1][0] == pytest.approx(
        uncorrected * np.sqrt((200 + 1 - 10 + 20 / 200) / 200)
    )


def test_copies_of_a_series_do_not_change_the_statistic():
    differentials = np.random.default_rng(0).normal(0.1, 1, (100, 1))
    assert compare_losses(np.tile(differentials, 50), 3)[1] == pytest.approx(compare_losses(differentials, 3)[1])


def test_a_long_replay_is_merged_into_bounded_periods_with_the_same_statistic():
    differentials = np.random.default_rng(0).normal(0.005, 1, (1_000_000, 1))
    losses, (statistic, _) = compare_losses(differentials, 1)
    assert len(losses.sum_by_period(0)[1]) <= 20_000
    assert losses.sum_by_period(0)[1].sum() == pytest.approx(differentials.sum())
    assert statistic == pytest.approx(stats.ttest_1samp(differentials[:, 0], 0).statistic, rel=0.03)
