"""Fills the kernel cache before the test workers start.

Otherwise every worker compiles the same kernels, and tests that compare two processes exactly can fail: results differ
in the last digit between a process that compiled a kernel and one that loaded it from the cache.
"""

import numpy as np

from tickcast.pipelines import Forecaster
from tickcast.pipelines.batches import TIME, Ticks
from tickcast.pipelines.evaluation.evaluator import Evaluator
from tickcast.pipelines.partitions.state import PartitionState, warm_up
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.event_rules import EventRules

_TICK_COUNT = 160  # enough for the fits of GARCH, the residual network and the adapter
_SHORT_TRAINING = {"steps": 1}
_CONFIGS = [
    {"kind": "price", "risk_level": 0.99},
    {"kind": "inflation", "horizons": (1, 12)},
    {"kind": "inventory", "below": 90.0},
    {"kind": "demand", "lead_time": 2},
    {"kind": "demand", "inputs": {"planned": ("promo",)}},
    {"kind": "price", "model": "arfima-lstm", "threshold_quantile": 0.01},
    {"kind": "price", "model": "random-forest", "inputs": {"indicators": True, "series": ("other",)}},
    {"kind": "price", "model": "ssa-gru", "learner": _SHORT_TRAINING},
]


def compile_kernels():
    times = (np.datetime64("2024-01-01") + np.arange(_TICK_COUNT)).astype(TIME)
    values = 100 + np.random.default_rng(0).normal(size=_TICK_COUNT).cumsum()
    for config in _CONFIGS:
        forecaster = Forecaster(**config)
        Evaluator(forecaster, times[_TICK_COUNT // 2].item(), charted_count=1)
        with forecaster.refitting_inline():
            forecaster.update(["a"] * _TICK_COUNT, times, values)
        for every in (None, "1d"):
            warm_up(Settings(kind=config["kind"], every=every))
    state = PartitionState(Settings(kind="price"), EventRules())
    list(state.process_ticks(Ticks(np.full(_TICK_COUNT, "a", object), times, values)))
    state.export_state()


if __name__ == "__main__":
    compile_kernels()
