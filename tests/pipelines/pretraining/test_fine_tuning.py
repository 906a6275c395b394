import numpy as np
import pytest

from tests.pipelines.series import make_series, make_times
from tickcast.pipelines.models.pretrained.network import Trace
from tickcast.pipelines.pretraining import fine_tuning
from tickcast.pipelines.pretraining.replay import build_examples
from tickcast.pipelines.pretraining.trace_sample import TraceSample
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.state.observations import OBSERVATION


def build_price_examples(all_values):
    series = [(make_times("price", len(values)), values) for values in all_values]
    return build_examples(Settings(kind="price", horizons=(1, 7)), series, refits=False)


def test_held_out_values_do_not_reach_the_training_examples():
    all_values = [make_series("price", length, seed=length) for length in (300, 4, 100)]
    changed = [
        np.concatenate([values[: len(values) - len(values) // 5], values[: len(values) // 5]]) for values in all_values
    ]
    (training, held_out), (changed_training, _) = (
        fine_tuning.split_examples(build_price_examples(each), np.array([1, 7])) for each in (all_values, changed)
    )
    assert len(training.target) == 240 + 4 + 80
    assert np.count_nonzero(held_out.weight[:, 0]) == 60 + 20
    assert np.count_nonzero(held_out.weight[:, 1]) == 54 + 14
    assert np.array_equal(training.head, changed_training.head)
    assert np.array_equal(training.weight * training.target, changed_training.weight * changed_training.target)


def make_trace(rows, counts, is_observed=True):
    observations = np.zeros(len(rows), OBSERVATION)
    observations["row"], observations["count"], observations["is_observed"] = rows, counts, is_observed
    return Trace(observations, np.array(rows), np.array(counts), np.zeros(len(rows)))


@pytest.mark.parametrize(
    ("lengths", "expected_lengths"),
    [([50, 60], [50, 60]), ([5000, 100, 3000], [450, 100, 450]), ([400] * 50, [200] * 5), ([9000], [1000])],
)
def test_the_sample_holds_the_latest_observations_within_its_limit(lengths, expected_lengths):
    sample = TraceSample(observation_limit=1000)
    indices, rows = np.nonzero(np.arange(max(lengths))[:, None] < lengths)  # interleaved by time
    sample.add_traces(map(make_trace, np.array_split(rows, 70), np.array_split(indices + 1, 70), strict=True))
    observations, original_rows, counts, _ = sample.build_trace()
    assert sample.offered_count == sum(lengths)
    assert np.bincount(observations["row"]).tolist() == expected_lengths
    for row in np.unique(original_rows):
        kept_counts = counts[original_rows == row].tolist()
        assert kept_counts == list(range(kept_counts[0], lengths[row] + 1))


def test_the_sample_skips_revisions_and_splits_a_series_at_a_reset():
    sample = TraceSample(observation_limit=1000)
    sample.add_traces([make_trace([0, 1, 0, 0, 0, 0], [1, 1, 2, 2, 1, 2], [1, 1, 1, 0, 1, 1])])
    assert sample.build_trace().observations[["row", "count"]].tolist() == [(0, 1), (0, 2), (1, 1), (1, 2), (2, 1)]
