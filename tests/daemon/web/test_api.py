import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import numpy as np
import pytest

from tests import ticks
from tests.pipelines.monitoring.monitored_pipeline import make_grid_ticks
from tickcast.daemon.streams.request_queue import RequestQueue
from tickcast.daemon.web.series_detail import describe_series
from tickcast.pipelines.partitions.state import PartitionState, ProcessResult
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.event_rules import EventRules

from .conftest import SERIES_COUNT, SERIES_LENGTH, SERIES_MARKUP, STREAM_MARKUP, fetch, get_url


def get_names(page):
    return [entry["series"] for entry in page["series"]]


def test_the_overview_summarizes_each_stream(served_daemon):
    prices, stock, idle = served_daemon.get_json("streams")["streams"]
    assert (prices["series"], prices["observations"]) == (SERIES_COUNT, SERIES_COUNT * SERIES_LENGTH - 50)
    assert prices["coverage"] == pytest.approx(prices["levels"], abs=0.03)
    assert (prices["warnings"]["stale"], prices["warnings"]["drift"]) == (1, 1)
    assert (stock["name"], stock["skill"]) == (STREAM_MARKUP, None)
    assert (idle["series"], idle["coverage"], idle["waiting_for"]) == (0, [None] * 3, None)


def test_the_list_is_sorted_searched_and_paged(served_daemon):
    assert get_names(served_daemon.get_json("series"))[0] == "s1"
    assert set(get_names(served_daemon.get_json("series", sort="events", limit=2))) == {"s1", "s2"}
    for reverse in (False, True):
        *skills, unknown = (
            entry["skill"] for entry in served_daemon.get_json("series", sort="skill", reverse=reverse)["series"]
        )
        assert (skills, unknown) == (sorted(skills, reverse=reverse), None)
    page = served_daemon.get_json("series", q="S2", sort="name", offset=1, limit=3)
    assert (page["total"], get_names(page)) == (11, ["s20", "s21", "s22"])
    assert get_names(served_daemon.get_json("series", q="&b=/..")) == [SERIES_MARKUP]
    empty = {"total": 0, "series": [], "waiting_for": None}
    assert served_daemon.get_json("series", q=".*") == served_daemon.get_json("series", stream="idle") == empty


def test_a_series_shows_the_forecasts_that_were_published(served_daemon):
    detail = served_daemon.get_json("detail", stream="prices", series=SERIES_MARKUP)
    messages = [item for item in served_daemon.read_messages("prices.out") if item["series"] == SERIES_MARKUP][-48:]
    past, forecasts, latest = detail["past"], detail["forecasts"], messages[-1]["forecasts"]
    assert list(zip(past["time"], past["value"], strict=True)) == [
        (message["time"], message["value"]) for message in messages
    ]
    assert past["point"] == [item["forecasts"][0]["point"] for item in messages]
    assert past["width"] == [item["volatility"] for item in messages]
    assert past["lower"][1] == [item["forecasts"][0]["intervals"][1]["lower"] for item in messages]
    assert (forecasts["time"], forecasts["point"]) == (
        [item["time"] for item in latest],
        [item["point"] for item in latest],
    )
    assert forecasts["upper"][2] == [item["intervals"][2]["upper"] for item in latest]
    assert sum(weights[0] for weights in detail["weights"].values()) == pytest.approx(1)
    (listed,) = served_daemon.get_json("series", q=SERIES_MARKUP)["series"]
    assert listed["skill"] == pytest.approx(1 - detail["scores"]["rmse"][0] / detail["scores"]["naive_rmse"][0])
    assert listed["coverage"] == pytest.approx(detail["scores"]["coverage"][0])


def test_a_series_shows_the_state_of_its_network(served_daemon):
    diagnostics = served_daemon.get_json("detail", stream="prices", series="s0")["diagnostics"]
    assert [0 < weight <= 1 for weight in diagnostics["network_weight"]] == [True, True]
    assert diagnostics["network_skill"] == pytest.approx([0, 0], abs=0.3)  # on a random walk
    assert len(diagnostics["adapter_weight"]) == 2 and isinstance(diagnostics["adapter_live"], bool)
    assert "network_weight" not in served_daemon.get_json("detail", stream=STREAM_MARKUP, series="s0")["diagnostics"]


@pytest.mark.parametrize(("kind", "scale"), [("demand", 1), ("demand", 0.1), ("inventory", 1e9)])
def test_the_details_bounds_equal_the_published_ones(kind, scale):
    state = PartitionState(Settings(kind=kind, horizons=(1, 7)), EventRules())
    feed = make_grid_ticks(scale * np.random.default_rng(1).poisson(0.7, 200))
    published = ProcessResult.join(state.process_ticks(feed)).forecasts
    detail = describe_series([state], "s0")
    assert detail["past"]["value"] == published.value[-48:].tolist()
    for name in ("point", "width", "lower", "upper"):
        assert detail["past"][name] == getattr(published, name)[-48:, 0].T.tolist()
        assert detail["forecasts"][name] == getattr(published, name)[-1].T.tolist()


def test_the_api_the_sink_and_the_metrics_agree_on_events(served_daemon):
    published = served_daemon.read_messages("events")
    assert served_daemon.get_json("events", limit=500)["events"] == published[::-1]
    (stale,) = served_daemon.get_json("events", series="s2", severity="warning")["events"]
    assert (stale["type"], stale["state"]) == ("stale", "firing")
    fired = [item for item in published if (item["state"], item["severity"]) == ("firing", "info")]
    assert served_daemon.daemon.get_metric("events_total", severity="info") == len(fired) > 0


@pytest.mark.parametrize(
    ("path", "parameters", "status", "expected_error"),
    [
        ("series", {"sort": "size"}, 400, '"drift"'),
        ("series", {"limit": 10**6}, 400, "<= 1000"),
        ("series", {"strem": "prices"}, 400, "did you mean stream?"),
        ("detail", {"stream": "prices"}, 400, "series: missing"),
        ("detail", {"stream": "prices", "series": "nobody"}, 404, "no series 'nobody'"),
        ("events", {"stream": "nothing"}, 404, "no stream 'nothing'"),
        ("schemas/nothing", {}, 404, "schemas/tick"),
        ("../../server.py", {}, 404, "no such path"),
    ],
)
def test_a_bad_request_gets_an_error_that_names_the_cause(served_daemon, path, parameters, status, expected_error):
    assert expected_error in served_daemon.get_json(path, status, **parameters)["error"]


def test_stalled_and_concurrent_clients_do_not_block_ticks(start_daemon, tmp_path):
    names, source = [f"{'long name ' * 18}{i}" for i in range(1000)], tmp_path / "in.jsonl"
    ticks.append_ticks(source, names, 1, 1)
    daemon = start_daemon({"streams": {"s": {"kind": "price", "source": "file:in.jsonl", "sink": "file:out.jsonl"}}})
    url = get_url(daemon)
    daemon.wait_until(lambda: json.loads(daemon.get("/api/series")[1])["total"] == 1000)
    with ExitStack() as stack, ThreadPoolExecutor(16) as executor:
        for request in (b"", b"GET /api/str", b"GET /api/series?limit=1000 HTTP/1.0\r\n\r\n") * 10:
            stalled = stack.enter_context(socket.socket())
            stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            stalled.connect(("127.0.0.1", urlsplit(url).port))
            stalled.sendall(request)
        responses = executor.map(fetch, [f"{url}/api/detail?stream=s&series={names[0].replace(' ', '+')}"] * 48)
        ticks.append_ticks(source, names, 2, 2)
        daemon.wait_until(lambda: daemon.get_metric("forecasts_total") == 2000)
        assert {response.status for response in responses} == {200}
        # The last client has read nothing so far, and the daemon has not closed its connection.
        assert len(json.loads(stalled.makefile("rb").read().partition(b"\r\n\r\n")[2])["series"]) == 1000
    assert not daemon.stop().get_events("request failed")


def test_requests_are_limited_to_their_cpu_budget(monkeypatch):
    queue, now = RequestQueue(), [1000.0]
    for clock in ("monotonic", "thread_time"):
        monkeypatch.setattr(f"time.{clock}", lambda: now[0])

    def advance_10_ms():
        now[0] += 0.01

    futures = [queue.submit_request(advance_10_ms) for _ in range(64)]
    with pytest.raises(TimeoutError):
        queue.submit_request(advance_10_ms)
    while now[0] < 1010:
        queue.process_requests()
        now[0] += 0.001
    assert 19 <= sum(future.done() for future in futures) <= 21


def test_a_failing_request_fails_only_its_own_future():
    queue = RequestQueue()
    failing, succeeding = queue.submit_request(lambda: 1 / 0), queue.submit_request(lambda: 1)
    queue.process_requests()
    assert (type(failing.exception()), succeeding.result()) == (ZeroDivisionError, 1)
