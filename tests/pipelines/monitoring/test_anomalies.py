import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tickcast.pipelines.batches import RESCALE, RESET, Ticks
from tickcast.pipelines.settings.event_rules import EventRules
from tickcast.pipelines.settings.models import MIN_FIT_OBSERVATIONS

from .markets import simulate_returns
from .monitored_pipeline import DAY, START, MonitoredPipeline, make_grid_ticks


def make_random_walk(length, series_count=1, seed=0):
    return 100 + 0.1 * np.random.default_rng(seed).normal(size=(length, series_count)).cumsum(axis=0)


def make_alternating_values(length):
    """Return values whose errors have one size, so that no alarm fires by chance."""
    return 100 + 0.1 * (np.arange(length) % 2)


def list_transitions(events):
    return [(event.state, event.severity, event.seq) for event in events]


def make_control_record(action, day, factor=np.nan):
    time = np.array([START + day * DAY])
    return Ticks(np.array(["s0"], object), time, np.array([factor]), {"action": np.array([action], np.int8)})


def test_5000_healthy_series_raise_at_most_five_warnings_a_step_and_real_shifts_are_caught():
    healthy, shifted, length, shift = 5000, 100, 450, 300
    returns = simulate_returns(np.random.default_rng(1), length, healthy + 3 * shifted)
    volatile, trending, jumping = (slice(healthy + k * shifted, healthy + (k + 1) * shifted) for k in range(3))
    baseline_deviations = returns[:shift].std(axis=0)
    returns[shift:, volatile] *= 4
    returns[shift:, trending] += baseline_deviations[trending]
    returns[shift, jumping] += 25 * baseline_deviations[jumping]
    ticks, monitored = make_grid_ticks(100 * np.exp(returns.cumsum(axis=0))), MonitoredPipeline()
    for first, last in ((0, 150), (150, shift), (shift, length)):
        for step in range(first, last):
            monitored.process_ticks(ticks[step * returns.shape[1] : (step + 1) * returns.shape[1]])
        if last == 150:
            monitored.forecaster.refits.fit_rows(np.arange(returns.shape[1]), nets=False)

    warning_counts = np.zeros(returns.shape, int)
    for event in monitored.list_events(severity="warning", state="firing"):
        warning_counts[(np.datetime64(event.time[:-1]) - START) // DAY, int(event.series[1:])] += 1
    false_alarms = warning_counts[:, :healthy].sum(axis=1)
    info_count = sum(
        int(event.series[1:]) < healthy for event in monitored.list_events(severity="info", state="firing")
    )
    print(f"\nA step: {false_alarms.mean():.2f} warnings, at most {false_alarms.max()}; {info_count / length:.0f} info")
    for name, group in (("volatile", volatile), ("trending", trending), ("jumping", jumping)):
        print(name, {n: float(warning_counts[shift : shift + n, group].any(axis=0).mean()) for n in (1, 30, 60, 150)})
    assert false_alarms.max() <= 5
    assert warning_counts[shift:, volatile].any(axis=0).mean() >= 0.9
    assert warning_counts[shift:, trending].any(axis=0).mean() >= 0.8
    assert warning_counts[shift, jumping].mean() >= 0.95


@pytest.mark.parametrize("kind", ["demand", "inventory", "inflation"])
def test_other_kinds_have_the_same_false_alarm_limit(kind):
    rng, shape = np.random.default_rng(2), (300, 500)
    week = 1 + 0.3 * np.sin(np.arange(shape[0]) * 2 * np.pi / 7)[:, None]
    sales = rng.poisson(rng.gamma(2, 0.5, shape) * week * np.geomspace(0.05, 50, shape[1])).astype(float)
    values = {
        "demand": sales,
        "inventory": 500 - rng.poisson(8, shape).cumsum(axis=0) % rng.integers(60, 200, shape[1]),
        "inflation": 100 * np.exp((0.002 + 0.2 * simulate_returns(rng, *shape)).cumsum(axis=0)),
    }[kind]
    ticks, monitored = make_grid_ticks(values.astype(float)), MonitoredPipeline(kind=kind)
    monitored.process_ticks(ticks[: MIN_FIT_OBSERVATIONS * shape[1]]).forecaster.refits.fit_rows(
        np.arange(shape[1]), nets=False
    )
    warnings = monitored.process_ticks(ticks[MIN_FIT_OBSERVATIONS * shape[1] :]).list_events(
        severity="warning", state="firing"
    )
    assert len(warnings) / values.size <= 5 / 5000


def test_an_event_keeps_its_id_as_it_fires_escalates_and_resolves():
    values = make_alternating_values(120)
    values[100:] += 0.6
    values[101:] += 50
    events = MonitoredPipeline(model="naive").process_ticks(make_grid_ticks(values)).list_events("outside_interval")
    assert list_transitions(events) == [
        ("firing", "info", 101),
        ("firing", "warning", 102),
        ("resolved", "warning", 105),
    ]
    assert len({(event.id, event.since) for event in events}) == 1
    assert events[0].measure == values[100] > events[0].limit > values[99]


@pytest.mark.parametrize(("cooldown", "fired"), [(0, [101, 141]), (50, [101])])
def test_a_cooldown_suppresses_repeats_but_not_an_escalation(cooldown, fired):
    values = make_alternating_values(160)
    for index, jump in ((100, 0.6), (140, 0.9), (150, 50)):
        values[index:] += jump
    events = (
        MonitoredPipeline(EventRules(cooldown=cooldown), model="naive")
        .process_ticks(make_grid_ticks(values))
        .list_events("outside_interval")
    )
    firing = [event for event in events if event.state == "firing"]
    assert list_transitions(firing) == [*(("firing", "info", seq) for seq in fired), ("firing", "warning", 151)]
    assert len({event.id for event in firing}) == len(firing)


def test_volatility_warns_where_the_published_figure_crosses_the_limit():
    changes = np.where(np.arange(400) % 2, 0.1, -0.1)
    changes[100:140] *= 10
    monitored = MonitoredPipeline(EventRules(volatility_limit=0.5, volatility_ratio=100), model="naive")
    fired, resolved = monitored.process_ticks(make_grid_ticks(100 + changes.cumsum())).list_events("volatility")
    published = monitored.forecasts.volatility
    assert (fired.severity, fired.seq, fired.limit) == ("warning", np.argmax(published[50:] > 0.5) + 51, 0.5)
    assert fired.measure == published[fired.seq - 1]
    assert (resolved.state, resolved.id) == ("resolved", fired.id)
    assert published[resolved.seq - 1] < 0.4


def test_volatility_far_above_its_usual_level_is_noted_by_default():
    changes = np.where(np.arange(300) % 2, 0.1, -0.1)
    changes[250:] *= 10
    (event,) = (
        MonitoredPipeline(model="naive")
        .process_ticks(make_grid_ticks(100 + changes.cumsum()))
        .list_events("volatility", state="firing")
    )
    assert event.severity == "info"
    assert 250 < event.seq < 260


def test_a_failed_refit_fires_without_a_tick_and_a_good_one_resolves_it():
    monitored = MonitoredPipeline().process_ticks(make_grid_ticks(make_random_walk(100)))
    refits, rows = monitored.forecaster.refits, np.array([0])
    refits.apply_results(refits.create_job(rows, nets=False), None)
    assert list_transitions(monitored.list_events("refit_failed")) == [("firing", "warning", None)]
    refits.fit_rows(rows, nets=False)
    fired, resolved = monitored.list_events("refit_failed")
    assert (resolved.state, resolved.id) == ("resolved", fired.id)


def test_a_rescale_raises_no_event_and_a_reset_resolves_firing_ones():
    values = make_alternating_values(120)
    values[100:] /= 2
    values[-1] = 70
    ticks, monitored = make_grid_ticks(values), MonitoredPipeline(model="naive")
    monitored.process_ticks(ticks[:100]).process_ticks(make_control_record(RESCALE, 99, 0.5)).process_ticks(
        ticks[100:-1]
    )
    assert not monitored.list_events()
    firing = monitored.process_ticks(ticks[-1:]).list_events()
    assert firing[0].measure == 70
    resolved = monitored.process_ticks(make_control_record(RESET, 120)).list_events(state="resolved")
    assert [event.id for event in resolved] == [event.id for event in firing]
    assert resolved[0].summary == "s0: it was reset, has expired or has moved to another partition"


def test_history_raises_nothing():
    values, monitored = make_random_walk(200), MonitoredPipeline()
    values[100:] += 50
    with monitored.monitor.mute_alarms():
        monitored.pipeline.seed(make_grid_ticks(values))
    assert not monitored.list_events()


@pytest.fixture(scope="module")
def ticks_and_events():
    values = make_random_walk(400, 6)
    values[200:, 0] = values[200, 0] + 8 * (values[200:, 0] - values[200, 0])
    values[100:130, 1] = values[300:, 2] = np.nan
    values[150:, 3] += 20
    ticks = Ticks.join([make_grid_ticks(values), make_control_record(RESET, 400)])
    events = MonitoredPipeline().process_ticks(ticks).list_events()
    assert {event.type for event in events} == {"drift", "outside_interval", "volatility", "stale"}
    return ticks, sorted(events, key=lambda event: event.id)


@settings(max_examples=15)
@given(st.lists(st.integers(0, 2300), max_size=60))
def test_events_depend_on_neither_batches_nor_sweeps(ticks_and_events, split_indices):
    (ticks, expected), monitored = ticks_and_events, MonitoredPipeline()
    for batch in np.split(np.arange(len(ticks)), sorted(split_indices)):
        events = monitored.process_ticks(ticks[batch]).list_events()
    assert sorted(events, key=lambda event: event.id) == expected


@pytest.mark.parametrize("first_value", range(1, 8))
def test_a_first_error_that_is_only_rounding_causes_no_drift(first_value):
    values = np.random.default_rng(first_value).poisson(3, 150).astype(float)
    values[:2] = first_value
    monitored = MonitoredPipeline(kind="demand").process_ticks(make_grid_ticks(values))
    assert 0.5 < monitored.monitor.get_overview()["drift"][0] < 2
