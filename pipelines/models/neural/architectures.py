"""The nets that read a window of lags. Each is a stack of layers under a linear head."""

import math

import numpy as np
import torch
from torch import Tensor

from tickcast.pipelines.batches import Array
from tickcast.pipelines.settings.learners import Hyperparameters

from .recurrent import run_dense_layer, run_elman_layer, run_gated_layer
from .training import Shapes, unpack_weights

_INITIAL_BIAS_DEVIATION = 0.2  # breaks the symmetry between units

_CONVOLUTION_WIDTH = 3  # lags under each filter of the CNN-LSTM


class Architecture:
    def __init__(self, hyperparameters: Hyperparameters, feature_count: int, output_count: int) -> None:
        self._hyperparameters = hyperparameters
        method = hyperparameters.method
        units = hyperparameters.units
        self._directions = ("forward", "backward") if method == "bilstm" else ("forward",)
        self._shapes: Shapes = {}
        if method == "cnn-lstm":
            feature_count = self._add_dense_shapes("filters", _CONVOLUTION_WIDTH * feature_count, units)
        elif method == "bpn":
            feature_count *= hyperparameters.lags
        gate_width = units if method in ("bpn", "elman") else 4 * units
        for layer in range(hyperparameters.layers):
            for direction in self._directions:
                self._add_dense_shapes(f"{direction}{layer}", feature_count, gate_width)
                if method != "bpn":
                    self._shapes[f"{direction}{layer}.recurrent"] = units, gate_width
            feature_count = units * len(self._directions)
        self.head_inputs = feature_count
        self._add_dense_shapes("head", feature_count, output_count)
        self.size = sum(math.prod(shape) for shape in self._shapes.values())

    def initialize_weights(self) -> Array:
        """Return seeded weights. The head is 0, so an untrained net forecasts no change."""
        random = np.random.default_rng(self._hyperparameters.seed)
        parts = [
            random.normal(
                0, 0 if name.startswith("head") else shape[0] ** -0.5 if shape[1:] else _INITIAL_BIAS_DEVIATION, shape
            )
            for name, shape in self._shapes.items()
        ]
        return np.concatenate([part.ravel() for part in parts], dtype=np.float32)

    def forward(self, weights: Tensor, windows: Tensor, dropout: Tensor | None = None) -> Tensor:
        """From `windows` [series, window, lag, feature] to [series, window, output].

        `dropout` [layer, window, head input] multiplies each layer's output.
        """
        named_weights = unpack_weights(weights, self._shapes)
        method = self._hyperparameters.method
        signal = windows.flatten(2)[:, None] if method == "bpn" else windows.transpose(1, 2)
        if method == "cnn-lstm":
            patches = torch.nn.functional.pad(signal, (0, 0, 0, 0, _CONVOLUTION_WIDTH - 1, 0)).unfold(
                1, _CONVOLUTION_WIDTH, 1
            )
            signal = run_dense_layer(patches.flatten(3), named_weights["filters"], named_weights["filters.bias"]).relu()
        for layer in range(self._hyperparameters.layers):
            states = self._run_layer(named_weights, f"forward{layer}", signal)
            if method == "bilstm":  # backwards over the past window only
                backward = self._run_layer(named_weights, f"backward{layer}", signal.flip(1))
                # The head takes each direction's final state; another layer takes them lag by lag.
                states = torch.cat(
                    [states, backward if layer == self._hyperparameters.layers - 1 else backward.flip(1)], -1
                )
            signal = states if dropout is None else states * dropout[layer]
        return run_dense_layer(signal[:, -1], named_weights["head"], named_weights["head.bias"])

    def _run_layer(self, named_weights: dict[str, Tensor], name: str, signal: Tensor) -> Tensor:
        method = self._hyperparameters.method
        affine = (named_weights[name], named_weights[f"{name}.bias"])
        if method == "bpn":
            return run_dense_layer(signal, *affine).tanh()
        if method == "elman":
            return run_elman_layer(signal, *affine, named_weights[f"{name}.recurrent"], self._hyperparameters.fm_units)
        return run_gated_layer(
            "gru" if method == "gru" else "lstm", signal, *affine, named_weights[f"{name}.recurrent"]
        )

    def _add_dense_shapes(self, name: str, input_count: int, units: int) -> int:
        self._shapes |= {name: (input_count, units), f"{name}.bias": (units,)}
        return units
