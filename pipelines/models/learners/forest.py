"""The random forest: fitted by scikit-learn, and stored as a plain array so that snapshots can hold it."""

from collections.abc import Sequence

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.jit.compilation import kernel
from tickcast.pipelines.settings.learners import Hyperparameters

from .protocol import Examples

_FIT_SECONDS_PER_TREE = 0.005  # cost model, for sizing jobs

_LEFT, _RIGHT, _FEATURE, _THRESHOLD, _VALUES = range(5)  # columns of a node; a leaf has _LEFT <= 0
_MIN_LEAF_EXAMPLES = 5  # Breiman's defaults for regression
_SPLIT_FEATURE_FRACTION = 1 / 3


class Forest:
    def __init__(self, hyperparameters: Hyperparameters, feature_count: int, output_count: int) -> None:
        self._hyperparameters = hyperparameters
        self._shape = (hyperparameters.trees, 2 * hyperparameters.leaves - 1, _VALUES + output_count)
        self.size = int(np.prod(self._shape))
        self.fit_seconds = _FIT_SECONDS_PER_TREE * hyperparameters.trees

    def fit(self, examples: Sequence[Examples], start: Array | None = None, effort: float = 1.0) -> tuple[Array, Array]:
        weights = np.empty((len(examples), self.size), np.float32)
        losses = np.zeros(len(examples))
        for i, series_examples in enumerate(examples):
            if start is None:  # only a first fit is compared with other candidates
                validation_forest = self._fit_trees(
                    series_examples.windows[: series_examples.split_index],
                    series_examples.targets[: series_examples.split_index],
                )
                losses[i] = series_examples.compute_validation_loss(
                    self.predict(validation_forest[None], series_examples.windows[None, series_examples.split_index :])[
                        0
                    ]
                )
            weights[i] = self._fit_trees(*series_examples)
        return weights, losses

    def predict(self, weights: Array, windows: Array) -> Array:
        inputs = np.ascontiguousarray(windows).reshape(*windows.shape[:2], -1)
        out = np.zeros((*windows.shape[:2], self._shape[2] - _VALUES))
        _predict_forests(np.ascontiguousarray(weights).reshape(-1, *self._shape), inputs, out)
        return out

    def _fit_trees(self, windows: Array, targets: Array) -> Array:
        from sklearn.ensemble import RandomForestRegressor  # takes a second to load, and only fits need it

        hyperparameters = self._hyperparameters
        nodes = np.zeros(self._shape, np.float32)
        has_target = np.isfinite(targets).any(1)
        if not has_target.any():
            return nodes.ravel()
        inputs = windows.reshape(len(windows), -1)[has_target]
        targets = targets[has_target]
        # A long horizon's last targets are unknown. Their mean is imputed for the splits, but not for the leaves.
        is_known, outcomes = np.isfinite(targets), np.nan_to_num(targets)
        means = outcomes.sum(0) / np.maximum(is_known.sum(0), 1)
        imputed = np.where(is_known, targets, means)
        forest = RandomForestRegressor(
            hyperparameters.trees,
            max_leaf_nodes=hyperparameters.leaves,
            min_samples_leaf=_MIN_LEAF_EXAMPLES,
            max_features=_SPLIT_FEATURE_FRACTION,
            random_state=hyperparameters.seed,
        ).fit(inputs, imputed if imputed.shape[1] > 1 else imputed[:, 0])
        for tree_nodes, estimator, sample_indices in zip(
            nodes, forest.estimators_, forest.estimators_samples_, strict=True
        ):
            tree = estimator.tree_
            members = tree.decision_path(inputs[sample_indices]).T  # [node, example]
            counts = members @ is_known[sample_indices]
            values = np.where(counts > 0, members @ outcomes[sample_indices] / np.maximum(counts, 1), means)
            columns = tree.children_left, tree.children_right, tree.feature, tree.threshold, values
            tree_nodes[: tree.node_count] = np.column_stack(columns)
        return nodes.ravel()


@kernel
def _predict_forests(forests: Array, inputs: Array, out: Array) -> None:
    for series, forest in enumerate(forests):
        for tree in forest:
            for i, row in enumerate(inputs[series]):
                node = tree[0]
                while node[_LEFT] > 0:
                    node = tree[int(node[_LEFT if row[int(node[_FEATURE])] <= node[_THRESHOLD] else _RIGHT])]
                for k in range(out.shape[2]):
                    out[series, i, k] += node[_VALUES + k] / len(forest)
