import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.connectors.reading import get_records, get_rows, make_options
from tickcast.connectors.decoding.limits import MAX_DEPTH, MAX_NAME_LENGTH, MAX_RECORD_BYTES
from tickcast.connectors.decoding.records.decoder import Record, RecordDecoder
from tickcast.connectors.encoding.json_messages import encode_rejects, encode_ticks
from tickcast.pipelines.batches import HEARTBEAT, RESCALE, RESET, TICK

seeded_settings = settings(derandomize=True, deadline=None, database=None, max_examples=100)

DAY = "2024-03-05"
VALID_TICK = {"series": "A", "time": DAY, "value": 1.5}


def decode_messages(*messages, key=None, timestamp_ms=None, **options):
    payloads = [
        message if message is None or isinstance(message, bytes) else json.dumps(message).encode()
        for message in messages
    ]
    return RecordDecoder(make_options(**options)).decode(
        [Record(payload, position, key, timestamp_ms) for position, payload in enumerate(payloads)]
    )


@pytest.mark.parametrize(
    ("message", "fields"),
    [
        (VALID_TICK, {}),
        ({"type": "ticker", "product_id": "A", "price": "1.5", "time": DAY, "trade_id": 7, "low_24h": "1"}, {}),
        ({"Symbol": "A", "Date": 20240305, "Close": 1.5}, {}),
        (
            {"data": {"s": "A", "T": 1709596800000, "p": "1.5"}},
            {"series": "data.s", "time": "data.T", "value": "data.p"},
        ),
        ([1709596800, "1", "1.5"], {"series_name": "A", "time": "0", "value": "2"}),
        (VALID_TICK, {"series": "s", "time": "T", "value": "p"}),  # as `tickcast feed` preloads a topic
    ],
)
def test_message_shapes_decode_to_the_same_tick(message, fields):
    decoded = decode_messages(message, fields=fields)
    assert (get_rows(decoded.ticks), decoded.ticks.extra, decoded.rejects) == ([("A", DAY, 1.5)], {}, [])


@pytest.mark.parametrize(
    ("message", "fields"),
    [
        ([VALID_TICK, VALID_TICK | {"value": "x"}, VALID_TICK | {"value": 2}], {}),
        ({"symbol": "A", "ticks": [{"time": DAY, "value": value} for value in (1.5, "x", 2)]}, {}),
        (
            {"arg": {"name": "A"}, "data": [{"t": DAY, "px": value} for value in (1.5, "x", 2)]},
            {"series": "arg.name", "time": "data.t", "value": "data.px"},
        ),
    ],
)
def test_an_invalid_tick_in_a_record_does_not_reject_the_others(message, fields):
    decoded = decode_messages(message, fields=fields)
    assert get_rows(decoded.ticks) == [("A", DAY, 1.5), ("A", DAY, 2)]
    assert [reject.reason for reject in decoded.rejects] == ["bad_value"]


def test_series_and_time_default_to_the_key_and_timestamp():
    envelope = {"key": b"007", "timestamp_ms": 1709683200000}
    assert get_rows(decode_messages({"price": 2}, VALID_TICK, **envelope).ticks) == [
        ("007", "2024-03-06", 2),
        ("A", DAY, 1.5),
    ]
    forced = decode_messages(VALID_TICK, fields={"series": "$key", "time": "$timestamp"}, **envelope)
    assert get_rows(forced.ticks) == [("007", "2024-03-06", 1.5)]
    assert "time=when" in decode_messages({"price": 2, "when": DAY}, **envelope).rejects[0].detail


def test_the_kind_selects_the_price_or_the_quantity():
    sale = {"sku": "A", "date": DAY, "price": 9.5, "quantity": 3}
    assert [decode_messages(sale, kind=kind).ticks.value[0] for kind in ("price", "demand")] == [9.5, 3]
    assert "fields.value" in decode_messages(sale).rejects[0].detail
    assert "fields.value" in decode_messages(sale | {"value": 28.5}, kind="demand").rejects[0].detail


def test_records_without_a_tick_are_counted():
    protocol_messages = (
        {"type": "subscriptions", "channels": []},
        {"result": None, "id": 1},
        {"event": "heartbeat"},
        b"pong",
    )
    decoded = decode_messages(
        *protocol_messages, None, VALID_TICK | {"value": None}, VALID_TICK | {"value": float("nan")}
    )
    assert (len(decoded.ticks), decoded.rejects) == (0, [])
    assert decoded.skipped == {"subscription": 2, "heartbeat": 2, "empty": 1, "missing": 2}


def test_controls_and_optional_columns_survive_a_round_trip():
    identity = {"series": "A", "time": f"{DAY}T00:00:00Z"}
    messages = [
        identity
        | {"value": 1.5, "id": "07", "open": 1, "high": 2, "low": 0, "volume": 0, "out_of_stock": True, "promo": 1},
        {"type": "heartbeat", "time": identity["time"]},
        identity | {"control": "rescale", "factor": 0.5},
        identity | {"control": "reset"},
    ]
    decoded = decode_messages(messages[0] | {"promo": True}, *messages[1:], covariates=("promo",))
    assert decoded.ticks.extra["action"].tolist() == [TICK, HEARTBEAT, RESCALE, RESET]
    np.testing.assert_equal(decoded.ticks.value, [1.5, np.nan, 0.5, np.nan])
    np.testing.assert_equal(decoded.ticks.extra["covariate:promo"], [1, np.nan, np.nan, np.nan])
    assert decoded.skipped == {"heartbeat": 1}
    assert get_records(decoded.ticks) == messages


@pytest.mark.parametrize("fields", [{}, {"series": "symbol", "time": "at", "value": "last"}])
def test_a_control_record_needs_no_time(fields):
    messages = {"series": "A", "control": "rescale", "factor": 0.5}, {"series": "A", "control": "reset"}
    decoded = decode_messages(*messages, fields=fields)
    for ticks in decoded.ticks, decode_messages(*encode_ticks(decoded.ticks), fields=fields).ticks:
        assert (ticks.extra["action"].tolist(), ticks.time.tolist()) == ([RESCALE, RESET], [None, None])


INVALID_RECORDS = {
    "truncated": (b'{"series": "A", "ti', "malformed"),
    "not UTF-8": (b'{"series": "\xff", "time": "2024-03-05", "value": 1}', "malformed"),
    "surrogate": (b'{"series": "\\ud800", "time": "2024-03-05", "value": 1}', "malformed"),
    "surrogate and NaN": (b'{"series": "\\ud800", "time": "2024-03-05", "value": 1, "low": NaN}', "bad_name"),
    "scalar": (b"12", "malformed"),
    "large": (json.dumps(VALID_TICK).encode() + b" " * MAX_RECORD_BYTES, "too_large"),
    "deep": (b"[" * (MAX_DEPTH + 1) + b"]" * (MAX_DEPTH + 1), "too_deep"),
    "very deep": (b"[" * 10**6, "too_deep"),
    "long name": (VALID_TICK | {"series": "x" * (MAX_NAME_LENGTH + 1)}, "bad_name"),
    "blank name": (VALID_TICK | {"series": " "}, "bad_name"),
    "infinite": (VALID_TICK | {"value": float("inf")}, "bad_value"),
    "huge": (VALID_TICK | {"value": 10**400}, "bad_value"),
    "boolean": (VALID_TICK | {"value": True}, "bad_value"),
    "bad time": (VALID_TICK | {"time": "soon"}, "bad_time"),
    "no time": ({"series": "A", "value": 1}, "no_time"),
    "no series": ({"time": DAY, "value": 1}, "no_series"),
    "no value": ({"data": {"p": 1}}, "no_value"),
    "bad factor": ({"series": "A", "time": DAY, "control": "rescale", "factor": 0}, "bad_control"),
}


@pytest.mark.parametrize("case", INVALID_RECORDS)
def test_a_bad_record_is_rejected_alone(case):
    message, reason = INVALID_RECORDS[case]
    decoded = decode_messages(VALID_TICK, message, VALID_TICK)
    assert get_rows(decoded.ticks) == [("A", DAY, 1.5)] * 2
    assert [(reject.reason, reject.position) for reject in decoded.rejects] == [(reason, "1")]
    assert json.loads(encode_rejects(decoded.rejects, "s")[0])["reason"] == reason


scalars = (
    st.sampled_from([DAY, 1709596800, "1.5", "reset", "heartbeat", None, True]) | st.floats() | st.text(max_size=4)
)
keys = st.sampled_from([*VALID_TICK, "id", "volume", "price", "type", "control", "data", "p"])
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=6)
mutated_ticks = st.dictionaries(keys, scalars, max_size=2).map(lambda changes: VALID_TICK | changes)


@seeded_settings
@given(
    st.lists(values | mutated_ticks | st.binary(max_size=12), max_size=6), st.sampled_from([{}, {"value": "data.p"}])
)
def test_a_record_reads_the_same_alone_as_in_any_batch(messages, fields):
    together = decode_messages(*messages, fields=fields)
    alone = [decode_messages(message, fields=fields) for message in messages]
    assert encode_ticks(together.ticks) == [tick for decoded in alone for tick in encode_ticks(decoded.ticks)]
    assert [reject[:3] for reject in together.rejects] == [
        reject[:3] for decoded in alone for reject in decoded.rejects
    ]
    assert np.isfinite(together.ticks.value[together.ticks.extra.get("action", TICK) == TICK]).all()
    encode_rejects(together.rejects, "s")


@seeded_settings
@given(mutated_ticks)
def test_an_unknown_key_changes_nothing(message):
    """An unknown key sends a record through the generic decoder, which must agree with the fast path."""
    assert get_records(decode_messages(message).ticks) == get_records(decode_messages(message | {"venue": "x"}).ticks)
