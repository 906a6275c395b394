"""Injectors, which patch a daemon's process before it starts so that it fails at an exact point.

Patch only through `replace_attribute`: a plain assignment to a renamed target would silently inject nothing.
"""

import io
import logging
import os
import signal
import threading
import weakref
from unittest.mock import patch

from tickcast.connectors.kafka import health_checks
from tickcast.connectors.kafka.clients import confluent, interface, kafka_python, kafka_python_config
from tickcast.connectors.kafka.clients.interface import UNKNOWN_TOPIC_ID, Membership
from tickcast.connectors.kafka.sink import BoundedProducer
from tickcast.connectors.kafka.source import KafkaSource
from tickcast.daemon.recovery import snapshot
from tickcast.daemon.recovery.snapshot_store import SnapshotStore
from tickcast.daemon.recovery.snapshot_writer import SnapshotWriter
from tickcast.daemon.streams import series_mover, stream
from tickcast.pipelines.engine import fit_jobs
from tickcast.pipelines.partitions import serialization
from tickcast.pipelines.partitions.state import warm_up
from tickcast.pipelines.pipeline import Pipeline

from ..waiting import wait_until


def replace_attribute(owner, name, replacement):
    """Replace `owner.name` until `patch.stopall()`. Raise AttributeError if it does not exist."""
    patch.object(owner, name, replacement).start()


def _kill_process(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def kill_during_snapshot():
    original = snapshot.write_archive

    def write_half_and_kill(state, file):
        original(state, buffer := io.BytesIO())
        file.write(buffer.getvalue()[: buffer.tell() // 2])
        file.flush()
        _kill_process()

    replace_attribute(snapshot, "write_archive", write_half_and_kill)


def kill_after_snapshot():
    start_write, wait_for_write = SnapshotWriter.start_write, SnapshotWriter.wait_for_write

    def write_and_kill(writer, *arguments, **options):
        start_write(writer, *arguments, **options)
        wait_for_write(writer)
        _kill_process()

    replace_attribute(SnapshotWriter, "start_write", write_and_kill)


def kill_during_restore():
    replace_attribute(serialization, "restore_pipeline", _kill_process)


def kill_during_prune():
    replace_attribute(SnapshotStore, "prune_snapshots", _kill_process)


def kill_on_revocation():
    """Kill the process between the two rounds of a cooperative rebalance."""
    original = Membership.revoke_partitions

    def revoke_or_kill(membership, partitions):
        return _kill_process() if list(partitions) else original(membership, [])

    replace_attribute(Membership, "revoke_partitions", revoke_or_kill)


def kill_before_commit():
    """Kill the process after its forecasts are acknowledged, and before their offsets are committed."""
    original, initial_positions = KafkaSource.commit, {}

    def commit_or_kill(source, metadata):
        positions = {partition: source.get_position(partition) for partition in metadata}
        if source.is_ready and positions and initial_positions.setdefault(source, positions) != positions:
            _kill_process()
        return original(source, metadata)

    replace_attribute(KafkaSource, "commit", commit_or_kill)


def disable_periodic_snapshots():
    replace_attribute(SnapshotWriter, "is_due", lambda *_: False)


def shorten_split_timeout():
    replace_attribute(series_mover, "_SPLIT_END_SECONDS", 4.0)


def write_newer_snapshots():
    replace_attribute(snapshot, "VERSION", snapshot.VERSION + 1)


def hang_first_transaction():
    """Make the first commit of messages time out, and let it continue after the stream has reconnected."""
    original, producers, has_hung = BoundedProducer.send, set(), threading.Event()

    def record_and_send(producer, topic, keys, messages):
        producers.update([producer] if messages else [])
        original(producer, topic, keys, messages)

    def call_or_hang(call):
        if has_hung.is_set() or not producers:
            return interface.call_with_timeout(call)
        has_hung.set()
        return interface.call_with_timeout(lambda: wait_until(lambda: len(producers) > 1) and call(), 0.5)

    replace_attribute(BoundedProducer, "send", record_and_send)
    for client in (confluent, kafka_python):
        replace_attribute(client, "call_with_timeout", call_or_hang)


def raise_system_exit_in_stream():
    """Make the stream named `failing` raise SystemExit, which is not an Exception."""

    def run_loop(self, stop):
        if self.config.name == "failing":
            raise SystemExit("injected exit")
        stop.wait()

    replace_attribute(stream.Stream, "_run_loop", run_loop)


def delay_restore(flag_path):
    """Block each stream before its restore, until `flag_path` exists."""
    original = stream.Stream._load_history
    replace_attribute(stream.Stream, "_load_history", lambda self: wait_until(flag_path.exists) and original(self))


def shorten_retry_backoff():
    replace_attribute(stream, "_BACKOFF_SECONDS", (0.01,))
    for module in (confluent, kafka_python_config):
        replace_attribute(module, "CONNECT_TIMEOUT_SECONDS", 0.1)


def log_state_finalization():
    """Log `state freed` when a partition's series table is garbage-collected. The warm-up's table is excluded."""
    original = Pipeline.__init__

    def init_with_finalizer(pipeline, settings):
        original(pipeline, settings)
        weakref.finalize(pipeline.forecaster.table, logging.warning, "state freed")

    def warm_up_and_patch(settings):
        warm_up(settings)
        replace_attribute(Pipeline, "__init__", init_with_finalizer)

    replace_attribute(stream, "warm_up", warm_up_and_patch)


def hide_topic_ids(flag_path):
    """Simulate a broker older than Kafka 2.8 while `flag_path` exists."""

    def wrap_describe_topic(original):
        def describe_topic(admin, name):
            topic = original(admin, name)
            return topic._replace(id=UNKNOWN_TOPIC_ID) if topic and flag_path.exists() else topic

        return describe_topic

    for admin_class in (kafka_python.Admin, confluent.Admin):
        replace_attribute(admin_class, "describe_topic", wrap_describe_topic(admin_class.describe_topic))
    replace_attribute(health_checks, "_CHECK_INTERVAL_SECONDS", 0.0)


def replace_fits(run_tasks):
    """Make refit workers call `run_tasks`, one of the functions in faulty_fits.py. It is pickled by name."""
    replace_attribute(fit_jobs, "run_tasks", run_tasks)
