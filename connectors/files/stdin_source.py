"""Standard input as a source: JSON Lines or CSV, in arrival order."""

import os
import select
from typing import Any

from ..decoding.errors import NoDataError, NoTableError
from ..decoding.formats import prefix_errors
from ..decoding.limits import MAX_RECORD_BYTES
from ..decoding.lines import BLOCK_BYTES, LineSplitter
from ..decoding.text import TextDecoder, create_text_decoder
from ..protocols import Assigned, Delivery, Event, Revoked
from ..read_options import ReadOptions

_MAX_PREAMBLE_BYTES = 2 * MAX_RECORD_BYTES  # a header and a first row, both of the largest size


class StdinSource:
    is_position_lost = True

    def __init__(self, options: ReadOptions, descriptor: int = 0) -> None:
        self._options = options
        self._descriptor = descriptor
        self._events: list[Event] = [Assigned(origin="stdin")]
        self._decoder: TextDecoder | None = None
        self._splitter = LineSplitter()
        self._preamble = b""  # the input before the first data row
        self.is_drained = False
        self.is_finished = False

    @property
    def position(self) -> dict[str, Any]:
        """Empty, because standard input cannot be replayed."""
        return {}

    def poll(self, timeout: float) -> list[Event]:
        events = self._events
        self._events = []
        if self.is_drained:
            return events
        data = b""
        while len(data) < BLOCK_BYTES and not self.is_drained and select.select([self._descriptor], [], [], timeout)[0]:
            chunk = os.read(self._descriptor, BLOCK_BYTES)
            data, timeout = data + chunk, 0
            self.is_drained = not chunk
            self.is_finished = self.is_drained
        if not (data or self.is_drained):
            return events
        if not self._decoder:
            self._preamble += data
            data = self._preamble
            with prefix_errors("stdin"):
                try:
                    self._decoder = create_text_decoder(lambda: [data], self.is_drained, self._options, "stdin")
                except NoDataError as error:
                    if (self.is_drained and isinstance(error, NoTableError)) or len(data) > _MAX_PREAMBLE_BYTES:
                        raise
                    return events
        return [*events, Delivery(self._decoder.decode(self._splitter, data, self.is_drained))]

    def keep_alive(self) -> list[Revoked]:
        """A pipe has no session to keep alive."""
        return []

    def get_lag(self) -> int:
        return 0

    def close(self) -> None:
        """The descriptor belongs to the process, and stays open."""


def open_source(target: str, options: ReadOptions, follow: bool, position: dict[str, Any] | None) -> StdinSource:
    return StdinSource(options)
