"""Garbage collection policy: rare automatic collections, and an explicit one after large state is dropped."""

import gc

_ALLOCATION_THRESHOLD = 200_000  # imports and batches allocate many objects but few cycles


def raise_threshold() -> None:
    gc.set_threshold(_ALLOCATION_THRESHOLD)


def collect_cycles() -> None:
    """A partition's state, and a Kafka client with its threads and sockets, are freed only by this."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()  # or every later collection would block the stream to traverse the libraries' objects
