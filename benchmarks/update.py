"""Time `Forecaster.update` with the default model, fitted, beside its peers, and measure the daemon's memory.

    python -m benchmarks.update DATA_DIRECTORY [many | exchange | chronos | one | very-many | memory]

Each side is timed in CPU time, in alternating rounds, and its median round is reported.
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import multiprocessing
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import exchange_calendars
import numpy as np
from river.time_series import SNARIMAX

from tickcast.pipelines import Forecaster
from tickcast.pipelines.batches import TIME, Array, Ticks
from tickcast.pipelines.monitoring.monitor import Monitor
from tickcast.pipelines.pipeline import Pipeline
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.event_rules import EventRules
from tickcast.pipelines.settings.kinds import Kind
from tickcast.pipelines.settings.models import MIN_FIT_OBSERVATIONS
from tickcast.pipelines.state.observations import WINDOW_LENGTH

from .processes import PEER_PYTHON, PEERS_DIRECTORY, get_resident_bytes
from .real_series import load_real_panel

ROUND_COUNT = 5
CHRONOS_BATCH_SIZE = 16  # series
CHRONOS_CONTEXT_LENGTH = 1024
KINDS: tuple[Kind, ...] = ("price", "inflation", "inventory", "demand")
Step = Callable[[int], object]  # handles the ticks of one time


def time_steps(tickcast_step: Step, peer_step: Step, start: int, end: int) -> tuple[float, float]:
    """Return the microseconds per step of tickcast and of the peer."""
    rounds = []
    for time_indices in np.array_split(np.arange(start, end), ROUND_COUNT):
        for step in (tickcast_step, peer_step):
            start_time = time.process_time()
            for t in time_indices.tolist():
                step(t)
            rounds.append(1e6 * (time.process_time() - start_time) / len(time_indices))
    return float(np.median(rounds[::2])), float(np.median(rounds[1::2]))


def make_update_step(forecaster: Forecaster, names: Array, times: Array, values: Array) -> Step:
    return lambda t: forecaster.update(names, times[t : t + 1].repeat(len(names)), values[t])


def make_snarimax_step(values: Array, horizon_count: int, start: int) -> Step:
    models = [SNARIMAX(2, 0, 1) for _ in values[0]]
    scaled = values / np.abs(values[:start]).max(axis=0).clip(1e-9)  # its gradient descent diverges otherwise

    def step(t: int) -> None:
        for model, value in zip(models, scaled[t].tolist(), strict=True):
            model.learn_one(value)
            model.forecast(horizon_count)

    for t in range(start - 5, start):
        step(t)
    return step


def time_many_series(data_directory: Path, kind: str, horizon_count: int, exchange: str | None = None) -> float:
    """Return tickcast's microseconds per tick. With `exchange`, the times are its trading days."""
    series_count, start, end = 1000, *((1000, 1050) if kind == "price" else (240, 290))
    names, times, values = load_real_panel(data_directory, kind, series_count, end)
    if exchange:
        times = exchange_calendars.get_calendar(exchange, start="2010-01-04").sessions[:end].to_numpy(TIME)
    forecaster = Forecaster(kind=kind, horizons=tuple(range(1, horizon_count + 1)))
    step = make_update_step(forecaster, names, times, values)
    for t in range(start):
        step(t)
    forecaster.refit()
    tickcast_us, peer_us = time_steps(step, make_snarimax_step(values, horizon_count, start), start, end)
    note = f"adapters live {forecaster.diagnostics()['adapter_live'].mean():.0%}"
    print_result(
        f"1,000 {exchange or kind} series, {horizon_count} horizon{'s' * (horizon_count > 1)}",
        tickcast_us / series_count,
        peer_us / series_count,
        note,
    )
    return tickcast_us / series_count


def time_chronos(data_directory: Path, batch_size: int = CHRONOS_BATCH_SIZE) -> float:
    """Return Chronos-2's microseconds per forecast of one price series in a batch."""
    _, _, values = load_real_panel(data_directory, "price", batch_size, CHRONOS_CONTEXT_LENGTH)
    with tempfile.TemporaryDirectory() as temporary_directory:
        np.save(path := Path(temporary_directory, "contexts.npy"), values.T)
        return float(subprocess.check_output([PEER_PYTHON, PEERS_DIRECTORY / "chronos_2.py", path]))


def time_very_many_series(data_directory: Path) -> None:
    """Fits 1,000 series with full windows, and copies their state to make 100,000."""
    series_count, start, end = 100_000, WINDOW_LENGTH + 10, WINDOW_LENGTH + 20
    names, times, values = load_real_panel(data_directory, "price", 1000, end)
    forecaster = Forecaster(kind="price")
    for t in range(start):
        make_update_step(forecaster, names, times, values)(t)
    forecaster.refit()
    names, values = np.array([f"price-{index}" for index in range(series_count)], object), np.tile(values[-20:], 100)
    forecaster.table.get_or_create_rows(names)
    for columns in forecaster.table.columns.values():
        for column in vars(columns).values():
            for offset in range(1000, series_count if column.dtype != object else 0, 1000):
                column[offset : offset + 1000] = column[:1000]
    step = make_update_step(forecaster, names, times[-20:], values)
    step(10)
    tickcast_us, peer_us = time_steps(step, make_snarimax_step(values, 1, 11), 11, 20)
    print_result("100,000 price series, 1 horizon", tickcast_us / series_count, peer_us / series_count, "")


def time_one_series(data_directory: Path, kind: Kind) -> None:
    """The peers need 1,000 values without zeros, so every kind is given the same prices."""
    import torch
    from arch import arch_model
    from statsmodels.tsa.arima.model import ARIMA

    names, times, values = load_real_panel(data_directory, "price", 1, 1300)
    forecaster = Forecaster(kind=kind)
    forecaster.update(names.repeat(1000), times[:1000], values[:1000, 0])
    forecaster.refit()
    returns = 100 * np.diff(values[:, 0], prepend=values[0, 0]) / values[:, 0]
    with warnings.catch_warnings(action="ignore"):
        arma = ARIMA(returns[:1000], order=(1, 0, 1)).fit()
    garch = arch_model(returns[:1000], o=1, dist="t").fit(disp="off").params
    cell, state = torch.nn.GRUCell(1, 8), torch.zeros(1, 8)

    def peer_step(t: int) -> None:
        nonlocal arma, state
        arma = arma.extend(returns[t : t + 1])
        arma.forecast(1)
        arch_model(returns[t - 999 : t + 1], o=1, dist="t").fix(garch).forecast(horizon=1)
        with torch.inference_mode():
            state = cell(torch.tensor([[returns[t]]], dtype=torch.float32), state)

    tickcast_us, peer_us = time_steps(
        lambda t: forecaster.update(names, times[t : t + 1], values[t]), peer_step, 1000, 1300
    )
    print_result(f"One tick of one {kind} series", tickcast_us, peer_us, "peer: statsmodels, arch and torch")


def measure_state_bytes(data_directory: Path, kind: Kind, series_count: int = 100_000) -> float:
    """The resident bytes per series of the pipeline and the monitor, with full windows."""
    _, _, values = load_real_panel(data_directory, kind, 1000, 290)
    values = np.pad(values, ((0, WINDOW_LENGTH), (0, 0)), "reflect")[:WINDOW_LENGTH]  # few monthly series are so long
    day = np.datetime64("1990-01-04", "us")

    def build_pipeline(series_count: int) -> Pipeline:
        names = np.array([f"{kind}-{index}" for index in range(series_count)], object)
        pipeline = Pipeline(Settings(kind=kind))
        monitor = Monitor(pipeline.forecaster, EventRules())
        for t, row_values in enumerate(values):
            times = np.full(len(row_values), day + np.timedelta64(t, "D"))
            for offset in range(0, len(names), len(row_values)):
                pipeline.process(Ticks(names[offset : offset + len(row_values)], times, row_values))
            monitor.drain_notices()
            if t == MIN_FIT_OBSERVATIONS:  # a fit writes the whole model, the net's weights included
                pipeline.forecaster.refit()
        return pipeline

    pipelines = [build_pipeline(1000)]  # loads the kernels before the baseline
    before = get_resident_bytes(os.getpid())
    pipelines.append(build_pipeline(series_count))
    return (get_resident_bytes(os.getpid()) - before) / series_count


def measure_memory(data_directory: Path) -> None:
    """Each kind has a process of its own, so that none reuses what another has freed."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for kind in KINDS:
            size = pool.submit(measure_state_bytes, data_directory, kind).result()
            print(f"The daemon's state for 100,000 {kind} series: {size:,.0f} resident bytes each", flush=True)


def print_result(label: str, tickcast_us: float, peer_us: float, note: str) -> None:
    print(f"{label:38}{tickcast_us:9.2f}{peer_us:10.1f}{peer_us / tickcast_us:8.1f}   {note}", flush=True)


if __name__ == "__main__":
    all_parts = ["many", "exchange", "chronos", "one", "very-many", "memory"]
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(all_parts):
        sys.exit(__doc__)
    data_directory, parts = Path(sys.argv[1]), sys.argv[2:] or all_parts
    if parts != ["memory"]:
        print(f"{'Microseconds a tick':38}{'tickcast':>9}{'peer':>10}{'ratio':>8}   peer: river's SNARIMAX(2,0,1)")
    for kind in KINDS if "many" in parts else ():
        time_many_series(data_directory, kind, 1)
        time_many_series(data_directory, kind, 12)
    if "exchange" in parts or "chronos" in parts:
        exchange_us = time_many_series(data_directory, "price", 1, exchange="XNYS")
        if "chronos" in parts:
            print_result("The same", exchange_us, time_chronos(data_directory), "peer: Chronos-2")
    for kind in KINDS if "one" in parts else ():
        time_one_series(data_directory, kind)
    if "very-many" in parts:
        time_very_many_series(data_directory)
    if "memory" in parts:
        measure_memory(data_directory)
