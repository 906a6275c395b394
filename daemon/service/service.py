"""The daemon: a thread per stream, the refit schedules and workers, and the web server."""

import logging
import signal
import threading
import time
from contextlib import closing
from datetime import UTC

from apscheduler.schedulers.background import BackgroundScheduler

from ..config.loader import Config, StreamConfig
from ..config.schedule import parse_schedule
from ..config.validation import ConfigError
from ..refits.worker_pool import WorkerPool
from ..streams.runner import StreamRunner, stop_runners
from ..streams.stream import Stream
from ..telemetry import logs
from ..telemetry.metrics import Metrics, StreamMetrics
from ..web.api import Api
from ..web.server import WebServer
from .reload import ConfigReloader, list_unchanged_streams
from .systemd import SystemdNotifier

log = logging.getLogger(__name__)

_STALL_TIMEOUT_SECONDS = 300.0  # without an iteration of a stream's loop, after which /healthz fails
# The main thread sleeps rather than wait on `stop`, whose lock a signal handler would then find held.
_POLL_INTERVAL_SECONDS = 0.25


class Service:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.stop = threading.Event()
        self._pool = WorkerPool(config.workers, config.refit_deadline)
        self._scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True})
        self.metrics = Metrics()
        self.streams = list(map(self._create_stream, config.streams))  # a reload replaces these two lists
        self._runners: list[StreamRunner] = []
        probes = {"/healthz": self._list_stalled_streams, "/readyz": self.list_unready_causes}
        self.web = WebServer(config.listen, self.metrics, probes, Api(lambda: self.streams), config.token)

    def run(self, follow: bool, reloader: ConfigReloader | None = None) -> bool:
        """Serve until a signal or the end of every input, then drain. Return whether no stream failed."""
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, lambda *_: self.stop.set())
        log.info("started", extra={"url": self.web.url, "streams": [stream.config.name for stream in self.streams]})
        with closing(self.web), closing(self._pool):
            self._scheduler.start()
            self._runners = [StreamRunner(stream, self._scheduler, follow) for stream in self.streams]
            try:
                with closing(SystemdNotifier(self.list_unready_causes, self._get_progress_time)):
                    while self._should_continue():
                        if reloader and reloader.is_requested:
                            self._reload_config(reloader, follow)
                        time.sleep(_POLL_INTERVAL_SECONDS)
            finally:
                self.stop.set()
                stop_runners(self._runners)
                self._scheduler.shutdown()
        log.info("stopped")
        return not any(runner.failure for runner in self._runners)

    def list_unready_causes(self) -> list[str]:
        if self.stop.is_set():
            return ["stopping"]
        return [f"{stream.config.name}: {cause}" for stream in self.streams if (cause := stream.waiting_for)]

    def _should_continue(self) -> bool:
        # One failure stops everything, so that the supervisor restarts the daemon rather than leave a stream dead.
        has_failed = any(runner.failure for runner in self._runners)
        return not (has_failed or self.stop.is_set()) and any(runner.thread.is_alive() for runner in self._runners)

    def _reload_config(self, reloader: ConfigReloader, follow: bool) -> None:
        old = self.config
        try:
            started = self._apply_config(reloader.load_replacement(old), follow)
            while (
                self._should_continue()
                and any(map(_is_starting, started))
                and not (_describe_failures(started) or reloader.is_requested)
            ):
                time.sleep(_POLL_INTERVAL_SECONDS)
            if failures := _describe_failures(started):
                self._apply_config(old, follow)
                raise ConfigError(failures)
        except Exception as error:  # no config file may stop the running streams
            self.metrics.last_reload.set(0)
            log.error("reload refused", extra={"cause": str(error)}, exc_info=not isinstance(error, ConfigError))
        else:
            self.metrics.last_reload.set(1)
            log.info("reloaded", extra={"started": [runner.stream.config.name for runner in started]})

    def _apply_config(self, new: Config, follow: bool) -> list[StreamRunner]:
        """Restart each changed stream from its final snapshot. Return the runners that were started."""
        unchanged_configs = list_unchanged_streams(self.config, new)
        kept_runners = {
            runner.stream.config.name: runner for runner in self._runners if runner.stream.config in unchanged_configs
        }
        stop_runners([runner for runner in self._runners if runner not in kept_runners.values()])
        for name in {config.name for config in self.config.streams} - kept_runners.keys():
            self.metrics.remove_stream(name, include_counters=all(config.name != name for config in new.streams))
        self.config = new
        self.web.token = new.token
        logs.set_level(new.log_level)
        self._runners = [
            kept_runners.get(config.name) or StreamRunner(self._create_stream(config), self._scheduler, follow)
            for config in new.streams
        ]
        self.streams = [runner.stream for runner in self._runners]
        return [runner for runner in self._runners if runner not in kept_runners.values()]

    def _create_stream(self, config: StreamConfig) -> Stream:
        metrics = StreamMetrics(self.metrics, config.name, config.source.connector.lag_unit)
        metrics.publish_settings(parse_schedule(config.refit).period, config.settings.levels)
        stream = Stream(config, self.config.kafka, self._pool, metrics)
        metrics.ready.set_function(lambda: not stream.waiting_for)
        return stream

    def _list_ready_streams(self) -> list[Stream]:
        """Only these count for liveness: a restart would not help a stream that waits for a dependency."""
        return [runner.stream for runner in self._runners if runner.thread.is_alive() and not runner.stream.waiting_for]

    def _get_progress_time(self) -> float:
        return min((stream.progress_time for stream in self._list_ready_streams()), default=time.monotonic())

    def _list_stalled_streams(self) -> list[str]:
        cutoff_time = time.monotonic() - _STALL_TIMEOUT_SECONDS
        return [
            f"{stream.config.name}: stalled"
            for stream in self._list_ready_streams()
            if stream.progress_time < cutoff_time
        ]


def _is_starting(runner: StreamRunner) -> bool:
    return runner.thread.is_alive() and bool(runner.stream.waiting_for)


def _describe_failures(runners: list[StreamRunner]) -> str:
    causes = ((runner.stream.config.name, runner.failure or runner.stream.outage_cause) for runner in runners)
    return "; ".join(f"streams.{name}: {cause}" for name, cause in causes if cause)
