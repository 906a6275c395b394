import os
from pathlib import Path

import pytest
from hypothesis import settings

from .broker import Broker, require_tools
from .broker.topics import Topic, make_kafka_config
from .processes import Daemon

os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# `make test-fast` excludes the tests that use these fixtures or are under these paths.
_SLOW_FIXTURES = {"broker", "start_daemon"}
_SLOW_PATHS = [
    Path(__file__).parent / name
    for name in (
        "deploy",
        "end_to_end",
        "test_docs.py",
        "test_packaging.py",
        "test_papers.py",
        "connectors/decoding/test_limits.py",
        "daemon/commands",
        "daemon/recovery/test_version_1.py",
        "daemon/refits/test_worker_pool.py",
        "daemon/web",
        "pipelines/diagnostics/test_analysis.py",
        "pipelines/jit",
        "pipelines/models/features/test_covariates.py",
        "pipelines/models/learners",
        "pipelines/models/test_contract.py",
        "pipelines/monitoring/test_anomalies.py",
        "pipelines/test_hard_series.py",
        "pipelines/test_kinds.py",
    )
]


def pytest_collection_modifyitems(items):
    assert [path for path in _SLOW_PATHS if not path.exists()] == []
    for item in items:
        if _SLOW_FIXTURES.intersection(item.fixturenames) or any(map(item.path.is_relative_to, _SLOW_PATHS)):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    require_tools()
    with Broker(tmp_path_factory.mktemp("kafka")) as kafka_broker:
        yield kafka_broker


@pytest.fixture
def make_topic(broker):
    """Return a topic factory. Its topics are closed after the test."""
    topics = []

    def create_topic(partitions=1):
        topics.append(Topic(broker, partitions))
        return topics[-1]

    yield create_topic
    for topic in topics:
        topic.close()


@pytest.fixture
def start_daemon(tmp_path):
    """Return a function that starts a daemon with its config in `tmp_path`. Daemons are killed after the test."""
    daemons = []

    def create_daemon(config, *arguments, **options):
        daemons.append(Daemon(tmp_path / f"daemon-{len(daemons)}.toml", config, *arguments, **options))
        return daemons[-1]

    yield create_daemon
    for daemon in daemons:
        daemon.kill()


@pytest.fixture(params=["kafka-python", "confluent-kafka"])
def kafka_config(request, broker):
    """A [kafka] table for each client."""
    return make_kafka_config(broker, request.param)
