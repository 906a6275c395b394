"""Viewing a file of flat JSON records as a table, to check it for a second dimension as CSV is checked."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from tickcast.connectors.protocols import ConnectorError
from tickcast.connectors.read_options import ReadOptions
from tickcast.pipelines.batches import Reject

from ..errors import MERGED_SERIES, MergedSeriesError, UnreadableError, build_reject
from ..limits import MAX_RECORD_BYTES
from ..records.decoder import Record
from .decoder import Rows, TableDecoder

_MAX_KEY_COUNT = 1000  # records with more distinct keys use them as data
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


class JsonTable:
    def __init__(self, head: Sequence[Record], blocks: Iterable[Sequence[Record]], options: ReadOptions) -> None:
        """Raise MergedSeriesError if `blocks` have a second dimension. The keys of `top` are the columns."""
        self._names = list({key: None for record in head for key in _parse_scalars(record)})
        self._table: TableDecoder | None = None

        def iterate_blocks() -> Iterable[Rows]:
            yield Rows([self._names], [0])
            yield from map(self._convert_records, blocks)

        is_table = 0 < len(self._names) <= _MAX_KEY_COUNT
        try:
            self._table = TableDecoder(iterate_blocks(), options, "records") if is_table else None
        except MergedSeriesError:
            raise
        except ConnectorError:
            pass  # the records are not tabular, as nested messages are not; each is decoded alone

    @property
    def is_stateful(self) -> bool:
        return bool(self._table and self._table.has_label_guards)

    def filter_records(self, records: list[Record]) -> tuple[list[Record], list[Reject]]:
        """Return the accepted `records`, and rejects for those whose label shows that they belong to another series."""
        if not (self._table and self.is_stateful):
            return records, []
        rejects = self._table.decode(self._convert_records(records)).rejects
        details = {
            int(table_reject.position): table_reject.detail
            for table_reject in rejects
            if table_reject.reason == MERGED_SERIES
        }
        return [record for record in records if record.position not in details], [
            build_reject(
                UnreadableError(MERGED_SERIES, details[record.position]), record.payload or b"", record.position
            )
            for record in records
            if record.position in details
        ]

    def _convert_records(self, records: Sequence[Record]) -> Rows:
        rows = [[scalars.get(name, "") for name in self._names] for scalars in map(_parse_scalars, records)]
        return Rows(rows, [record.position for record in records])


def _parse_scalars(record: Record) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if record.payload and len(record.payload) <= MAX_RECORD_BYTES:
            return {
                key: cell for key, cell in _decode_object(record.payload).items() if not isinstance(cell, list | dict)
            }
    return {}
