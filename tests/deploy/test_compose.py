import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tickcast.daemon.config import loader

from .tools import DEPLOY, ROOT, find_tool, run_tool

COMPOSE = DEPLOY / "compose"
CONFIG_ARGUMENTS = ["--file", COMPOSE / "compose.yaml", "config", "--format", "json"]


@pytest.fixture(scope="module")
def services():
    resolved = run_tool(
        "docker-compose", *CONFIG_ARGUMENTS, env=os.environ | {"TICKCAST_TOKEN": "a-token-for-this-test"}
    )
    return json.loads(resolved.stdout)["services"]


def test_nothing_starts_without_a_token():
    result = subprocess.run([find_tool("docker-compose"), *CONFIG_ARGUMENTS], env={}, capture_output=True, text=True)
    assert result.returncode and "TICKCAST_TOKEN" in result.stderr


def test_ports_are_on_loopback_and_mounted_files_exist(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    volumes = [volume for service in services.values() for volume in service.get("volumes", [])]
    assert {Path(volume["source"]).exists() for volume in volumes if volume["type"] == "bind"} == {True}


def test_the_daemons_config_matches_the_other_services(services):
    shipped = loader.load_config(COMPOSE / "config/tickcast.toml")
    assert f"//{shipped.kafka.bootstrap_servers}" in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    topics = [address.target for stream in shipped.streams for address in (stream.source, stream.sink)]
    assert re.findall(r"--topic (\S+)", services["topics"]["command"][0]) == topics
    (job,) = yaml.safe_load((COMPOSE / "prometheus.yaml").read_text())["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"tickcast:{shipped.listen[1]}"]}]


def test_prometheus_accepts_its_config(tmp_path):
    (tmp_path / "token").touch()
    shutil.copy(DEPLOY / "prometheus/rules.yaml", tmp_path)
    text = (COMPOSE / "prometheus.yaml").read_text().replace("/run/secrets", str(tmp_path))
    (tmp_path / "prometheus.yml").write_text(text)
    assert "1 rule files found" in run_tool("promtool", "check", "config", tmp_path / "prometheus.yml").stdout


def test_the_image_copies_only_what_its_context_holds(services):
    dockerfile = Path(services["tickcast"]["build"]["context"], services["tickcast"]["build"]["dockerfile"])
    copied = {
        name for line in re.findall(r"^COPY ([^-].*) \S+$", dockerfile.read_text(), re.M) for name in line.split()
    }
    assert copied == set(re.findall(r"^!(.*)", dockerfile.with_suffix(".dockerignore").read_text(), re.M))
    assert all((ROOT / name).exists() for name in copied)
