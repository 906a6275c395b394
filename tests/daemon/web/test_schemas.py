import json

import numpy as np
import pytest
from jsonschema import Draft202012Validator
from typer.testing import CliRunner

from tickcast.connectors.decoding.records.decoder import Record, RecordDecoder
from tickcast.connectors.encoding.json_messages import encode_ticks
from tickcast.connectors.read_options import ReadOptions
from tickcast.daemon.cli import app
from tickcast.daemon.config import loader
from tickcast.daemon.config.validation import ConfigError
from tickcast.daemon.web.schemas import SCHEMAS

TICK = {"series": "WTI", "time": "2023-04-28T00:00:00Z", "value": 76.78}


def make_validator(name):
    return Draft202012Validator(json.loads(json.dumps(SCHEMAS[name]())))


@pytest.mark.parametrize("name", SCHEMAS)
def test_the_command_and_the_api_give_one_valid_schema(served_daemon, name):
    schema = json.loads(CliRunner().invoke(app, ["schema", name]).stdout)
    Draft202012Validator.check_schema(schema)
    assert schema == served_daemon.get_json(f"schemas/{name}")


@pytest.mark.parametrize(
    ("name", "file", "invalid_fields"),
    [
        ("tick", "prices", {"value": []}),
        ("forecast", "prices.out", {"status": "fine"}),
        ("event", "events", {"id": "1"}),
    ],
)
def test_real_messages_match_their_schemas(served_daemon, name, file, invalid_fields):
    messages, schema = served_daemon.read_messages(file), make_validator(name)
    for message in messages[:: max(len(messages) // 150, 1)]:
        schema.validate(message)
    assert not schema.is_valid(messages[0] | invalid_fields)


def test_the_decoder_reads_every_form_in_the_tick_schema_and_feed_writes_only_those():
    records = [
        TICK | {"id": 7, "open": 1, "high": 2, "low": 0.5, "volume": 9, "out_of_stock": True},
        TICK | {"time": 1682640000000},
        {"type": "heartbeat", "time": "2023-04-28"},
        {"series": "WTI", "time": 1682640000, "control": "rescale", "factor": 0.5},
        {"series": "WTI", "time": 1682640000.0, "control": "reset"},
    ]
    decoded = RecordDecoder(ReadOptions()).decode([Record(json.dumps(record).encode(), 0) for record in records])
    assert not decoded.rejects and list(decoded.ticks.time) == [np.datetime64("2023-04-28")] * 5
    assert set(records[0]) == set(SCHEMAS["tick"]()["$defs"]["Tick"]["properties"])
    assert set(records[0]) - set(TICK) <= set(decoded.ticks.extra)
    for record in (*records, *map(json.loads, encode_ticks(decoded.ticks))):
        make_validator("tick").validate(record)


def test_the_config_schema_agrees_with_the_loader(served_daemon, tmp_path):
    make_validator("config").validate(served_daemon.config)
    stream = served_daemon.config["streams"]["prices"]
    for invalid_fields in ({"kind": "weather"}, {"horizon": 1}, {"horizons": 1}, {"event_rules": {"cool": 1}}):
        table = {"streams": {"s": stream | invalid_fields}}
        assert not make_validator("config").is_valid(table)
        with pytest.raises(ConfigError):
            loader.parse_config(table, tmp_path)
