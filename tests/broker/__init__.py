"""A real single-node Apache Kafka, started from its Maven artifacts."""

import fcntl
import os
import random
import shutil
import socket
import subprocess
import time
import zlib
from contextlib import suppress
from pathlib import Path

import pytest

POM = Path(__file__).with_name("pom.xml")
JARS = Path(__file__).parents[2] / ".kafka" / f"{zlib.crc32(POM.read_bytes()):08x}"
_START_TIMEOUT_SECONDS = 120
# Each process has its own order, so that parallel test workers are unlikely to choose the same port.
_PORTS = iter(random.SystemRandom().sample(range(20_000, 32_000), 12_000))


def list_missing_tools():
    return [tool for tool in ("java", "mvn") if not shutil.which(tool)]


def require_tools():
    if missing := list_missing_tools():
        fail_or_skip = pytest.fail if os.environ.get("CI") else pytest.skip
        fail_or_skip(f"Kafka tests need Java 25 and Maven, but {' and '.join(missing)} cannot be found")


def find_free_port():
    """Return an unused port below the ephemeral range, so that no outgoing connection takes it before it is bound."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", next(_PORTS))) as server:
            return server.getsockname()[1]


def fetch_jars():
    """Download the broker's jars once. The lock serialises parallel test workers."""
    with POM.open() as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        if not JARS.exists():
            download_directory = JARS.with_suffix(".partial")
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={download_directory}"]
            subprocess.run(["mvn", "-q", "-B", "-f", POM, *goal], check=True)
            download_directory.rename(JARS)


class Broker:
    def __init__(self, directory, port=None, listeners=(), settings=None):
        self.directory = Path(directory)
        self.port = port or find_free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.process = None
        controller = f"127.0.0.1:{find_free_port()}"
        properties = {
            "node.id": 1,
            "process.roles": "broker,controller",
            "listeners": ",".join([f"PLAINTEXT://{self.address}", f"CONTROLLER://{controller}", *listeners]),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": self.directory / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            # So that tests can use short timeouts, and a restart takes seconds.
            "group.min.session.timeout.ms": 1000,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
            "log.cleaner.backoff.ms": 500,
            "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 500,
            **(settings or {}),
        }
        self._properties = self.directory / "server.properties"
        self._properties.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        fetch_jars()
        self._start_java("kafka.tools.StorageTool", "format", "-t", "dGlja2Nhc3QtYnJva2VyIQ", "-c").wait()

    def _start_java(self, *arguments):
        options = [
            "-Xmx512m",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        ]
        with (self.directory / "broker.log").open("ab") as log:
            command = ["java", *options, "-cp", JARS / "*", *arguments, self._properties]
            return subprocess.Popen(command, stdout=log, stderr=log)

    def start(self):
        self.process = self._start_java("kafka.Kafka")
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.1)
        self.stop()
        raise RuntimeError("Kafka did not start:\n" + (self.directory / "broker.log").read_text()[-3000:])

    def stop(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
