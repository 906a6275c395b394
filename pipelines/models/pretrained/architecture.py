"""The network in torch, for training. `inference` has the same computation as kernels."""

import numpy as np
import torch
from torch import Tensor, nn

from tickcast.pipelines.batches import Array

from . import layout
from .layout import CANDIDATE_COUNT, MEDIAN, OFFSETS, OUTPUT_GAIN, PRIOR_GAPS


def squash(inputs: Tensor) -> Tensor:
    """Near the identity for small inputs, and a square root for large ones."""
    return inputs.abs().add_(1).rsqrt_().mul_(inputs)


class ResidualNetwork(nn.Module):
    levels: Tensor
    prior_gaps: Tensor

    def __init__(self, state_size: int = layout.STATE_SIZE, hidden_size: int = layout.HIDDEN_SIZE) -> None:
        super().__init__()
        self.gru = nn.GRU(layout.RECURRENT_INPUT_COUNT, state_size, batch_first=True)
        self.from_state = nn.Linear(state_size, hidden_size, bias=False)
        self.from_context = nn.Linear(layout.CONTEXT_SIZE, hidden_size, bias=False)
        self.from_head = nn.Linear(layout.HEAD_ROW_COUNT * CANDIDATE_COUNT, hidden_size)
        self.hidden = nn.Linear(hidden_size, hidden_size)
        self.output = nn.Linear(hidden_size, layout.OUTPUT_SIZE)
        self.register_buffer("prior_gaps", torch.tensor(PRIOR_GAPS), persistent=False)
        self.register_buffer("levels", torch.tensor(layout.QUANTILE_LEVELS, dtype=torch.float32), persistent=False)
        nn.init.zeros_(self.output.weight)  # training starts from the ensemble's own forecast
        nn.init.zeros_(self.output.bias)

    def forward(
        self, recurrent: Tensor, context: Tensor, head: Tensor, steps: slice = slice(None)
    ) -> tuple[Tensor, Tensor]:
        """Return the points [sequence, step, horizon] and the quantiles [sequence, step, horizon, level].

        Both are offsets from the ensemble's point, in units of the scale. `recurrent` has every step of each
        sequence, and the other inputs only those of `steps`.
        """
        shared = self.from_state(self.gru(squash(recurrent))[0][:, steps]) + self.from_context(squash(context))
        first = (shared[:, :, None] + self.from_head(squash(head).flatten(-2))).relu()
        outputs = self.output(first + self.hidden(first).relu())
        gates, shift, raw = outputs.split([CANDIDATE_COUNT, 1, layout.QUANTILE_COUNT], -1)
        point = OUTPUT_GAIN * ((gates * head[..., OFFSETS, :]).sum(-1, keepdim=True) + shift)
        half = raw / 2
        gaps = self.prior_gaps * (half + (1 + half.square()).sqrt()).square()
        median = point + OUTPUT_GAIN * raw[..., MEDIAN, None]
        lower = median - gaps[..., :MEDIAN].flip(-1).cumsum(-1).flip(-1)
        return point[..., 0], torch.cat([lower, median + gaps[..., MEDIAN:].cumsum(-1)], -1)

    def _map_parameters(self) -> dict[str, Tensor]:
        """Views of the parameters, by the names and in the shapes of `layout.WEIGHT_SHAPES`."""
        return {
            "input_weights": self.gru.weight_ih_l0.T,
            "input_bias": self.gru.bias_ih_l0,
            "recurrent_weights": self.gru.weight_hh_l0.T,
            "recurrent_bias": self.gru.bias_hh_l0,
            "state_weights": self.from_state.weight.T,
            "context_weights": self.from_context.weight.T,
            "head_weights": self.from_head.weight.T.unflatten(0, (layout.HEAD_ROW_COUNT, CANDIDATE_COUNT)),
            "head_bias": self.from_head.bias,
            "hidden_weights": self.hidden.weight.T,
            "hidden_bias": self.hidden.bias,
            "output_weights": self.output.weight.T,
            "output_bias": self.output.bias,
        }

    def export_weights(self) -> dict[str, Array]:
        return {name: np.array(view.detach().cpu().numpy(), order="C") for name, view in self._map_parameters().items()}

    @torch.no_grad()
    def import_weights(self, weights: dict[str, Array]) -> None:
        for name, view in self._map_parameters().items():
            view.copy_(torch.tensor(weights[name]))
