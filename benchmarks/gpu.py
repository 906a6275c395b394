"""Check and time the training of nets on this machine's GPU: python -m benchmarks.gpu

Without a GPU, `--series 32` runs the same code on the CPU. The exit status is 1 if a check fails or a goal is missed.
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from unittest import mock

import numpy as np
import torch

from tickcast.daemon.commands.demo_data import simulate_chaotic_inventory
from tickcast.daemon.refits.worker_pool import WorkerPool
from tickcast.pipelines import Forecaster
from tickcast.pipelines.batches import TIME, Array
from tickcast.pipelines.engine import fit_jobs
from tickcast.pipelines.models.learners.nets import Net
from tickcast.pipelines.models.learners.protocol import Examples
from tickcast.pipelines.models.neural import residual_training, training
from tickcast.pipelines.models.pretrained import examples as network_examples
from tickcast.pipelines.models.pretrained.adapter import collect_regressions, fit_adapters
from tickcast.pipelines.models.pretrained.architecture import ResidualNetwork
from tickcast.pipelines.models.pretrained.layout import CANDIDATE_COUNT, OFFSETS
from tickcast.pipelines.models.pretrained.training import SEQUENCE_LENGTH, TrainingSet, train_network
from tickcast.pipelines.pretraining.fine_tuning import SCHEDULE
from tickcast.pipelines.pretraining.replay import build_examples
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.learners import MODEL_SPECS, Hyperparameters
from tickcast.pipelines.settings.weights_file import read_weights

LAGS = 12
LENGTH = 1000
REFIT_INTERVAL = 250  # observations
SPEED_GOAL = 300  # throughput of batched training over that of one nn.LSTM per series
WARM_START_GOAL = 0.2  # a fraction of a cold fit's steps
TOLERANCE = 1e-2  # float32 rounding differs between devices, and training amplifies it
TIMED_HYPERPARAMETERS = Hyperparameters("lstm", batch=256, steps=100)
NETWORK_SETTINGS = Settings(kind="inventory", horizons=(1, 5))
NETWORK_STEP_COUNT = 10
CPU = torch.device("cpu")

on_cpu = partial(mock.patch.object, training, "get_device", lambda: CPU)


def sample_chaotic_series(series_count: int, noise: float) -> Array:
    """Return standardized segments of the chaotic inventory, with Gaussian noise of standard deviation `noise`."""
    rng, stock = np.random.default_rng(0), simulate_chaotic_inventory(50_000)
    length = LENGTH + REFIT_INTERVAL
    indices = rng.integers(0, len(stock) - length, (series_count, 1)) + np.arange(length)
    return ((stock[indices] - stock.mean()) / stock.std() + rng.normal(0, noise, indices.shape)).astype(np.float32)


def make_examples(values: Array) -> Examples:
    windows = np.lib.stride_tricks.sliding_window_view(values[:-1], LAGS)
    return Examples(windows[..., None], values[LAGS:, None])


def measure_max_difference() -> float:
    """The largest difference between forecasts of nets trained in a batch on the device, and singly on the CPU."""
    values = [series[: 200 + 100 * i] for i, series in enumerate(sample_chaotic_series(4, 0.1))]
    data, differences = [make_examples(series) for series in values], []
    windows = np.stack([series.windows[-50:] for series in data])
    configurations = {spec.hyperparameters._replace(lags=LAGS, steps=30) for spec in MODEL_SPECS.values()}
    for hyperparameters in configurations:
        if hyperparameters.method in ("elm", "forest"):
            continue
        net = Net(hyperparameters, 1, 1)
        batched = net.fit(data)[0]
        with on_cpu():
            sequential = np.concatenate([net.fit([series])[0] for series in data])
        differences.append(np.abs(net.predict(batched, windows) - net.predict(sequential, windows)).max())
    for cell in ("lstm", "gru"):
        start = np.repeat(residual_training.initialize_weights(cell)[None], len(values))
        batched = residual_training.train_weights(cell, start, values, residual_training.COLD_STEPS)[0]
        with on_cpu():
            sequential = [
                residual_training.train_weights(cell, start[:1], [series], residual_training.COLD_STEPS)[0]
                for series in values
            ]
        differences.append(np.abs(batched["head"] - np.concatenate(sequential)["head"]).max())
    return float(max(differences))


def build_network_examples() -> network_examples.Examples:
    times = (np.datetime64("2020-01-01") + np.arange(LENGTH)).astype(TIME)
    series = [(times, 10 + values[:LENGTH].astype(float)) for values in sample_chaotic_series(4, 0.1)]
    return build_examples(NETWORK_SETTINGS, series, refits=False)


def measure_adapter_difference(examples: network_examples.Examples) -> float:
    """The largest difference between the gates of adapters that are fitted on the device and on the CPU."""
    biased_points = examples.head[:, :, OFFSETS, 0].astype(np.float32).clip(-1, 1)  # so that adapters have an effect
    regressions, horizons = [collect_regressions(examples, biased_points)], np.array(NETWORK_SETTINGS.horizons)
    previous = np.zeros((len(regressions[0].weights), len(horizons), CANDIDATE_COUNT), np.float32)
    on_device = fit_adapters(regressions, previous, horizons)
    if not on_device.any():
        sys.exit("no adapter passed its validation, so there is nothing to compare")
    with on_cpu():
        return float(np.abs(on_device - fit_adapters(regressions, previous, horizons)).max())


class HostSampledSet(TrainingSet):
    """Draws batches on the CPU, since each device has its own random number generator."""

    def __init__(self, examples: network_examples.Examples, device: torch.device) -> None:
        super().__init__([examples], np.ones(1), CPU)
        self._device = device

    def sample_batch(self, batch_size: int) -> network_examples.Examples:
        return network_examples.Examples(*(column.to(self._device) for column in super().sample_batch(batch_size)))


def measure_network_difference(examples: network_examples.Examples) -> float:
    """The largest difference, in scales, between the whole network's forecasts after the same steps on each device."""
    inputs = [torch.from_numpy(column[None, -SEQUENCE_LENGTH:]).float() for column in examples[:3]]
    schedule, forecasts = SCHEDULE._replace(step_count=NETWORK_STEP_COUNT), []
    for device in (training.get_device(), CPU):
        network = ResidualNetwork().to(device)
        network.import_weights(read_weights(None))
        train_network(network, HostSampledSet(examples, device), schedule, lambda step, loss: None)
        with torch.no_grad():
            forecasts.append(torch.cat([output.flatten() for output in network.to(CPU)(*inputs)]))
    return (forecasts[0] - forecasts[1]).abs().max().item()


def refit_and_measure(tasks: list[Callable[[], Array]]) -> tuple[list[Array], int]:
    results = fit_jobs.run_tasks(tasks)
    return results, torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else 0


def measure_worker_memory(model: str) -> int:
    """The bytes of GPU memory that one of the daemon's workers took for a refit."""
    forecaster, pool = Forecaster(kind="inventory", model=model), WorkerPool(1, timeout_seconds=600)
    forecaster.update(["a"] * 300, np.datetime64("2020-01-01") + np.arange(300), simulate_chaotic_inventory(300))
    job = forecaster.refits.create_job(np.array([0]))
    try:
        results, memory = pool.submit(partial(refit_and_measure, job.tasks)).result()
    finally:
        pool.close()
    if forecaster.refits.apply_results(job, results).cold_starts != 1:
        sys.exit(f"the worker trained no net for {model}")
    return memory


def train_sequentially(data: list[Examples]) -> None:
    """One nn.LSTM for each series, with the same steps, minibatches and evaluations of the held-out loss."""
    for series in data:
        windows, targets = (torch.tensor(part, device=training.get_device()) for part in series)
        lstm = torch.nn.LSTM(1, TIMED_HYPERPARAMETERS.units, batch_first=True, device=windows.device)
        head = torch.nn.Linear(TIMED_HYPERPARAMETERS.units, 1, device=windows.device)
        optimizer = torch.optim.Adam([*lstm.parameters(), *head.parameters()], TIMED_HYPERPARAMETERS.learning_rate)
        for step in range(TIMED_HYPERPARAMETERS.steps):
            batch_indices = torch.randint(series.split_index, (TIMED_HYPERPARAMETERS.batch,), device=windows.device)
            optimizer.zero_grad()
            (head(lstm(windows[batch_indices])[0][:, -1]) - targets[batch_indices]).square().mean().backward()
            optimizer.step()
            if step % 10 == 0:
                with torch.no_grad():
                    (
                        head(lstm(windows[series.split_index :])[0][:, -1]) - targets[series.split_index :]
                    ).square().mean().item()


def measure_throughput(train: Callable[[list[Examples]], object], data: list[Examples]) -> float:
    """Series per second, from host arrays. Each `train` ends by reading from the device, which synchronizes it."""
    train(data[:1])
    start_time = time.perf_counter()
    train(data)
    return len(data) / (time.perf_counter() - start_time)


def record_validation_curves(net: Net, data: list[Examples], start: Array | None) -> tuple[Array, Array]:
    """The steps at which the held-out loss was evaluated, and the losses [evaluation, series]."""
    curve: dict[int, Array] = {}
    run_adam = training.run_adam

    def run_recorded_adam(
        initial_weights: Array, losses: training.LossFunction, *rest: object
    ) -> training.TrainingResult:
        def compute_recorded_losses(weights: torch.Tensor, step: int) -> tuple[torch.Tensor, torch.Tensor | None]:
            loss_pair = losses(weights, step)
            if loss_pair[1] is not None:
                curve.setdefault(step, loss_pair[1].cpu().numpy())
            return loss_pair

        return run_adam(initial_weights, compute_recorded_losses, *rest)

    with mock.patch.multiple(
        training, run_adam=run_recorded_adam, split_chunks=lambda series_count, _: [slice(series_count)]
    ):
        net.fit(data, start, 1.0 if start is None else WARM_START_GOAL)
    return np.array(list(curve)), np.array(list(curve.values()))


def compute_warm_start_ratios(series_count: int, noise: float) -> tuple[Array, Array]:
    """For each series, warm over cold: the steps to within 1% of the cold fit's best loss, and the best loss."""
    net, values = Net(Hyperparameters("lstm"), 1, 1), sample_chaotic_series(series_count, noise)
    previous_weights = net.fit([make_examples(series[:LENGTH]) for series in values])[0]
    data = [make_examples(series[REFIT_INTERVAL:]) for series in values]
    (cold_steps, cold), (warm_steps, warm) = (
        record_validation_curves(net, data, start) for start in (None, previous_weights)
    )
    target_loss = 1.01 * cold.min(0)
    steps_to_target = np.where((warm <= target_loss).any(0), warm_steps[(warm <= target_loss).argmax(0)], np.inf)
    return steps_to_target / cold_steps[(cold <= target_loss).argmax(0)], warm.min(0) / cold.min(0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=4096)
    series_count = parser.parse_args().series
    has_gpu = training.get_device().type == "cuda"
    check_results = []

    def report_check(text: str, passed: bool | None) -> None:
        check_results.append(passed)
        print(f"{'no GPU' if passed is None else 'ok' if passed else 'FAILED':7}{text}", flush=True)

    print(f"torch {torch.__version__} on {torch.cuda.get_device_name() if has_gpu else 'the CPU'}")
    difference = measure_max_difference()
    report_check(
        f"largest difference from series trained one by one on the CPU: {difference:.1e} (limit {TOLERANCE})",
        difference < TOLERANCE,
    )
    examples = build_network_examples()
    for subject, difference in (
        ("adapters", measure_adapter_difference(examples)),
        (f"the whole network after {NETWORK_STEP_COUNT} steps", measure_network_difference(examples)),
    ):
        report_check(
            f"largest difference from the CPU in {subject}: {difference:.1e} (limit {TOLERANCE})",
            difference < TOLERANCE,
        )
    for model in ("auto", "lstm"):
        memory = measure_worker_memory(model)
        report_check(
            f"GPU memory that the refit worker took for {model}: {memory:,} bytes", memory > 0 if has_gpu else None
        )
    data = [
        make_examples(series[: LENGTH - i % REFIT_INTERVAL])
        for i, series in enumerate(sample_chaotic_series(series_count, 0.1))
    ]
    batched_rate = measure_throughput(Net(TIMED_HYPERPARAMETERS, 1, 1).fit, data)
    sequential_rate = measure_throughput(train_sequentially, data[:16])
    speedup = batched_rate / sequential_rate
    rates = f"{batched_rate:,.1f} series a second against {sequential_rate:,.1f} for nn.LSTM"
    report_check(f"{rates}: {speedup:.1f} times (goal {SPEED_GOAL})", speedup >= SPEED_GOAL if has_gpu else None)
    for noise in (0.0, 0.1):
        ratios, losses = compute_warm_start_ratios(min(series_count, 256), noise)
        median, fraction = np.median(ratios), np.mean(ratios <= WARM_START_GOAL)
        steps = f"{median:.2f} of a cold fit's steps (goal {WARM_START_GOAL}, met by {fraction:.0%} of series)"
        report_check(
            f"median warm start, noise {noise}: {steps}; {np.median(losses):.3f} of its loss",
            bool(median <= WARM_START_GOAL),
        )
    return int(False in check_results)


if __name__ == "__main__":
    sys.exit(main())
