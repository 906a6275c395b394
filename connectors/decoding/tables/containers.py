"""Running the native reader of a workbook or a Parquet file in a child process, in bounded memory and time."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import IO, Any

from tickcast.connectors.memory import measure_free_memory
from tickcast.connectors.protocols import ConnectorError

from ..limits import MAX_UNPACKED_BYTES
from . import container_worker

_BASE_TIMEOUT_SECONDS = 30  # covers the child's imports on a loaded machine
_BYTES_PER_TIMEOUT_SECOND = 100_000  # far below the speed of either reader


def run_worker(file: IO[bytes], memory_limit: float, hint: str, function: Callable[..., Any], *arguments: str) -> Any:
    """Call `function` in a child process. Raise ValueError if the file is invalid, ConnectorError if too large."""
    memory_limit = int(min(memory_limit, MAX_UNPACKED_BYTES, measure_free_memory()))
    timeout_seconds = _BASE_TIMEOUT_SECONDS + os.fstat(file.fileno()).st_size // _BYTES_PER_TIMEOUT_SECOND
    command = [sys.executable, "-P", container_worker.__file__, str(memory_limit), function.__name__, *arguments]
    environment = os.environ | {"POLARS_MAX_THREADS": "1", "OMP_NUM_THREADS": "1"}  # each thread maps memory
    position = os.lseek(file.fileno(), 0, os.SEEK_CUR)
    os.lseek(file.fileno(), 0, os.SEEK_SET)
    try:
        child = subprocess.run(command, stdin=file, capture_output=True, env=environment, timeout=timeout_seconds)
    except subprocess.TimeoutExpired:
        raise ConnectorError(f"unpacking the file takes more than {timeout_seconds} seconds; {hint}") from None
    finally:
        os.lseek(file.fileno(), position, os.SEEK_SET)  # the child shares the offset
    if child.returncode:
        raise ConnectorError(f"unpacking the file takes more than {memory_limit // 2**20:,} MiB of memory; {hint}")
    result, error = pickle.loads(child.stdout)
    if error:
        raise ValueError(error)
    return result
