import tracemalloc

import msgspec
import numpy as np
import pytest

from tickcast.pipelines.batches import RESCALE, TIME, Ticks
from tickcast.pipelines.models.features.channels import Channels
from tickcast.pipelines.partitions import rebuild, serialization
from tickcast.pipelines.partitions.stored_features import StoredFeatures
from tickcast.pipelines.partitions.stored_state import Members, StateMismatchError
from tickcast.pipelines.pipeline import Pipeline
from tickcast.pipelines.settings import Settings

INPUTS = {"ohlc": True, "fields": ["volume", "spread"], "series": ["s0"], "planned": ["promo"]}


def make_pipeline(**settings):
    return Pipeline(msgspec.convert({"kind": "price", "model": "elm"} | settings, Settings))


def make_ticks(length, series_count=3):
    generator, size = np.random.default_rng(0), length * series_count
    values = (200 + generator.standard_normal((length, series_count)).cumsum(0)).ravel()
    times = np.repeat(np.datetime64("2024-01-01T00:01") + np.arange(length), series_count).astype(TIME)
    extra = {name: generator.random(size) for name in ("volume", "spread", "promo", "promo+1")}
    extra |= {"open": values - 0.1, "high": values + generator.random(size), "low": values - 1}
    return Ticks(np.array([f"s{index}" for index in range(series_count)] * length, object), times, values, extra)


def read_covariates(pipeline, row):
    """Return the stored inputs of one series, oldest first, by channel name."""
    channels = Channels(pipeline.forecaster.settings, pipeline.forecaster.horizons)
    times, feature_rows = StoredFeatures(Members(serialization.export_pipeline(pipeline))).read_feature_rows(
        row, channels
    )
    return {"time": times} | {name: feature_rows[:, column] for name, column in channels.named_columns.items()}


@pytest.mark.parametrize(("length", "history"), [(90, 1024), (200, 64), (1100, 1024), (1300, 1200)])
@pytest.mark.parametrize("residuals", [False, True])
def test_a_rebuild_keeps_the_covariates_by_name(length, history, residuals):
    ticks, learner = make_ticks(length + 1), {"history": history, "residuals": residuals}
    first = make_pipeline(inputs=INPUTS, learner={"history": history})
    first.process(ticks[:-3])
    first.process(
        Ticks(ticks.series[1:2], ticks.time[-4:-3], np.array([0.5]), {"action": np.array([RESCALE], np.int8)})
    )
    inputs = INPUTS | {"indicators": True, "fields": ["new", "spread", "volume"]}
    second = make_pipeline(inputs=inputs, learner=learner, horizons=[1, 2])
    assert serialization.restore_pipeline(second, serialization.export_pipeline(first), same_settings=False)
    for row in range(3):
        expected, actual = read_covariates(first, row), read_covariates(second, row)
        np.testing.assert_equal(expected["field:volume"], ticks.extra["volume"][row:-3:3][-history:])
        np.testing.assert_equal({name: actual[name] for name in expected}, expected)
        assert np.isnan(actual["field:new"]).all()
    assert second.forecaster.refit().fitted == 3
    assert second.process(ticks[-3:]).forecasts.seq.tolist() == [length + 1] * 3


def test_missing_covariates_are_an_error():
    first = make_pipeline(inputs=INPUTS)
    first.process(make_ticks(5))
    arrays = {name: array for name, array in serialization.export_pipeline(first).items() if "/Tape/" not in name}
    with pytest.raises(StateMismatchError, match="table/Tape/feature_rows is missing"):
        serialization.restore_pipeline(make_pipeline(inputs=INPUTS), arrays, same_settings=True)


def test_groups_and_batches_do_not_change_the_result(monkeypatch):
    ticks, first = make_ticks(81, 5), make_pipeline(model="naive")
    first.process(ticks[:-5])
    first.forecaster.table.get_or_create_rows(np.array(["without observations"], object))
    points = []
    for group_bytes, batch_intervals in ((2**30, 2**30), (1, 50)):
        monkeypatch.setattr(rebuild, "_MAX_GROUP_BYTES", group_bytes)
        monkeypatch.setattr(rebuild, "_MAX_BATCH_INTERVALS", batch_intervals)
        serialization.restore_pipeline(
            second := make_pipeline(model="arfima-garch"), serialization.export_pipeline(first), same_settings=False
        )
        points.append(second.process(ticks[-5:]).forecasts.upper)
    np.testing.assert_allclose(*points, rtol=1e-9)


def test_the_working_memory_of_a_rebuild_does_not_grow_with_observations_times_horizons():
    first, settings = make_pipeline(model="naive"), {"model": "naive", "horizons": list(range(1, 61))}
    first.process(make_ticks(1000, 40))
    arrays, second = serialization.export_pipeline(first), make_pipeline(**settings)
    make_pipeline(**settings).process(make_ticks(20))  # compiles the kernels
    tracemalloc.start()
    try:
        serialization.restore_pipeline(second, arrays, same_settings=False)
        retained_bytes, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes - retained_bytes < 64 * 2**20
