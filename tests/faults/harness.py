"""Runs replicas under a live feed, and verifies that no tick is lost or counted twice."""

import json
import random
import threading
from contextlib import ExitStack

from .. import ticks
from ..broker.topics import Topic, make_kafka_config
from ..processes import Daemon
from ..waiting import wait_until

NAMES = [f"series-{n}" for n in range(12)]
_FILE_SINKS = ("archive", "files")
_ROUNDS_PER_SECOND = 5


class SinkVerifier:
    """Checks a sink's messages incrementally. Tick n of a series must have `seq` n, and the epoch must not change."""

    def __init__(self, name, duplicates_allowed=False):
        self._name = name
        self._duplicates_allowed = duplicates_allowed
        self._seen_seqs = {series: set() for series in NAMES}
        self._epochs = {}
        self._lines = []
        self.duplicate_count = 0

    def add_messages(self, messages):
        for message in messages:
            series, seq = message["series"], message["seq"]
            assert message["value"] == ticks.compute_value(series, seq), (
                f"{self._name}: a tick was lost or counted twice: {message}"
            )
            assert self._epochs.setdefault(series, message["epoch"]) == message["epoch"], f"{self._name}: {message}"
            assert message["forecasts"][0]["point"] is not None, f"{self._name}: {message}"
            is_duplicate = seq in self._seen_seqs[series]
            assert self._duplicates_allowed or not is_duplicate, f"{self._name}: a duplicate: {message}"
            self._seen_seqs[series].add(seq)
            self.duplicate_count += is_duplicate
        return self

    def read_file(self, path):
        """Check the file's new lines, and discard those that a restart has truncated."""
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        while self._lines and self._lines[-1:] != lines[len(self._lines) - 1 : len(self._lines)]:
            truncated = json.loads(self._lines.pop())
            self._seen_seqs[truncated["series"]].remove(truncated["seq"])
        self.add_messages(map(json.loads, lines[len(self._lines) :]))
        self._lines = lines

    def is_complete(self, rounds):
        return all(seen.issuperset(range(1, rounds + 1)) for seen in self._seen_seqs.values())


class FaultHarness:
    """Every replica runs a Kafka stream of each delivery. The first, a static member, also runs two file sinks."""

    def __init__(self, broker, client, directory, seed):
        self.broker = broker
        self.directory = directory
        self.random = random.Random(seed)
        self.source = Topic(broker, 4)
        self.source_file = directory / "ticks.jsonl"
        self.source.pinned_partition_count = self.source.partitions
        self.source_file.touch()
        self._sinks = {"plain": Topic(broker, 2), "exact": Topic(broker, 2)}
        self.verifiers = {
            name: SinkVerifier(name, duplicates_allowed=name == "plain") for name in (*self._sinks, *_FILE_SINKS)
        }
        self._kafka = make_kafka_config(broker, client)
        # A restarted broker can fail to expire a group's dead members, and then a rebalance waits this long for them.
        self._kafka["consumer"]["max_poll_interval_ms"] = 60_000
        self.replicas = []
        self._started_count = 0
        self.round_count = 0
        self.bad_line_count = 0
        self.feed_lock = threading.Lock()
        self._stop = threading.Event()

    def __enter__(self):
        with ExitStack() as cleanup:
            cleanup.callback(self._close)
            self._feeder = threading.Thread(target=self._run_feeder)
            self._feeder.start()
            self.replicas.append(self.start_replica(0))
            self.wait_for_sinks()
            cleanup.pop_all()
        return self

    def __exit__(self, exception_type, *_):
        try:
            if exception_type is None:
                self._verify_and_stop()
            else:
                self._verify_feed()
        finally:
            self._close()

    def start_replica(self, index, injector=None, refit=None, deadline="5m"):
        """Starting a refit worker takes seconds of CPU, so only some replicas have a short refit interval."""
        refit = refit or self.random.choice(["2s", "1m", "1m", "1m"])
        common = {"kind": "price", "model": "arfima-garch", "refit": refit, "snapshot_every": "500ms"}
        kafka = common | {"source": self.source.address}
        streams = {name: kafka | {"sink": topic.address} for name, topic in self._sinks.items()}
        streams["exact"]["delivery"] = "exactly-once"
        if index == 0:
            streams["archive"] = kafka | {"sink": "file:archive.jsonl"}
            streams["files"] = common | {"source": "file:ticks.jsonl", "sink": "file:files.jsonl"}
        self._started_count += 1
        static = {"instance": "first"} if index == 0 else {}
        config = {"kafka": self._kafka | static, "refit_deadline": deadline, "streams": streams}
        return Daemon(self.directory / f"replica-{self._started_count}.toml", config, injector=injector)

    def choose_replica(self):
        return self.random.randrange(len(self.replicas))

    def feed_for(self, seconds):
        target = self.round_count + seconds * _ROUNDS_PER_SECOND
        wait_until(lambda: self.round_count >= target)

    def wait_for_sinks(self):
        """Wait until every tick so far, and some more, has its forecast in every sink."""
        target = self.round_count + 2
        wait_until(
            lambda: not self._list_lagging_sinks(target),
            180,
            lambda: f"{self._list_lagging_sinks(target)} are lagging\n{self.get_logs()}",
        )

    def get_logs(self):
        return "\n".join(
            replica.get_log_tail() + (replica.dump_stacks() if replica.process.is_alive() else "")
            for replica in self.replicas
        )

    def _list_lagging_sinks(self, rounds):
        assert all(replica.process.is_alive() for replica in self.replicas), self.get_logs()
        for name, topic in self._sinks.items():
            self.verifiers[name].add_messages(topic.read())
        for name in _FILE_SINKS:
            self.verifiers[name].read_file(self.directory / f"{name}.jsonl")
        return [name for name, verifier in self.verifiers.items() if not verifier.is_complete(rounds)]

    def _run_feeder(self):
        while not self._stop.wait(1 / _ROUNDS_PER_SECOND):
            with self.feed_lock:
                number = self.round_count + 1
                self.source.send(ticks.make_records(NAMES, number, number), wait=False)
                ticks.append_ticks(self.source_file, NAMES, number, number)
                self.round_count = number

    def _verify_and_stop(self):
        self._stop.set()
        self._feeder.join()
        wait_until(lambda: not self._list_lagging_sinks(self.round_count), 180, self.get_logs)
        for replica in self.replicas:
            replica.stop()
        for name, topic in self._sinks.items():
            self.verifiers[name].add_messages(topic.read())
        for name in _FILE_SINKS:
            assert (
                SinkVerifier(name)
                .add_messages(ticks.read_messages(self.directory / f"{name}.jsonl"))
                .is_complete(self.round_count)
            )
        dead_letters = {
            name: ticks.read_messages(self.directory / "state" / f"{name}.dead-letters.jsonl")
            for name in self.verifiers
        }
        assert len(dead_letters["files"]) == self.bad_line_count, dead_letters["files"]
        assert not [
            dead_letter
            for letters in dead_letters.values()
            for dead_letter in letters
            if dead_letter["reason"] in ("late", "gap")
        ]

    def _verify_feed(self):
        """After a failure, check that the source topic is correct, to rule out a bug in the feeder."""
        payloads, expected_count = [], (self.round_count - 1) * len(NAMES)
        wait_until(
            lambda: (
                payloads.extend(self.source.read(lambda payload: payload or b"")) or len(payloads) >= expected_count
            ),
            20,
        )
        for series in NAMES:
            series_payloads = [
                payload for payload in payloads if payload.startswith(f'{{"series": "{series}", "time"'.encode())
            ]
            assert series_payloads == [ticks.make_tick(series, n + 1) for n in range(len(series_payloads))], (
                f"the feeder wrote wrong ticks for {series}"
            )

    def _close(self):
        self._stop.set()
        for replica in self.replicas:
            replica.kill()
        for topic in (self.source, *self._sinks.values()):
            topic.close()
