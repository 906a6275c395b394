"""A named learned model: fitting, grid search, and batch forecasts."""

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.learners import MODEL_SPECS, Hyperparameters
from tickcast.pipelines.state.columns import define_record

from .elm import Elm
from .forest import Forest
from .protocol import Examples, Learner
from .windowing import WindowBuilder

WARM_EFFORT = 0.2  # of a cold start's steps


class LearnedModel:
    """Stateless: the caller keeps one record of type `fit_dtype` per series."""

    def __init__(self, name: str, settings: Settings, horizons: Array) -> None:
        spec = MODEL_SPECS[name]
        self.candidates = settings.learner.list_candidates(spec)
        self._history_length = settings.learner.history
        self.window_builder = window_builder = WindowBuilder(
            spec, max(hyperparameters.lags for hyperparameters in self.candidates), settings, horizons
        )
        self._learners = [
            _create_learner(hyperparameters, window_builder.feature_count, window_builder.output_count)
            for hyperparameters in self.candidates
        ]
        self.fit_seconds = window_builder.part_count * sum(learner.fit_seconds for learner in self._learners)
        # A new selection may change the meaning of the weights, which then need a cold start.
        inputs = settings.inputs
        self._has_selection = bool(
            len(self.candidates) > 1 or spec.ssa or inputs.screen or inputs.series or inputs.fields
        )
        self.fit_dtype = define_record(
            training_count=np.int64,
            selected_at=np.int64,  # observation count at the selection of SSA groups, inputs and candidate
            candidate_index=np.int64,
            transform=window_builder.transform_dtype,
            weights=(np.float32, (window_builder.part_count, max(learner.size for learner in self._learners))),
        )

    def fit(self, fits: Array, histories: list[Array], counts: Array) -> None:
        """Refit the records `fits` in place. The selection is repeated whenever half of a series' history is new."""
        is_renewed = counts - fits["selected_at"] >= np.minimum(counts, self._history_length) / 2
        is_cold = (fits["training_count"] == 0) | (is_renewed & self._has_selection)
        examples = []
        for i, history in enumerate(histories):
            if is_cold[i]:
                self.window_builder.select_inputs(fits["transform"][i : i + 1], history)
            examples.append(self.window_builder.build_examples(fits["transform"][i : i + 1], history))
        best_losses = np.full(len(fits), np.inf)
        for candidate_index in range(len(self.candidates)):
            for effort, is_due in ((1.0, is_renewed), (WARM_EFFORT, ~is_renewed)):
                warm_indices = np.flatnonzero(is_due & ~is_cold & (fits["candidate_index"] == candidate_index))
                if len(warm_indices):
                    start = fits["weights"][warm_indices, :, : self._learners[candidate_index].size]
                    weights, _ = self._train_candidate(
                        candidate_index, [examples[i] for i in warm_indices], start, effort
                    )
                    self._store_weights(fits, warm_indices, candidate_index, weights)
            if len(indices := np.flatnonzero(is_cold)):
                weights, losses = self._train_candidate(candidate_index, [examples[i] for i in indices], None, 1.0)
                losses = (losses * (fits["transform"]["outputs"][indices, :, 1] ** 2).sum(-1)).sum(-1)
                is_better = losses < best_losses[indices]
                best_losses[indices[is_better]] = losses[is_better]
                self._store_weights(fits, indices[is_better], candidate_index, weights[is_better])
        fits["selected_at"][is_renewed | is_cold] = counts[is_renewed | is_cold]
        fits["training_count"] += 1

    def forecast(self, fits: Array, rows: Array, recent_rows: Array) -> Array:
        """Return outputs [tick, output] for ticks of these `rows` of `fits`, NaN where there is no fit yet."""
        out = np.full((len(rows), self.window_builder.output_count), np.nan)
        candidate_indices = np.where(fits["training_count"][rows] > 0, fits["candidate_index"][rows], -1)
        for candidate_index in np.unique(candidate_indices[candidate_indices >= 0]).tolist():
            indices = np.flatnonzero(candidate_indices == candidate_index)
            learner = self._learners[candidate_index]
            ticks = indices[_group_blocks(rows[indices])]
            transforms = fits["transform"][rows[ticks[:, 0]]]
            weights = fits["weights"][rows[ticks[:, 0]], :, : learner.size]
            windows, anchors = self.window_builder.build_windows(transforms, recent_rows[ticks])
            windows = windows.reshape(-1, *windows.shape[2:])[:, :, -self.candidates[candidate_index].lags :]
            outputs = learner.predict(weights.reshape(-1, learner.size), windows)
            out[ticks] = self.window_builder.compute_forecasts(
                transforms, anchors, outputs.reshape(len(ticks), -1, *outputs.shape[1:])
            )
        return out

    def _train_candidate(
        self, candidate_index: int, examples: list[list[Examples]], start: Array | None, effort: float
    ) -> tuple[Array, Array]:
        """Return weights [series, part, weight] and losses [series, part]. The learner treats each part as a series."""
        learner = self._learners[candidate_index]
        lags = self.candidates[candidate_index].lags
        flat_examples = [Examples(part.windows[:, -lags:], part.targets) for parts in examples for part in parts]
        weights, losses = learner.fit(
            flat_examples, None if start is None else start.reshape(len(flat_examples), -1), effort
        )
        return weights.reshape(len(examples), -1, learner.size), losses.reshape(len(examples), -1)

    @staticmethod
    def _store_weights(fits: Array, indices: Array, candidate_index: int, weights: Array) -> None:
        fits["candidate_index"][indices] = candidate_index
        fits["weights"][indices, :, : weights.shape[2]] = weights


def _create_learner(hyperparameters: Hyperparameters, feature_count: int, output_count: int) -> Learner:
    if hyperparameters.method in ("elm", "forest"):
        return (Elm if hyperparameters.method == "elm" else Forest)(hyperparameters, feature_count, output_count)
    from .nets import Net  # torch takes seconds to load

    return Net(hyperparameters, feature_count, output_count)


def _group_blocks(rows: Array) -> Array:
    """Return indices into `rows` as [block, tick], one series per block, padded by repeating its last tick."""
    order = np.argsort(rows, kind="stable")
    _, starts, counts = np.unique(rows[order], return_index=True, return_counts=True)
    width = -(-len(rows) // len(counts))
    block_counts = -(-counts // width)
    block_series = np.repeat(np.arange(len(counts)), block_counts)
    block_numbers = np.arange(len(block_series)) - (np.cumsum(block_counts) - block_counts)[block_series]
    offsets = block_numbers[:, None] * width + np.arange(width)
    return order[starts[block_series, None] + np.minimum(offsets, counts[block_series, None] - 1)]
