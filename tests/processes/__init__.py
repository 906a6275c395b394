"""Real daemon processes. They are forked from a server that has done the imports, which saves seconds on each."""

import faulthandler
import json
import multiprocessing
import os
import signal
import sys
import threading
import time
import types
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from ..waiting import wait_until

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([f"{__name__}.preloaded"])


def format_toml(table):
    def format_value(item):
        if isinstance(item, dict):
            return "{" + ", ".join(f"{json.dumps(key)} = {format_value(inner)}" for key, inner in item.items()) + "}"
        return json.dumps(item)

    return "".join(f"{key} = {format_value(item)}\n" for key, item in table.items())


class Daemon:
    """A `tickcast run` process. `injector`, if given, is called in that process before the daemon starts."""

    def __init__(self, path, config, *arguments, environment=None, injector=None, stdin=None):
        path.write_text(format_toml({"listen": "127.0.0.1:0"} | config))
        self.lines = []
        read_end, write_end = _context.Pipe(duplex=False)
        command = ["run", str(path), *arguments]
        self.process = _context.Process(
            target=_run_daemon, args=(command, write_end, environment or {}, injector, stdin)
        )
        self.process.start()
        write_end.close()
        self._log_reader = threading.Thread(target=self._read_log, args=(read_end,), daemon=True)
        self._log_reader.start()

    def _read_log(self, pipe):
        with pipe, open(pipe.fileno(), errors="replace", closefd=False) as lines:
            for line in lines:
                self.lines.append(line)

    def get_log_tail(self):
        return "".join(self.lines[-40:])

    def dump_stacks(self):
        """Return the stack trace of every thread."""
        before = len(self.lines)
        self.send_signal(signal.SIGUSR1)
        time.sleep(1)
        return "".join(self.lines[before:])

    def get_events(self, name):
        entries = (json.loads(line) for line in self.lines.copy() if line.startswith("{") and line.endswith("}\n"))
        return [entry for entry in entries if entry.get("event") == name]

    def wait_until(self, condition, timeout=90):
        def check_condition():
            is_alive = self.process.is_alive()
            value = condition()
            assert value or is_alive, f"the daemon exited with {self.process.exitcode}\n{self.get_log_tail()}"
            return value

        return wait_until(check_condition, timeout, self.get_log_tail)

    def get(self, path):
        url = self.wait_until(lambda: self.get_events("started"))[0]["url"]
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url + path, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def get_json(self, path):
        return json.loads(self.get(path)[1])

    def get_metric(self, name, **labels):
        """Return the sum of the samples of `tickcast_{name}` that match `labels`."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = (sample for family in families for sample in family.samples if sample.name == f"tickcast_{name}")
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def wait_until_ready(self):
        self.wait_until(lambda: self.get("/readyz")[0] == 200)
        return self

    def get_worker_pids(self):
        worker_pids = []
        for children in Path(f"/proc/{self.process.pid}/task").glob("*/children"):
            with suppress(OSError):
                pids = children.read_text().split()
                worker_pids += [int(pid) for pid in pids if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()]
        return worker_pids

    def send_signal(self, signal_number):
        os.kill(self.process.pid, signal_number)

    def wait(self):
        wait_until(lambda: not self.process.is_alive(), 120, self.get_log_tail)
        self._log_reader.join(10)
        return self.process.exitcode

    def wait_for_success(self):
        assert self.wait() == 0, self.get_log_tail()
        return self

    def stop(self):
        self.wait_until(lambda: self.get_events("started"))
        self.send_signal(signal.SIGTERM)
        return self.wait_for_success()

    def kill(self):
        self.process.kill()
        self.process.join()


def _run_daemon(command, pipe, environment, injector, stdin):
    from tickcast.daemon.cli import main

    os.dup2(pipe.fileno(), 1)
    os.dup2(pipe.fileno(), 2)
    faulthandler.register(signal.SIGUSR1, 2)
    if stdin:
        os.dup2(os.open(stdin, os.O_RDONLY), 0)
        sys.stdin = open(0)  # noqa: SIM115
    os.environ.update(environment)
    sys.argv = ["tickcast", *command]
    sys.modules["__main__"] = types.ModuleType("__main__")  # or each refit worker would import pytest
    if injector:
        injector()
    main()
