"""A column without each row's trailing zeros. A new series' ring buffers are nearly all zeros."""

import math

import numpy as np

from ..batches import Array
from ..jit.compilation import kernel

_BLOCK_WORDS = 32  # tested together, so that the scan vectorizes


def trim_trailing_zeros(column: Array) -> tuple[Array, Array]:
    """Return the concatenated 32-bit words of the rows, without trailing zeros, and the word count of each row."""
    rows, lengths = _view_words(column), np.empty(len(column), np.int64)
    _measure_lengths(rows, lengths)
    words = np.empty(lengths.sum(), np.uint32)
    _copy_words(rows, lengths, words, into_rows=False)
    return words, lengths


def restore_trimmed(column: Array, words: Array, lengths: Array) -> None:
    """Fill a column of zeros from the result of `trim_trailing_zeros`."""
    rows = _view_words(column)
    if len(lengths) != len(rows) or lengths.sum() != len(words) or ((lengths < 0) | (lengths > rows.shape[1])).any():
        raise ValueError("a stored column's lengths do not match its words")
    _copy_words(rows, lengths, words, into_rows=True)


def _view_words(column: Array) -> Array:
    return column.reshape(len(column), math.prod(column.shape[1:])).view(np.uint32)


@kernel
def _measure_lengths(rows: Array, lengths: Array) -> None:
    for i in range(len(rows)):
        end = rows.shape[1]
        while end >= _BLOCK_WORDS:
            block, bits = rows[i, end - _BLOCK_WORDS : end], 0
            for j in range(_BLOCK_WORDS):
                bits |= block[j]
            if bits:
                break
            end -= _BLOCK_WORDS
        while end > 0 and rows[i, end - 1] == 0:
            end -= 1
        lengths[i] = end


@kernel
def _copy_words(rows: Array, lengths: Array, words: Array, into_rows: bool) -> None:
    start = 0
    for i, length in enumerate(lengths):
        row, packed = rows[i, :length], words[start : start + length]
        source, target = (packed, row) if into_rows else (row, packed)
        for j in range(length):
            target[j] = source[j]
        start += length
