"""Training the shipped weights from a corpus of public series and from simulations."""

from collections.abc import Callable, Iterable
from itertools import chain

import numpy as np
import torch

from ..batches import Array
from ..models.neural.training import get_device
from ..models.pretrained.architecture import ResidualNetwork
from ..models.pretrained.examples import Examples
from ..models.pretrained.training import Schedule, Scores, TrainingSet, score_network, train_network
from . import curriculum
from .curriculum import DataSet

ROW_LIMIT = 55_000  # of an ordinary source; all of them then make about 6 million examples in 5 GB
SCHEDULE = Schedule(step_count=30_000)


def pretrain_network(
    data_sets: Iterable[DataSet], row_limit: int, schedule: Schedule, report: Callable[[str], None]
) -> tuple[dict[str, Array], dict[str, Scores]]:
    """Return the weights, and their scores on the held-out series of each source."""
    random = np.random.default_rng(schedule.seed)
    derived = chain.from_iterable(curriculum.derive_sources(data_set, random) for data_set in data_sets)
    sources = chain(derived, curriculum.simulate_sources(random, row_limit))
    groups = [group for source in sources for group in curriculum.form_groups(source, row_limit, random)]
    training_groups = [group for group in groups if not group.is_held_out]
    report(f"replaying {sum(group.row_count for group in training_groups):,} observations")
    examples = TrainingSet(
        [group.build_examples() for group in training_groups], curriculum.compute_shares(training_groups), get_device()
    )
    torch.manual_seed(schedule.seed)
    network = ResidualNetwork().to(get_device())
    train_network(network, examples, schedule, lambda step, loss: report(f"step {step:,}: loss {loss:.4f}"))
    held_out: dict[str, list[Examples]] = {}
    for group in groups:
        if group.is_held_out:
            held_out.setdefault(f"{group.settings.kind} {group.source}", []).append(group.build_examples())
    scores = {
        name: score_network(network, Examples(*map(np.concatenate, zip(*parts, strict=True))))
        for name, parts in sorted(held_out.items())
    }
    return network.export_weights(), scores
