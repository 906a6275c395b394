"""The table of experts, and what the ensemble passes to an expert."""

import numpy as np
import pytest

from tests.pipelines.series import assert_usable, make_series, make_times, replay_series
from tickcast.pipelines import Forecaster
from tickcast.pipelines.models.experts.naive import Naive
from tickcast.pipelines.settings.experts import EXPERT_SPECS
from tickcast.pipelines.settings.kinds import KINDS


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", EXPERT_SPECS)
def test_every_expert_runs_on_every_kind(name, kind):
    batch, forecaster = replay_series(kind, make_series(kind, 50), experts=[name])
    assert_usable(batch)
    assert np.isfinite(forecaster.diagnostics()[f"weight_{name}"]).all()


def test_an_expert_receives_the_target_times_except_during_a_catch_up(monkeypatch):
    received, plan_calls = [], Naive.plan_calls

    def record_target_times(expert, calls, observations, target_times, out):
        calls.add(lambda: received.append(None if target_times is None else target_times.copy()))
        plan_calls(expert, calls, observations, target_times, out)

    monkeypatch.setattr(Naive, "plan_calls", record_target_times)
    forecaster = Forecaster(kind="inventory", model="naive", horizons=(1, 3))
    times = make_times("inventory", 43)
    forecaster.update(["a"] * 40, times[:40], make_series("inventory", 40))
    np.testing.assert_array_equal(received[-1][-1], times[[40, 42]])

    forecaster.ensemble.catch_up(forecaster.window.read_observations(np.array([0])))
    assert received[-1] is None
