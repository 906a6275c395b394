"""The metrics, the alert rules and the Grafana dashboard, checked against a real Prometheus."""

import json
import os
import re
import subprocess
import sys
import urllib.parse
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import yaml

from tickcast.daemon.telemetry.metrics import Metrics

from ..broker import find_free_port
from ..waiting import wait_until
from .tools import DEPLOY, ROOT, find_tool, run_tool

RULES = DEPLOY / "prometheus/rules.yaml"
ALERTS = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
DASHBOARD = json.loads((DEPLOY / "grafana/tickcast.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
TOKEN = "a-token-for-this-test"


def fetch(url):
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {TOKEN}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as response:
        return response.read().decode()


class ScrapedDemo:
    def __init__(self):
        self.demo = f"127.0.0.1:{find_free_port()}"
        self.prometheus = f"127.0.0.1:{find_free_port()}"

    def call_api(self, path, **parameters):
        return json.loads(fetch(f"http://{self.prometheus}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"))["data"]

    def query(self, expression):
        """Return the query's results that are not NaN."""
        return [result for result in self.call_api("query", query=expression)["result"] if result["value"][1] != "NaN"]

    def has_all_streams(self):
        with suppress(OSError):
            return len(self.query('tickcast_series_integration_order{job="tickcast"}')) >= 4


@pytest.fixture(scope="module")
def scraped(tmp_path_factory):
    """A Prometheus that scrapes the demo, configured as in the Compose file."""
    directory, scraped_demo, prometheus = tmp_path_factory.mktemp("prometheus"), ScrapedDemo(), find_tool("prometheus")
    shipped = (DEPLOY / "compose/prometheus.yaml").read_text().replace("15s", "1s").replace("rules.yaml", str(RULES))
    (directory / "prometheus.yml").write_text(
        shipped.replace("tickcast:9464", scraped_demo.demo).replace("/run/secrets/", "")
    )
    (directory / "token").write_text(TOKEN)
    commands = [
        [Path(sys.executable).with_name("tickcast"), "demo", "--listen", scraped_demo.demo, "--seconds", "240"],
        [
            prometheus,
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={scraped_demo.prometheus}",
        ],
    ]
    with ExitStack() as stack:
        log = stack.enter_context((directory / "log").open("a"))
        for command in commands:
            options = {"cwd": directory, "env": os.environ | {"TICKCAST_TOKEN": TOKEN}, "stdout": log, "stderr": log}
            stack.callback(stack.enter_context(subprocess.Popen(command, **options)).terminate)
        wait_until(scraped_demo.has_all_streams, 240, (directory / "log").read_text)
        yield scraped_demo


def test_the_metrics_pass_promtool(scraped):
    exposed = fetch(f"http://{scraped.demo}/metrics")
    assert "tickcast_series_forecast{" in exposed
    result = run_tool("promtool", "check", "metrics", input=exposed)
    assert not result.stdout + result.stderr


def test_every_dashboard_query_returns_data(scraped):
    values = {"__rate_interval": "1m"}

    def substitute_variables(text):
        return re.sub(r"\$(\w+)", lambda match: values[match[1]], text)

    for variable in DASHBOARD["templating"]["list"][1:]:  # the first picks the data source
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        options = scraped.call_api(f"label/{label}/values", **{"match[]": substitute_variables(selector)})
        values[variable["name"]] = f"({'|'.join(options)})" if variable["includeAll"] else options[0]

    def list_empty_queries():
        return [query for query in QUERIES if not scraped.query(substitute_variables(query))]

    assert len(QUERIES) > 20
    wait_until(lambda: not list_empty_queries(), explain=list_empty_queries)


def test_the_rules_evaluate_on_metrics_that_the_daemon_has(scraped):
    def get_rule_health():
        return [rule["health"] for group in scraped.call_api("rules")["groups"] for rule in group["rules"]]

    wait_until(lambda: get_rule_health() == ["ok"] * len(ALERTS), explain=get_rule_health)
    selectors = {selector for alert in ALERTS for selector in re.findall(r"tickcast_\w+(?:\{.*?\})?", alert["expr"])}

    def list_empty_queries():
        return {selector for selector in selectors if not scraped.query(selector)}

    wait_until(
        lambda: list_empty_queries() == {"tickcast_source_lag_records"}, explain=list_empty_queries
    )  # the demo reads files


def test_the_rules_pass_their_cases():
    run_tool("promtool", "test", "rules", RULES.with_suffix(".test.yaml"))


@pytest.mark.parametrize("alert", ALERTS, ids=lambda alert: alert["alert"])
def test_each_alert_has_a_case_that_fires_and_a_runbook_entry(alert):
    tests = yaml.safe_load(RULES.with_suffix(".test.yaml").read_text())["tests"]
    name, cases = alert["alert"], [case for test in tests for case in test["alert_rule_test"]]
    assert any(case["alertname"] == name and case.get("exp_alerts") for case in cases)
    assert alert["annotations"]["runbook"] == f"docs/operations.md#{name.lower()}"
    assert f"\n### {name}\n" in (ROOT / "docs/operations.md").read_text()


def test_the_manual_lists_exactly_the_exported_metrics():
    metrics = Metrics()
    families = [*metrics.registry.collect(), *metrics.series_gauges.collect()]
    names = {
        family.name + "_total" * (family.type == "counter")
        for family in families
        if family.name.startswith("tickcast_")
    }
    assert set(re.findall(r"^\| `(tickcast_\w+)`", (ROOT / "docs/metrics.md").read_text(), re.M)) == names
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        assert set(re.findall(r"`(tickcast_\w+)", page.read_text())) <= names, page.name
