"""Spawned worker processes that are killed when a job exceeds its timeout."""

import logging
import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from queue import LifoQueue
from typing import Any

log = logging.getLogger(__name__)

_GPU_COOLDOWN_SECONDS = 900.0  # of CPU-only fitting after a GPU failure, in which other users may free its memory
_WORKER_NICENESS = 10  # so that the streams take precedence over fits


class WorkerError(Exception):
    """A job raised, or its worker died or was killed."""


class GpuError(WorkerError):
    """CUDA ran out of memory or failed. The job may be too large for the CPU, so its submitter must split it."""


class WorkerPool:
    def __init__(self, size: int, timeout_seconds: float) -> None:
        self.size = size
        self._timeout_seconds = timeout_seconds
        self._workers = [_Worker() for _ in range(size)]
        self._idle_workers: LifoQueue[_Worker] = LifoQueue()
        for worker in self._workers:
            self._idle_workers.put(worker)
        self._executor = ThreadPoolExecutor(size, thread_name_prefix="refit")
        self._gpu_retry_time = 0.0

    @property
    def has_gpu_failed(self) -> bool:
        """True during the cooldown, in which only `cpu_only` jobs are run."""
        return time.monotonic() < self._gpu_retry_time

    def submit(self, job: Callable[[], Any], cpu_only: bool = False) -> Future[Any]:
        return self._executor.submit(self._dispatch_job, job, cpu_only)

    def _dispatch_job(self, job: Callable[[], Any], cpu_only: bool) -> Any:
        if self.has_gpu_failed and not cpu_only:
            raise GpuError("the GPU failed while the job was queued")
        worker = self._idle_workers.get()
        try:
            return worker.run_job(job, self._timeout_seconds, cpu_only)
        except GpuError as error:
            log.warning("refitting on the CPU", extra={"cause": str(error).splitlines()[-1]})
            self._gpu_retry_time = time.monotonic() + _GPU_COOLDOWN_SECONDS
            worker.kill_process()  # a CUDA error may leave the whole process unusable
            raise
        finally:
            self._idle_workers.put(worker)

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.stop_worker()
        self._executor.shutdown()


class _Worker:
    """One process, started when first needed and again after it dies."""

    def __init__(self) -> None:
        self._process: BaseProcess | None = None
        self._is_stopped = False
        self._cpu_only = False
        self._process_lock = threading.Lock()

    def run_job(self, job: Callable[[], Any], timeout_seconds: float, cpu_only: bool) -> Any:
        if cpu_only != self._cpu_only:
            self.kill_process()
            self._cpu_only = cpu_only
        process = self._ensure_process()
        # A timer rather than a timed read, because sending to a frozen worker blocks too.
        kill_timer = threading.Timer(timeout_seconds, process.kill)
        kill_timer.start()
        try:
            self._pipe.send(job)
            result = self._pipe.recv()
        except EOFError, OSError:
            process.join()
            has_timed_out = kill_timer.finished.is_set()
            cause = (
                f"missed its deadline of {timeout_seconds:g} s"
                if has_timed_out
                else f"died with exit code {process.exitcode}"
            )
            raise WorkerError(f"the worker {cause}") from None
        finally:
            kill_timer.cancel()
        if isinstance(result, WorkerError):
            raise result
        return result

    def _ensure_process(self) -> BaseProcess:
        with self._process_lock:
            if self._is_stopped:
                raise WorkerError("the pool is closed")
            if self._process is None or not self._process.is_alive():
                context = multiprocessing.get_context("spawn")
                self._pipe, worker_pipe = context.Pipe()
                self._process = context.Process(
                    target=_run_worker_loop, args=(worker_pipe, not self._cpu_only), daemon=True
                )
                # The worker inherits this thread's mask, so a Ctrl-C cannot interrupt its imports.
                resource_tracker.ensure_running()  # which would unblock the signal
                signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
                self._process.start()
                worker_pipe.close()
            return self._process

    def stop_worker(self) -> None:
        self._is_stopped = True
        self.kill_process()

    def kill_process(self) -> None:
        with self._process_lock:
            if self._process:
                self._process.kill()
                self._process.join()


def _run_worker_loop(pipe: Connection, use_gpu: bool) -> None:
    if not use_gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    # A terminal or systemd signals the whole group. The daemon decides when workers end.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    os.nice(_WORKER_NICENESS)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        while True:
            job = pipe.recv()
            try:
                result = job()
            except Exception as error:
                result = (GpuError if use_gpu and "CUDA" in str(error) else WorkerError)(traceback.format_exc())
            pipe.send(result)
    except EOFError, OSError:
        return  # the daemon has exited


def _exit_with_parent() -> None:
    """After a SIGKILL of the daemon, nothing else enforces a running job's timeout."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
