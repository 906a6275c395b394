"""Replacements for `fit_jobs.run_tasks`, which refit workers import by name."""

import os
from pathlib import Path

import numpy as np

from tickcast.pipelines.engine.fit_jobs import run_tasks

from ..waiting import wait_until


def return_nan(tasks):
    def fill_with_nan(array):
        for field in array.dtype.names or ():
            fill_with_nan(array[field])
        if array.dtype.kind == "f":
            array[...] = np.nan
        return array

    return [fill_with_nan(result) for result in run_tasks(tasks)]


def raise_gpu_out_of_memory(tasks):
    """Raise torch's out-of-memory error, unless the GPU is hidden from this process."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") != "":
        raise RuntimeError("CUDA out of memory. Tried to allocate 20.00 MiB")
    return run_tasks(tasks)


def require_gpu(tasks):
    import torch

    results = run_tasks(tasks)
    assert torch.cuda.max_memory_allocated() > 0
    return results


def wait_for_release(tasks):
    """Create a `.started` file beside $RELEASE_PATH, then block until $RELEASE_PATH exists."""
    release_path = Path(os.environ["RELEASE_PATH"])
    release_path.with_suffix(".started").touch()
    wait_until(release_path.exists, timeout=300)
    return run_tasks(tasks)
