import pytest

from tickcast.daemon.config import loader
from tickcast.daemon.config.validation import ConfigError

CONFIG = """
workers = 2

[kafka]
options = { sasl_token = { env = "TICKCAST_KAFKA_SECRET" } }

[streams."brent-oil"]
kind = "price"
source = "kafka:in"
sink = "kafka:out"
horizons = [1]
"""


@pytest.fixture
def load_with_variables(tmp_path, monkeypatch):
    def load_with_variables(text=CONFIG, **variables):
        for name, value in {"KAFKA_SECRET": "abc", **variables}.items():
            monkeypatch.setenv(f"TICKCAST_{name}", value)
        (tmp_path / "tickcast.toml").write_text(text)
        return loader.load_config(tmp_path / "tickcast.toml")

    return load_with_variables


def test_variables_override_keys_at_every_depth(load_with_variables):
    loaded = load_with_variables(
        WORKERS="3",
        LISTEN="[::1]:80",
        KAFKA_BOOTSTRAP_SERVERS="a:1,b:2",
        KAFKA_CONSUMER_SESSION_TIMEOUT_MS="9000",
        STREAMS_BRENT_OIL_HORIZONS="[1, 5]",
        STREAMS_BRENT_OIL_THRESHOLD_QUANTILE="0.8",
        STREAMS_BRENT_OIL_FIELDS_VALUE="close",
    )
    (stream,) = loaded.streams
    assert (loaded.workers, loaded.listen, loaded.kafka.bootstrap_servers) == (3, ("::1", 80), "a:1,b:2")
    assert loaded.kafka.consumer == {"session_timeout_ms": 9000}
    assert (stream.settings.horizons, stream.settings.threshold_quantile) == ((1, 5), 0.8)
    assert stream.read_options.fields.value == "close"


@pytest.mark.parametrize("text", ["2024", "true", "1.10", '"quoted"', "a # b", "2024-01-01"])
def test_a_string_setting_is_not_parsed_as_toml(load_with_variables, text):
    assert load_with_variables(KAFKA_GROUP=text).kafka.group == text


def test_a_password_is_kept_as_a_secret(load_with_variables):
    kafka = load_with_variables(
        KAFKA_SASL_MECHANISM="PLAIN", KAFKA_SASL_USERNAME="me", KAFKA_SASL_PASSWORD="123456"
    ).kafka
    assert kafka.sasl.password.read() == "123456"
    assert "123456" not in repr(kafka)


def test_other_variables_are_ignored(load_with_variables):
    baseline = load_with_variables()
    kubernetes = ["SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_HTTP", "PORT", "PORT_9464_TCP", "PORT_9464_TCP_ADDR"]
    services = ["", "KAFKA_", "KAFKA_CONSUMER_", "STATE_"]
    injected = {service + name: "tcp://127.0.0.1:9464" for service in services for name in kubernetes}
    assert load_with_variables(**injected, VERSION="1", WORKERS="") == baseline
    assert load_with_variables(TOKEN="a-token").streams == baseline.streams


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("WORKER", "3", "TICKCAST_WORKER: this variable is no setting; did you mean TICKCAST_WORKERS?"),
        ("KAFKA__GROUP", "g", "did you mean TICKCAST_KAFKA_GROUP?"),
        ("STREAMS_NATURAL_GAS_EVERY", "1m", "TICKCAST_STREAMS_NATURAL_GAS_EVERY: this variable is no setting"),
        ("WORKERS", "many", "give a whole number (set by TICKCAST_WORKERS)"),
        ("STREAMS_BRENT_OIL_HORIZONS", "1,5", "in square brackets"),
        ("STREAMS_BRENT_OIL_HORIZONS", "[1.5]", "(set by TICKCAST_STREAMS_BRENT_OIL_HORIZONS)"),
        ("STREAMS_BRENT_OIL_REFIT", "often", "(set by TICKCAST_STREAMS_BRENT_OIL_REFIT)"),
    ],
)
def test_an_invalid_value_names_its_variable(load_with_variables, variable, value, message):
    with pytest.raises(ConfigError) as raised:
        load_with_variables(**{variable: value})
    assert message in str(raised.value)


def test_a_variable_that_fits_two_streams_is_refused(load_with_variables):
    with pytest.raises(ConfigError, match=r"streams.brent-oil.refit or streams.brent_oil.refit"):
        load_with_variables(CONFIG + "[streams.brent_oil]", STREAMS_BRENT_OIL_REFIT="1h")
