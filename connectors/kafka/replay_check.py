"""Verifying that a partition still holds the records that its previous owner processed."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class ReplayCheck:
    """An offset is unused if it holds no record, or a refused one. Compaction makes more offsets unused.

    Up to the commit, the number of unused offsets is compared with the committed number. Where no such number exists,
    a missing offset is a loss if the topic may be compacted, and otherwise a transaction marker or an aborted record.
    """

    unused_count: int = 0  # so far
    committed_unused_count: int | None = None  # None if it is unknown, or has been compared
    uncounted_offsets: range = range(0)  # possibly published, but not covered by `committed_unused_count`
    required_keys: bool = False  # whether the previous owner refused unkeyed records
    may_be_compacted: Callable[[], bool] = bool
    failure: str = ""  # why the replay is incomplete, until `pop_failure` returns it

    def add_missing(self, offsets: range) -> None:
        self.unused_count += len(offsets)
        first = max(offsets.start, self.uncounted_offsets.start)
        if first in offsets and first in self.uncounted_offsets and not self.failure and self.may_be_compacted():
            self.failure = f"offset {first} may have been published before compaction removed it"

    def add_unkeyed(self, offset: int, is_refused: bool) -> None:
        self.unused_count += is_refused
        if offset in self.uncounted_offsets and is_refused != self.required_keys and not self.failure:
            self.failure = f"the rule for unkeyed records has changed since offset {offset} may have been read"

    def pop_failure(self) -> str:
        """Call once the committed offset is reached. Return why the replay is incomplete, at most once."""
        if self.committed_unused_count not in (None, self.unused_count) and not self.failure:
            self.failure = (
                f"the replay found {self.unused_count} unused offsets, but the commit counted"
                f" {self.committed_unused_count}; records were compacted, or the rule for unkeyed records changed"
            )
        failure = self.failure
        self.failure = ""
        self.committed_unused_count = None
        if failure:
            self.uncounted_offsets = range(0)  # nothing has been published in the epoch that follows
        return failure
