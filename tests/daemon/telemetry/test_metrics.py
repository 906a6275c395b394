import msgspec
import numpy as np
import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from tests import ticks
from tickcast.daemon.config import loader
from tickcast.daemon.config.validation import ConfigError
from tickcast.daemon.refits.scheduler import RefitScheduler
from tickcast.daemon.streams.request_queue import RequestQueue
from tickcast.daemon.streams.series_cache import SeriesTableCache
from tickcast.daemon.telemetry.metrics import Metrics, StreamMetrics
from tickcast.daemon.web.series_detail import describe_series
from tickcast.pipelines.partitions.metric_queries import SeriesSelection, summarize_partitions
from tickcast.pipelines.partitions.state import PartitionState
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.event_rules import EventRules

SPECIAL_NAME = 'a "name"\\\nwith ünits'
STREAM = {"kind": "price", "model": "naive", "source": "file:in.jsonl", "sink": "file:out.jsonl"}


def make_state(names, values, model="naive", kind="price", **settings):
    """`values` is [step, series]. Return the partition state and the last step's forecasts."""
    state = PartitionState(msgspec.convert({"kind": kind, "model": model, **settings}, Settings), EventRules())
    for step, row in enumerate(values):
        forecasts = state.pipeline.forecaster.update(names, np.full(len(names), step, "datetime64[m]"), row)
    return state, forecasts


def make_random_walks(series_count, seed=0):
    return 1000 + np.random.default_rng(seed).normal(size=(400, series_count)).cumsum(axis=0)


def collect_metrics(states, selection):
    StreamMetrics(metrics := Metrics(), "s").publish_summary(summarize_partitions(states, selection))
    return metrics


def scrape_samples(collector):
    families = text_string_to_metric_families(generate_latest(collector).decode())
    return [sample for family in families for sample in family.samples]


def get_sample_value(samples, name, **labels):
    (match,) = (
        sample for sample in samples if sample.name == f"tickcast_{name}" and labels.items() <= sample.labels.items()
    )
    return match.value


def test_a_watched_series_shows_its_latest_forecast_in_the_inputs_units():
    state, _ = make_state(["x", SPECIAL_NAME], make_random_walks(2), horizons=(2, 5))
    state.pipeline.forecaster.rescale(np.array([SPECIAL_NAME]), 0.5)
    last = state.pipeline.forecaster.update([SPECIAL_NAME], np.array([400], "datetime64[m]"), [500.0])
    metrics = collect_metrics([state], SeriesSelection((SPECIAL_NAME, "never seen"), 0))
    samples = scrape_samples(metrics.series_gauges)
    assert {sample.labels["series"] for sample in samples} == {SPECIAL_NAME}
    assert get_sample_value(samples, "series_value") == 500
    assert get_sample_value(samples, "series_volatility") == pytest.approx(last.volatility[0])
    for index, horizon in enumerate(("2", "5")):
        assert get_sample_value(samples, "series_forecast", horizon=horizon) == pytest.approx(last.point[0, index])
        for side in ("lower", "upper"):
            bound = get_sample_value(samples, f"series_{side}_bound", horizon=horizon, level="0.95")
            assert bound == pytest.approx(getattr(last, side)[0, index, 1])


@pytest.mark.parametrize("output", [{"kind": "demand", "lead_time": 7}, {"kind": "inventory", "below": 0.0}])
def test_gauges_and_the_dashboard_skip_the_horizons_that_only_an_output_needs(output):
    state, last = make_state(["x"], make_random_walks(1)[:60], horizons=(2, 5), **output)
    metrics = collect_metrics([state], SeriesSelection(("x",), 0))
    bounds = [
        get_sample_value(scrape_samples(metrics.series_gauges), "series_upper_bound", horizon=horizon, level="0.95")
        for horizon in "25"
    ]
    detail = describe_series([state], "x")
    assert bounds == detail["forecasts"]["upper"][1] == pytest.approx(last.upper[0, :, 1])
    series_cache = SeriesTableCache("s", 3, requests := RequestQueue(), lambda: [state])
    series_cache.refresh()
    requests.process_requests()
    assert series_cache.get_table(0)["outcomes"][0] == detail["scores"]["outcomes"][0]


def test_the_worst_few_are_found_across_partitions_and_leave_with_them():
    shifted = make_random_walks(500, seed=1)
    shifted[360:, 123] += np.random.default_rng(2).normal(scale=10, size=40).cumsum()
    parts = {"a": make_random_walks(500), "b": shifted}
    states = [make_state([f"{part}{number}" for number in range(500)], values)[0] for part, values in parts.items()]
    stream = StreamMetrics(metrics := Metrics(), "s")
    stream.publish_summary(summarize_partitions(states, SeriesSelection(("a7",), 1)))
    samples = scrape_samples(metrics.series_gauges)
    sampled_names = {sample.labels["series"] for sample in samples}
    assert {"a7", "b123"} <= sampled_names and len(sampled_names) <= 3
    assert get_sample_value(samples, "series_drift_ratio", series="b123") > 2
    assert get_sample_value(scrape_samples(metrics.registry), "drifting_series") >= 1

    stream.publish_summary(summarize_partitions([], SeriesSelection(("a7",), 1)))
    assert not scrape_samples(metrics.series_gauges)
    assert "tickcast_coverage_ratio" not in {sample.name for sample in scrape_samples(metrics.registry)}


@pytest.mark.parametrize("keys", [{"watch": list(map(str, range(101)))}, {"watch_worst": 101}, {"watch_worst": -1}])
def test_the_watch_list_is_bounded(tmp_path, keys):
    with pytest.raises(ConfigError, match=rf"streams.s.{next(iter(keys))}: give from 0 to 100 series"):
        loader.parse_config({"streams": {"s": STREAM | keys}}, tmp_path)


@pytest.mark.parametrize("token", [False, True])
def test_a_token_guards_the_series_gauges(start_daemon, tmp_path, token):
    ticks.append_ticks(tmp_path / "in.jsonl", ["private"], 1, 20)
    running = start_daemon({"streams": {"s": STREAM}}, environment={"TICKCAST_TOKEN": "a-token"} if token else {})
    running.wait_until(lambda: running.get_metric("scored_outcomes") > 10)
    ticks.append_ticks(tmp_path / "in.jsonl", ["private"], 21, 30)
    running.wait_until(lambda: running.get_metric("scored_outcomes") > 20)  # so the first gauge update is complete
    assert ("private" in running.get("/metrics")[1]) != token


def test_a_model_ages_only_while_an_observation_waits_for_it(monkeypatch):
    state, _ = make_state(["x"], make_random_walks(1))
    forecaster = state.pipeline.forecaster
    scheduler = RefitScheduler(state.refit_queue, None, StreamMetrics(Metrics(), "s"))
    forecaster.refit()

    def compute_age_at(now):
        with monkeypatch.context() as patched:
            patched.setattr("time.time", lambda: now)
            return scheduler.compute_model_age()

    assert compute_age_at(1000.0) == compute_age_at(900_000.0) == 0
    forecaster.update(["x"], np.array([400], "datetime64[m]"), [1000.0])
    assert compute_age_at(900_060.0) == 60


@pytest.mark.parametrize(
    ("settings", "expected_ratio"),
    [
        ({"model": "elm"}, 0.5),
        ({"model": "auto", "experts": ["arfima", "elm"], "network": "off"}, 0.5),
        ({"model": "auto", "network": "off"}, 0),
        ({"model": "auto"}, 1),
    ],
)
def test_a_fitted_learned_model_or_the_pretrained_network_counts_as_a_live_net(settings, expected_ratio):
    state = make_state(["x", "y"], make_random_walks(2)[:40], **settings)[0]
    state.pipeline.forecaster.refits.fit_rows(np.array([0]))
    metrics = collect_metrics([state], SeriesSelection((), 0))
    assert get_sample_value(scrape_samples(metrics.registry), "net_live_ratio") == expected_ratio
