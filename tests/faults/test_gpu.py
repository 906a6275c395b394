"""Faults that need a real GPU. They fill its memory, so run them on a GPU that nothing else uses."""

import os
import shutil
from contextlib import suppress
from functools import partial

import pytest
import torch

from .. import ticks
from . import fault_injection, faulty_fits

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

NAMES = list("abcd")


@pytest.fixture(params=["arfima-lstm", "lstm"])
def config(request, tmp_path):
    ticks.append_ticks(tmp_path / "ticks.jsonl", NAMES, 1, 300)
    stream = {"kind": "price", "model": request.param, "source": "file:ticks.jsonl", "sink": "file:out.jsonl"}
    return {"streams": {"s": stream}}


@pytest.fixture
def full_gpu():
    tensors = []
    for size in (2**30, 2**25):
        with suppress(torch.OutOfMemoryError):
            while True:
                tensors.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
    yield
    tensors.clear()
    torch.cuda.empty_cache()


def wait_for_fits(daemon):
    daemon.wait_until(lambda: daemon.get_metric("series", status="ok") == len(NAMES), timeout=240)
    assert not daemon.get_events("refit failed")


def test_nets_are_trained_on_the_cpu_while_the_gpu_is_full(start_daemon, config, full_gpu, tmp_path):
    daemon = start_daemon(config)
    wait_for_fits(daemon)
    assert "out of memory" in daemon.get_events("refitting on the CPU")[0]["cause"]
    ticks.append_ticks(tmp_path / "ticks.jsonl", NAMES, 301, 302)
    daemon.wait_until(lambda: len(ticks.read_messages(tmp_path / "out.jsonl")) == 302 * len(NAMES))
    ticks.assert_continuous(ticks.read_messages(tmp_path / "out.jsonl"), NAMES, 302)


def test_a_snapshot_written_with_a_gpu_gives_the_same_forecasts_without_one(start_daemon, config, tmp_path):
    daemon = start_daemon(config, injector=partial(fault_injection.replace_fits, faulty_fits.require_gpu))
    wait_for_fits(daemon)
    daemon.stop()
    shutil.copytree(tmp_path / "state", tmp_path / "copy")
    length = (tmp_path / "out.jsonl").stat().st_size
    ticks.append_ticks(tmp_path / "ticks.jsonl", NAMES, 301, 305)

    start_daemon(config, "--until-idle").wait_for_success()
    with_gpu = ticks.read_messages(tmp_path / "out.jsonl")
    os.truncate(tmp_path / "out.jsonl", length)
    start_daemon(
        config | {"state": "copy"}, "--until-idle", environment={"CUDA_VISIBLE_DEVICES": ""}
    ).wait_for_success()

    assert ticks.read_messages(tmp_path / "out.jsonl") == with_gpu
    ticks.assert_continuous(with_gpu, NAMES, 305)
    assert {message["status"] for message in with_gpu[-5 * len(NAMES) :]} == {"ok"}
