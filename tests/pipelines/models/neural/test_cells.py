"""The cells against torch's modules, the definitions, and the compiled step."""

from itertools import combinations

import numpy as np
import pytest
import torch

from tickcast.pipelines.models.neural import residual_inference, residual_training, training
from tickcast.pipelines.models.neural.architectures import Architecture
from tickcast.pipelines.models.neural.recurrent import run_elman_layer, run_gated_layer
from tickcast.pipelines.settings.learners import Hyperparameters


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_a_gated_layer_matches_torch(cell):
    torch.manual_seed(0)
    reference, inputs = getattr(torch.nn, cell.upper())(3, 4), torch.randn(6, 5, 3)
    input_weights, recurrent, bias, recurrent_bias = (tensor.detach().t() for tensor in reference.parameters())
    if cell == "gru":
        padding = torch.ones(4, 4)  # these weights are ignored
        input_weights, recurrent = (
            torch.cat([input_weights[:, :8], padding[:3], input_weights[:, 8:]], 1),
            torch.cat([recurrent, padding], 1),
        )
        bias = torch.cat([bias[:8] + recurrent_bias[:8], recurrent_bias[8:], bias[8:]])
    else:
        bias = bias + recurrent_bias
    actual = run_gated_layer(cell, inputs[None], input_weights[None], bias[None], recurrent[None])[0]
    torch.testing.assert_close(actual, reference(inputs)[0])


def test_a_factorization_unit_sums_over_pairs_of_inputs_and_of_context():
    torch.manual_seed(0)
    inputs, input_weights, bias, recurrent = torch.randn(2, 4), torch.randn(4, 3), torch.randn(3), torch.randn(3, 3)
    hidden = torch.zeros(3)
    for row in inputs:
        terms = row[:, None] * input_weights, hidden[:, None] * recurrent
        sums = sum(tensor.sum(0) for tensor in terms)
        sums[0] = sum(a[0] * b[0] for tensor in terms for a, b in combinations(tensor, 2))
        hidden = (sums + bias).sigmoid()
    actual = run_elman_layer(inputs[None, :, None], input_weights[None], bias[None], recurrent[None], fm_units=1)
    torch.testing.assert_close(actual[0, -1, 0], hidden)


def test_a_stacked_bilstm_matches_torch():
    torch.manual_seed(0)
    reference, windows = torch.nn.LSTM(2, 3, 2, batch_first=True, bidirectional=True), torch.randn(5, 7, 2)
    parts = [part for w, u, b, c in reference.all_weights for part in (w.T, b + c, u.T)] + [
        torch.eye(6),
        torch.zeros(6),
    ]
    weights = torch.cat([part.flatten() for part in parts])
    actual = Architecture(Hyperparameters("bilstm", units=3, layers=2), 2, 6).forward(weights[None], windows[None])[0]
    torch.testing.assert_close(actual, torch.cat(list(reference(windows)[1][0][-2:]), 1))


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_the_compiled_step_matches_the_trained_net(cell):
    values = np.sin(np.arange(200.0))
    weights, is_live = residual_training.train_weights(
        cell, residual_training.initialize_weights(cell)[None], [values], residual_training.COLD_STEPS
    )
    named_weights = {name: torch.tensor(weights[name].copy()) for name in residual_inference.WEIGHTS.names}
    expected = residual_training.predict_residuals(
        cell, named_weights, torch.tensor(values, dtype=torch.float32)[None, None]
    )[0, 0]
    state, gates = np.zeros(1, residual_inference.ACTIVATIONS), np.zeros(residual_inference.GATE_WIDTH, np.float32)
    compiled = [
        residual_inference.predict_residual(cell == "lstm", weights[0], state[0], value, gates) for value in values
    ]
    assert is_live[0]
    np.testing.assert_allclose(compiled, expected, atol=1e-4)


def test_early_stopping_is_independent_per_series():
    def compute_losses(weights, step):
        return -weights[:, 0], torch.tensor([-float(step), 0.0 if step < 8 else -99.0])

    weights, loss = training.run_adam(np.zeros((2, 1), np.float32), compute_losses, [0.1] * 10, patience=3)
    np.testing.assert_allclose(weights[:, 0], [1, 0], atol=0.01)
    assert loss.tolist() == [-10, 0]
