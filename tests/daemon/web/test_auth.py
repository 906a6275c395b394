import base64

import pytest

from tickcast.daemon.config import loader
from tickcast.daemon.config.validation import ConfigError

from .conftest import fetch, get_url

TOKEN = "a-token:for-this-test"
STREAMS = {"streams": {"s": {"kind": "price", "source": "file:in.jsonl", "sink": "file:out.jsonl"}}}


def encode_basic_auth(password):
    return "Basic " + base64.b64encode(f"anyone:{password}".encode()).decode()


def test_a_token_guards_the_dashboard_and_the_api_but_not_probes_or_metrics(start_daemon, tmp_path):
    (tmp_path / "in.jsonl").touch()
    daemon = start_daemon(STREAMS | {"log_level": "debug"}, environment={"TICKCAST_TOKEN": TOKEN})
    url = get_url(daemon)
    for path in ("/", "/app.js", "/api/streams", "/api/schemas/config"):
        for invalid_header in (
            "",
            "Bearer",
            f"Bearer {TOKEN}x",
            TOKEN,
            encode_basic_auth(""),
            encode_basic_auth("é"),
            "Basic é!",
            "Bearer é",
        ):
            assert fetch(url + path, Authorization=invalid_header).status == 401
        for valid_header in (f"Bearer {TOKEN}", f"bearer {TOKEN}", encode_basic_auth(TOKEN)):
            assert fetch(url + path, Authorization=valid_header, Host="forecasts.example").status == 200
    for path in ("/healthz", "/readyz", "/metrics"):
        response = fetch(url + path)
        assert response.status == 200 and TOKEN.encode() not in response.body
    assert TOKEN not in "".join(daemon.stop().lines)


def test_without_a_token_only_local_names_are_served(served_daemon):
    statuses = {"localhost:1": 200, "[::1]:9464": 200, "127.0.0.1": 200, "localhost.example": 403, "[": 403}
    assert {host: fetch(f"{served_daemon.url}/api/streams", Host=host).status for host in statuses} == statuses
    assert fetch(f"{served_daemon.url}/metrics", Host="forecasts.example").status == 200


def test_the_token_comes_from_the_environment_or_a_file_as_editors_save_it(tmp_path, monkeypatch):
    (tmp_path / "token").write_bytes(f"\ufeff{TOKEN}\r\n".encode())
    config = loader.parse_config(STREAMS | {"token_file": "token"}, tmp_path)
    assert config.token == TOKEN and TOKEN not in repr(config)
    monkeypatch.setenv("TICKCAST_TOKEN", "another")
    assert loader.parse_config(STREAMS | {"token_file": "token"}, tmp_path).token == "another"


@pytest.mark.parametrize("content", [None, b"", b" \n", b"two\nlines", b"\xff\xfet\0"])
def test_an_unusable_token_file_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "token").write_bytes(content)
    with pytest.raises(ConfigError, match=r"^token_file: "):
        loader.parse_config(STREAMS | {"token_file": "token"}, tmp_path)


def test_an_empty_variable_does_not_open_the_dashboard(tmp_path, monkeypatch):
    monkeypatch.setenv("TICKCAST_TOKEN", "")
    with pytest.raises(ConfigError, match=r"^TICKCAST_TOKEN: "):
        loader.parse_config(STREAMS, tmp_path)
