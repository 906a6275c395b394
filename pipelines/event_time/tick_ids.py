"""Hashing ids, and recognising a trade that was delivered twice by its id and time."""

import numpy as np

from ..batches import Array
from ..jit.compilation import kernel
from ..state.columns import Columns

RECENT_ID_COUNT = 128  # per series; 1 KB
NO_ID = 0  # the hash of an absent id
_LCG_MULTIPLIER = 6364136223846793005  # Knuth's MMIX generator
_LCG_INCREMENT = 1442695040888963407


class RecentIds:
    def __init__(self) -> None:
        # A stored key is the id's hash plus the time.
        self.state = Columns(count=np.int64, hashes=(np.int64, (RECENT_ID_COUNT,)))

    def mark_duplicates(self, rows: Array, ids: Array, times: Array) -> Array:
        """Store the pairs of id and time, and return which were already stored. An absent id never matches."""
        is_duplicate = np.zeros(len(rows), np.bool_)
        _mark_duplicates(rows, hash_ids(ids), times, self.state.count, self.state.hashes, is_duplicate)
        return is_duplicate


def hash_ids(ids: Array) -> Array:
    """Return a 64-bit hash of each id. Python's own hash differs from one process to the next."""
    texts = [text or "" for text in ids.tolist()]
    code_points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.int32)
    lengths, hashes = np.fromiter(map(len, texts), np.int64, len(texts)), np.zeros(len(texts), np.int64)
    _hash_texts(code_points, lengths, hashes)
    return hashes


@kernel
def mix_hash(hashed: int, part: int) -> int:
    return (hashed ^ (hashed >> 29) ^ part) * _LCG_MULTIPLIER + _LCG_INCREMENT


@kernel
def _hash_texts(code_points: Array, lengths: Array, hashes: Array) -> None:
    end = 0
    for i, length in enumerate(lengths):
        end += length
        for index in range(end - length, end):
            hashes[i] = mix_hash(hashes[i], code_points[index])


@kernel
def _mark_duplicates(
    rows: Array, id_hashes: Array, times: Array, counts: Array, keys: Array, is_duplicate: Array
) -> None:
    for i, row in enumerate(rows):
        if id_hashes[i] == NO_ID:
            continue
        key, stored_keys, match_count = id_hashes[i] + times[i], keys[row], 0
        for j in range(RECENT_ID_COUNT):
            match_count += stored_keys[j] == key
        is_duplicate[i] = match_count > 0
        if match_count == 0:
            stored_keys[counts[row] % RECENT_ID_COUNT] = key
            counts[row] += 1
