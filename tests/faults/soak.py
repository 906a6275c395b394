"""`make soak`: random faults under a live feed, half of them with each Kafka client."""

import argparse
import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from ..broker import Broker
from . import scenarios
from .harness import NAMES, FaultHarness

CLIENTS = ("kafka-python", "confluent-kafka")


def sample_scenarios(count, seed):
    """Return `count` scenarios in random order, with each at least once if `count` is large enough."""
    generator, required = random.Random(seed), [*scenarios.WEIGHTS, scenarios.stop_broker_for_a_minute]
    faults = required + generator.choices(
        [*scenarios.WEIGHTS], [*scenarios.WEIGHTS.values()], k=max(count - len(required), 0)
    )
    return generator.sample(faults, count)


def run_soak(client, count, seed):
    start_time, faults = time.monotonic(), sample_scenarios(count, seed)
    with (
        tempfile.TemporaryDirectory() as directory,
        Broker(directory) as broker,
        FaultHarness(broker, client, Path(directory), seed) as harness,
    ):
        for number, fault in enumerate(faults, 1):
            print(f"{time.monotonic() - start_time:5.0f} s  {client} {number}: {fault.__name__}", flush=True)
            fault(harness)
            harness.wait_for_sinks()
    tick_count = harness.round_count * len(NAMES)
    print(f"{client}: {count} faults passed in {time.monotonic() - start_time:.0f} s, {tick_count} ticks per stream")
    print("  faults:", dict(Counter(fault.__name__ for fault in faults).most_common()))
    print("  duplicates:", {name: verifier.duplicate_count for name, verifier in harness.verifiers.items()}, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--client", choices=CLIENTS, action="append")
    arguments = parser.parse_args()
    clients = arguments.client or CLIENTS
    spawn = multiprocessing.get_context("spawn")
    processes = [
        spawn.Process(
            target=run_soak, args=(client, arguments.faults // len(clients), arguments.seed + CLIENTS.index(client))
        )
        for client in clients
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    sys.exit(any(process.exitcode for process in processes))
