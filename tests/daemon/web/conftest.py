"""A shared daemon with three streams, and a real browser."""

import json
import os
import shutil
import urllib.error
import urllib.request
from typing import NamedTuple
from urllib.parse import urlencode

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from tests import ticks
from tests.pipelines.monitoring.monitored_pipeline import MINUTE, START, make_grid_ticks
from tests.processes import Daemon
from tickcast.connectors.encoding.json_messages import encode_ticks

SERIES_MARKUP = '<img src=x onerror="window.ran=1"> a&b=/../%20#?'
STREAM_MARKUP = "<b>stock</b>"
SERIES_COUNT = 40
SERIES_LENGTH = 200


class Response(NamedTuple):
    status: int
    headers: dict
    body: bytes


def fetch(url, **headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = opener.open(urllib.request.Request(url, headers=headers), timeout=30)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return Response(response.status, response.headers, response.read())


def get_url(daemon):
    return daemon.wait_until_ready().get_events("started")[0]["url"]


class ServedDaemon:
    """In `prices`, s1 has drifted, s2 is stale, and s3 is named SERIES_MARKUP."""

    def __init__(self, directory):
        self.directory = directory
        changes = np.random.default_rng(0).normal(0, 0.1, (SERIES_LENGTH, SERIES_COUNT))
        changes[-25:, 1] *= 15
        values = 100 + changes.cumsum(axis=0)
        values[150:, 2] = np.nan
        prices = make_grid_ticks(values, START + np.arange(SERIES_LENGTH) * 60 * MINUTE)
        prices.series[prices.series == "s3"] = SERIES_MARKUP
        self.append_ticks("prices", prices)
        self.append_ticks("stock", make_grid_ticks(np.array([5.0, 7.0, 6.0])))
        self.append_ticks("idle", prices[:0])
        streams = {
            "prices": self._make_stream_config("prices", kind="price", horizons=[1, 5], events="file:events.jsonl"),
            STREAM_MARKUP: self._make_stream_config(
                "stock", kind="inventory", horizons=[2], levels=[0.9], model="naive"
            ),
            "idle": self._make_stream_config("idle", kind="price"),
        }
        streams["prices"]["experts"] = ["naive", "arfima"]
        self.config = {"streams": streams}
        self.daemon = Daemon(directory / "config.toml", self.config)

    def start(self):
        self.url = get_url(self.daemon)
        self.daemon.wait_until(lambda: self.daemon.get_metric("stale_series", stream="prices") == 1)
        self.daemon.wait_until(lambda: self.get_json("series")["total"] == SERIES_COUNT + 1)

    def append_ticks(self, name, batch):
        with (self.directory / f"{name}.jsonl").open("ab") as file:
            file.writelines(line + b"\n" for line in encode_ticks(batch))

    def read_messages(self, name):
        return ticks.read_messages(self.directory / f"{name}.jsonl")

    def get_json(self, path, status=200, **parameters):
        response = fetch(f"{self.url}/api/{path}?{urlencode(parameters)}")
        assert (response.status, response.headers["Content-Type"]) == (status, "application/json"), response.body
        return json.loads(response.body)

    def _make_stream_config(self, name, **settings):
        return {"source": f"file:{name}.jsonl", "sink": f"file:{name}.out.jsonl"} | settings


@pytest.fixture(scope="package")
def served_daemon(tmp_path_factory):
    served_daemon = ServedDaemon(tmp_path_factory.mktemp("site"))
    try:
        served_daemon.start()
        yield served_daemon
    finally:
        served_daemon.daemon.kill()


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        abort_test = pytest.fail if os.environ.get("CI") else pytest.skip
        abort_test("the dashboard's tests need chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
