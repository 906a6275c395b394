import math
import os
import signal
import time
from contextlib import closing
from functools import partial

import pytest

from tickcast.daemon.refits.worker_pool import WorkerError, WorkerPool


@pytest.fixture(scope="module")
def pool():
    with closing(WorkerPool(1, timeout_seconds=60)) as worker_pool:
        yield worker_pool


def test_a_job_that_raises_keeps_its_worker(pool):
    worker_pid = pool.submit(os.getpid).result()
    with pytest.raises(WorkerError, match="ValueError"):
        pool.submit(partial(math.sqrt, -1)).result()
    assert pool.submit(os.getpid).result() == worker_pid != os.getpid()


def test_a_worker_that_dies_is_replaced(pool):
    with pytest.raises(WorkerError, match="exit code 3"):
        pool.submit(partial(os._exit, 3)).result()
    assert pool.submit(partial(abs, -2)).result() == 2


def test_a_worker_ignores_sigterm(pool):
    worker_pid = pool.submit(os.getpid).result()
    os.kill(worker_pid, signal.SIGTERM)
    assert pool.submit(os.getpid).result() == worker_pid


def test_closing_ends_a_running_job():
    with closing(WorkerPool(1, timeout_seconds=600)) as pool:
        pool.submit(os.getpid).result()
        future = pool.submit(partial(time.sleep, 600))
    assert future.cancelled() or isinstance(future.exception(), WorkerError)
