"""Snapshots in S3, against a local server."""

import threading
import uuid

import boto3
import pytest
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends
from moto.server import DomainDispatcherApplication, create_backend_app
from s3fs import S3FileSystem
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from tickcast.connectors.protocols import UnavailableError
from tickcast.daemon.recovery.snapshot import UnusableSnapshotError
from tickcast.daemon.recovery.snapshot_store import SnapshotId, SnapshotStore

from .. import ticks
from ..broker import find_free_port
from ..broker.topics import make_kafka_config
from ..daemon.recovery.test_snapshot import SMALL_SNAPSHOT


class S3Server:
    def __init__(self):
        self.port = find_free_port()
        self.allowed_prefix = None
        self._application = DomainDispatcherApplication(create_backend_app)
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_MAX_ATTEMPTS": "1",
            "NO_PROXY": "127.0.0.1",
        }

    def start(self):
        self._server = make_server("127.0.0.1", self.port, self._handle_request, threaded=True)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def _handle_request(self, environ, start_response):
        """With `allowed_prefix`, answer as S3 does under a policy that covers only the keys with that prefix."""
        request = Request(environ)
        bucket, _, key = request.path[1:].partition("/")
        if self.allowed_prefix:
            keys = s3_backends[DEFAULT_ACCOUNT_ID]["aws"].buckets[bucket].keys
            is_missing = key and request.method in ("GET", "HEAD") and key not in keys
            if is_missing or not (key or request.args.get("prefix", "")).startswith(self.allowed_prefix):
                return Response("<Error><Code>AccessDenied</Code></Error>", 403)(environ, start_response)
        return self._application(environ, start_response)


@pytest.fixture
def s3(monkeypatch):
    store = S3Server()
    for name, value in store.environment.items():
        monkeypatch.setenv(name, value)
    S3FileSystem.clear_instance_cache()  # an instance keeps its endpoint
    store.start()
    store.client = boto3.client("s3", endpoint_url=store.environment["AWS_ENDPOINT_URL"])
    store.client.create_bucket(Bucket="bucket")
    yield store
    store.stop()


def test_state_is_stored_in_the_bucket_and_an_outage_is_not_treated_as_empty_state(
    start_daemon, broker, make_topic, s3
):
    input_topic, output_topic = make_topic(), make_topic()
    stream = {
        "kind": "price",
        "model": "naive",
        "source": input_topic.address,
        "sink": output_topic.address,
        "snapshot_every": "1ms",
    }
    config = {
        "state": "s3://bucket/tickcast",
        "kafka": make_kafka_config(broker, "confluent-kafka"),
        "streams": {"s": stream},
    }
    first = start_daemon(config, environment=s3.environment)
    for number in range(1, 6):
        written = first.get_metric("snapshots_total", outcome="written")
        input_topic.send(ticks.make_records(["a"], number, number))
        first.wait_until(lambda before=written: first.get_metric("snapshots_total", outcome="written") > before)
    messages = output_topic.read_at_least(5, first)
    first.stop()
    objects = s3.client.list_objects_v2(Bucket="bucket", Prefix="tickcast/s.snapshots/")["Contents"]
    assert sorted(entry["Key"].rpartition(".")[2] for entry in objects) == ["json", "npz", "npz", "npz"]

    s3.stop()
    input_topic.send(ticks.make_records(["a"], 6, 10))
    second = start_daemon(config, environment=s3.environment)
    assert "s3://bucket" in second.wait_until(lambda: second.get_events("waiting to try again"))[0]["cause"]
    s3.start()
    ticks.assert_continuous(messages + output_topic.read_at_least(5, second), ["a"], 10)
    assert [event["state"] for event in second.get_events("partition assigned")] == ["snapshot"]


def test_a_missing_bucket_is_an_outage_and_is_not_created(start_daemon, s3, tmp_path):
    bucket = f"bucket-{uuid.uuid4().hex}"
    snapshot_store = SnapshotStore(f"s3://{bucket}/tickcast/s")
    for operation in (
        snapshot_store.list_snapshots,
        lambda: snapshot_store.read_snapshot(SnapshotId.create(1, 0)),
        lambda: snapshot_store.write_snapshot(SnapshotId.create(1, 0), SMALL_SNAPSHOT),
    ):
        with pytest.raises(UnavailableError, match=f"{bucket} does not exist"):
            operation()
    ticks.append_ticks(tmp_path / "ticks.jsonl", ["a"], 1, 5)
    stream = {"kind": "price", "model": "naive", "source": "file:ticks.jsonl", "sink": "file:out.jsonl"}
    daemon = start_daemon({"state": f"s3://{bucket}/tickcast", "streams": {"s": stream}}, environment=s3.environment)
    assert "does not exist" in daemon.wait_until(lambda: daemon.get_events("waiting to try again"))[0]["cause"]
    assert bucket not in [bucket["Name"] for bucket in s3.client.list_buckets()["Buckets"]]
    assert not ticks.read_messages(tmp_path / "out.jsonl")
    s3.client.create_bucket(Bucket=bucket)
    daemon.wait_until(lambda: len(ticks.read_messages(tmp_path / "out.jsonl")) == 5)


def test_credentials_limited_to_a_prefix_can_write_read_and_prune(s3):
    s3.allowed_prefix = "limited/"
    snapshot_store, snapshot_ids = (
        SnapshotStore("s3://bucket/limited/s.snapshots/file"),
        [SnapshotId.create(number, 0) for number in range(4)],
    )
    assert snapshot_store.list_snapshots() == []
    with pytest.raises(UnavailableError, match="does not exist"):
        snapshot_store.require_directory(str(snapshot_ids[0]))
    for name in snapshot_ids:
        snapshot_store.write_snapshot(name, SMALL_SNAPSHOT)
    snapshot_store.prune_snapshots(snapshot_ids[-1])
    assert snapshot_store.list_files() == list(map(str, snapshot_ids[1:]))
    assert snapshot_store.read_snapshot(snapshot_ids[-1]).checkpoint == SMALL_SNAPSHOT.checkpoint
    with pytest.raises(UnusableSnapshotError, match="missing"):
        snapshot_store.read_snapshot(snapshot_ids[0])
