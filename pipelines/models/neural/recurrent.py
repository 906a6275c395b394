"""Recurrent cells in torch, with a leading series axis: each series has its own weights."""

import torch
from torch import Tensor

from tickcast.pipelines.settings.models import Cell


def run_gated_layer(cell: Cell, inputs: Tensor, input_weights: Tensor, bias: Tensor, recurrent: Tensor) -> Tensor:
    """Return the states of an LSTM or GRU over `inputs` [series, step, sequence, feature], from a zero state.

    Both have four gates, in torch's order. A GRU keeps its candidate's recurrent part and input part apart.
    """
    units = recurrent.shape[1]
    if cell == "gru":
        gate = torch.arange(4 * units, device=inputs.device) // units
        input_weights = input_weights * (gate != 2)
        recurrent = recurrent * (gate != 3)
    hidden = cell_state = inputs.new_zeros(len(inputs), inputs.shape[2], units)
    states = []
    for projection in run_dense_layer(inputs, input_weights, bias).unbind(1):
        gates = torch.baddbmm(projection, hidden, recurrent)
        if cell == "lstm":
            input_gate, forget_gate, _, output_gate = gates.sigmoid().chunk(4, -1)
            cell_state = torch.addcmul(forget_gate * cell_state, input_gate, _tanh(gates[..., 2 * units : 3 * units]))
            hidden = output_gate * cell_state.tanh()
        else:
            reset, update, _, _ = gates.sigmoid().chunk(4, -1)
            _, _, recurrent_term, input_term = gates.chunk(4, -1)
            hidden = torch.lerp(torch.addcmul(input_term, reset, recurrent_term).tanh(), hidden, update)
        states.append(hidden)
    return torch.stack(states, 1)


def run_elman_layer(inputs: Tensor, input_weights: Tensor, bias: Tensor, recurrent: Tensor, fm_units: int) -> Tensor:
    """Like `run_gated_layer`, for sigmoid units, of which the first `fm_units` are factorization machines."""
    hidden = inputs.new_zeros(len(inputs), inputs.shape[2], recurrent.shape[1])
    projections = _compute_unit_sums(inputs.flatten(1, 2), input_weights, fm_units) + bias[:, None]
    states = []
    for projection in projections.unflatten(1, inputs.shape[1:3]).unbind(1):
        hidden = (projection + _compute_unit_sums(hidden, recurrent, fm_units)).sigmoid()
        states.append(hidden)
    return torch.stack(states, 1)


def run_dense_layer(inputs: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    """Return `inputs` [series, ..., feature] @ `weights` [series, feature, unit] + `bias` [series, unit]."""
    return torch.baddbmm(bias[:, None], inputs.flatten(1, -2), weights).unflatten(1, inputs.shape[1:-1])


def _compute_unit_sums(inputs: Tensor, weights: Tensor, fm_units: int) -> Tensor:
    """Return weighted sums; for a factorization unit, the sum over all pairs of weighted inputs (Rendle, 2010)."""
    sums = inputs @ weights
    if not fm_units:
        return sums
    pairs = (sums[..., :fm_units].square() - inputs.square() @ weights[..., :fm_units].square()) / 2
    return torch.cat([pairs, sums[..., fm_units:]], -1)


def _tanh(strided: Tensor) -> Tensor:
    return strided.contiguous().tanh()  # the vectorized CPU kernel needs contiguous memory
