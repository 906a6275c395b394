"""Seeded random feeds: results do not depend on batches or restarts, and match a reference implementation."""

import io
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest

from tests.pipelines.event_time.feeds import (
    format_time,
    get_stored_values,
    list_messages,
    make_heartbeat,
    make_pipeline,
    make_rescale,
    make_reset,
    make_ticks,
)
from tickcast.pipelines.batches import TIME, Ticks
from tickcast.pipelines.pipeline import ProcessResult

START = np.datetime64("2024-03-29T00:00")
STREAMS = [(kind, every) for kind in ("price", "inventory", "demand") for every in (None, "10m")]


def make_random_rows(seed, has_anomalies):
    rng, now, rows = np.random.default_rng(seed), 0, []
    for _ in range(150):
        now += rng.choice([0, 1, 3, 25, 400], p=[0.3, 0.35, 0.25, 0.08, 0.02])
        series, draw = rng.choice(list("abcd"), p=[0.5, 0.3, 0.15, 0.05]).item(), rng.random()
        time, value = START + now - rng.choice([0, 2, 15, 40], p=[0.7, 0.1, 0.1, 0.1]), rng.integers(-1, 5)
        if draw < 0.1 and rows:
            rows.append(rows[-rng.integers(1, min(len(rows), 5) + 1)])
        elif draw < 0.14:
            rows.append(make_heartbeat(time))
        elif draw < 0.22 and has_anomalies:
            future_row = (series, time + rng.choice([200, 10**7]), value)
            rows.append(
                [future_row, future_row, make_rescale(series, 0.3), make_reset(series), (series, time, np.nan)][
                    rng.integers(5)
                ]
            )
        else:
            rows.append((series, time, value / 10 if has_anomalies else value))
    return rows


def restart_pipeline(old, settings):
    file = io.BytesIO()
    np.savez(file, **old.export())
    file.seek(0)
    new = make_pipeline(**settings)
    new.forecaster.table.get_or_create_rows(np.array(old.forecaster.series, object))
    for name, columns in old.forecaster.table.columns.items():
        for field, column in vars(new.forecaster.table.columns[name]).items():
            column[: len(old.forecaster.series)] = getattr(columns, field)[: len(old.forecaster.series)]
    new.restore(dict(np.load(file, allow_pickle=False)))
    return new


def run_in_batches(ticks, split_indices, restart=False, **settings):
    pipeline, parts = make_pipeline(**settings), []
    for indices in np.split(np.arange(len(ticks)), split_indices):
        parts.append(pipeline.process(ticks[indices]))
        pipeline = restart_pipeline(pipeline, settings) if restart else pipeline
    return ProcessResult.join([*parts, pipeline.finish()])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("kind", "every"), STREAMS)
def test_batches_and_restarts_change_nothing(kind, every, seed):
    rng, rows = np.random.default_rng(seed), make_random_rows(seed, has_anomalies=True)
    ids, stockouts = rng.integers(80, size=len(rows)).astype(str).tolist(), rng.random(len(rows)) < 0.03
    ticks, settings = (
        make_ticks(*rows, id=ids, out_of_stock=stockouts),
        {"kind": kind, "every": every, "horizons": (1, 3)},
    )
    expected, random_splits = run_in_batches(ticks, [], **settings), np.sort(rng.integers(len(rows), size=15))
    for result in (
        run_in_batches(ticks, np.arange(len(rows)), **settings),
        run_in_batches(ticks, random_splits, restart=True, **settings),
    ):
        for column in "series", "time", "value", "seq", "epoch", "revised", "target", "point", "upper":
            np.testing.assert_array_equal(getattr(result.forecasts, column), getattr(expected.forecasts, column))
        assert (result.skipped, sorted(result.rejects)) == (expected.skipped, sorted(expected.rejects))
    if not every:
        unpublished = [reject for reject in expected.rejects if reject.reason != "forgotten"]
        assert len(expected.forecasts) + len(unpublished) + sum(expected.skipped.values()) == len(rows)


def compute_reference_messages(rows, kind):
    periods, published, reason_counts = defaultdict(dict), [], Counter()
    for series, time, value, *action in rows:
        known = periods[series]
        if action:
            reason_counts["heartbeat"] += 1
        elif kind == "price" and time < max(known, default=time):
            reason_counts["late"] += 1
        elif kind != "price" and known.get(time) == value:
            reason_counts["duplicate"] += 1
        elif time < min(known, default=time):
            reason_counts["too_old"] += 1
        else:
            known[time] = value
            published.append((series, format_time(max(known)), known[max(known)]))
    return published, reason_counts


def compute_reference_bars(rows, kind, grace):
    bars, now, end = defaultdict(dict), rows[0][1], START
    length, grace = np.timedelta64(10, "m"), np.timedelta64(grace, "m")
    for series, time, value, *action in rows:
        now, bar = max(now, time), time - (time - START) % length
        end = max(end, bar if action else bar + length)
        is_closed, (latest, old) = now >= bar + length + grace, bars[series].get(bar, (time, 0))
        if action or (is_closed and kind == "price"):
            continue
        if kind == "demand" or time >= latest:
            bars[series][bar] = time, value + old * (kind == "demand")
    for known in filter(None, bars.values()) if kind == "demand" else ():
        known |= {bar: (bar, 0) for bar in np.arange(min(known), end, length) if bar not in known}
    return {
        series: {format_time(bar): known[bar][1] for bar in sorted(known)} for series, known in bars.items() if known
    }


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("kind", ["price", "inventory", "demand"])
def test_ticks_match_the_reference_implementation(kind, seed):
    rows = make_random_rows(seed, has_anomalies=False)
    result = run_in_batches(make_ticks(*rows), [], kind=kind, max_gap="30d", revise_latest=True)
    reason_counts = Counter(result.skipped) + Counter(reject.reason for reject in result.rejects)
    assert (list_messages(result), reason_counts) == compute_reference_messages(rows, kind)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("grace", [0, 3, 25])
@pytest.mark.parametrize("kind", ["price", "inventory", "demand"])
def test_bars_match_the_reference_implementation(kind, grace, seed):
    rows = [("a", START, 1), ("a", START, 2), *make_random_rows(seed, has_anomalies=False)]
    pipeline = make_pipeline(kind, every="10m", grace=f"{grace}m", max_gap="30d")
    pipeline.process(make_ticks(*rows))
    is_unfinished = "unfinished_bar" in pipeline.finish().skipped
    expected = compute_reference_bars(rows, kind, grace)
    for series, bars in expected.items():
        assert list(get_stored_values(pipeline, series).items()) == list(bars.items())[: len(bars) - is_unfinished]


def test_sales_lines_with_returns_and_a_late_nightly_upload_add_up():
    rng, line_count, day = np.random.default_rng(0), 8000, np.timedelta64(1, "D")
    sold = START + rng.integers(20, size=line_count) * day + rng.integers(9 * 60, 20 * 60, size=line_count)
    uploaded = np.where(
        rng.random(line_count) < 0.2, sold.astype("datetime64[D]") + day + np.timedelta64(10, "h"), sold
    )
    products = np.char.add("p", (300 * rng.random(line_count) ** 3).astype(int).astype(str)).astype(object)
    ticks = Ticks(products, sold.astype(TIME), rng.choice([1.0, 2, 6, -1], line_count))[
        np.argsort(uploaded, kind="stable")
    ]
    pipeline = make_pipeline("demand", every="1d")
    result = ProcessResult.join(
        [*(pipeline.process(ticks[start : start + 500]) for start in range(0, line_count, 500)), pipeline.finish()]
    )
    assert not result.rejects
    assert result.forecasts.revised.sum() > 1000
    totals = pd.Series(ticks.value).groupby([ticks.time.astype("datetime64[D]"), ticks.series]).sum().unstack()
    for product, total in totals.items():
        expected = total[total.first_valid_index() :].fillna(0)
        assert get_stored_values(pipeline, product) == dict(
            zip(expected.index.strftime("%Y-%m-%d"), expected, strict=True)
        )
