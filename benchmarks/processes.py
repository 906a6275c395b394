"""Time commands, and measure the CPU time and memory of processes."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

TICKCAST = Path(sys.executable).with_name("tickcast")
PEERS_DIRECTORY = Path(__file__).with_name("peers")
# `make bench` creates the default environment, because the peers' pins conflict with tickcast's.
PEER_PYTHON = Path(os.environ.get("PEER_PYTHON", PEERS_DIRECTORY / ".venv/bin/python"))


class ResourceUsage(NamedTuple):
    seconds: float
    cpu_seconds: float


def time_command(*command: object) -> ResourceUsage:
    start_time = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    stderr = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(stderr)
    return ResourceUsage(time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime)


def get_resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def get_cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
