"""Measuring free memory, so that oversized input is refused before the kernel kills the process."""

import math
import re
import resource
from contextlib import suppress
from pathlib import Path

from .protocols import ConnectorError

FILE_HINT = "split the file, or raise the memory limit"

_PROC = Path("/proc")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_RESERVE_BYTES = 32 * 2**20  # kept free for the error path and the other streams


def measure_free_memory() -> float:
    """Return the bytes that can still become resident, under the cgroup limits and the machine's memory."""
    free_bytes = _read_counters(_PROC / "meminfo").get("MemAvailable", math.inf) * 1024
    with suppress(OSError):
        cgroup = Path((_PROC / "self/cgroup").read_text().partition("0::/")[2].strip())
        for directory in (_CGROUP_ROOT / path for path in (cgroup, *cgroup.parents)):
            with suppress(OSError, ValueError):  # memory.max is absent, or "max"
                limit, usage = (int((directory / f"memory.{name}").read_text()) for name in ("max", "current"))
                counters = _read_counters(directory / "memory.stat")
                page_cache = counters.get("active_file", 0) + counters.get("inactive_file", 0)
                free_bytes = min(free_bytes, limit - usage + page_cache)
    return max(min(free_bytes - _RESERVE_BYTES, measure_free_address_space()), 0)


def measure_free_address_space() -> float:
    """Return the bytes that can still be mapped, under `ulimit -v` and `ulimit -d`."""
    free_bytes = math.inf
    for limit, counter in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
        if (soft_limit := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
            free_bytes = min(free_bytes, soft_limit - _read_counters(_PROC / "self/status").get(counter, 0) * 1024)
    return max(free_bytes - _RESERVE_BYTES, 0)


def require_memory(byte_count: float, subject: str, free_bytes: float | None = None, hint: str = FILE_HINT) -> None:
    """Raise ConnectorError if `subject`, such as "5,000 rows", needs more than `free_bytes` (by default, measured)."""
    if byte_count > (free_bytes := measure_free_memory() if free_bytes is None else free_bytes):
        raise ConnectorError(
            f"not enough memory for {subject}: {byte_count / 2**20:,.0f} MiB more is required and "
            f"{free_bytes / 2**20:,.0f} MiB is free; {hint}"
        )


def _read_counters(path: Path) -> dict[str, int]:
    """Parse lines of `NAME VALUE`. A system without `path` has no counters."""
    with suppress(OSError):
        return {name: int(value) for name, value in re.findall(r"^(\w+):?\s+(\d+)", path.read_text(), re.MULTILINE)}
    return {}
