"""Muon for weight matrices, and Adam for biases.

The candidates are nearly collinear, and Muon's orthogonalised steps cope with that better than Adam's. torch's own Muon
orthogonalises in bfloat16, for which most processors have no instructions.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ_STEPS = 5
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315  # Jordan's (2024) coefficients of that iteration
_ADAM_STEP_SIZE = 0.2  # the root mean square of a typical Adam step, so that both take one learning rate


def _orthogonalize(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-9)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC), matrix, beta=_LINEAR)
    return matrix


class MuonOptimizer:
    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        parameters = list(parameters)
        self._momenta = {matrix: torch.zeros_like(matrix) for matrix in parameters if matrix.ndim == 2}
        self._adam = torch.optim.Adam([bias for bias in parameters if bias.ndim == 1], betas=(0.9, 0.98), fused=True)
        self._weight_decay = weight_decay

    @torch.no_grad()
    def apply_gradients(self, learning_rate: float) -> None:
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
        for matrix, momentum in self._momenta.items():
            assert matrix.grad is not None
            momentum.lerp_(matrix.grad, 1 - _MOMENTUM)
            direction = _orthogonalize(matrix.grad.lerp(momentum, _MOMENTUM))
            matrix.mul_(1 - learning_rate * self._weight_decay)
            matrix.sub_(direction, alpha=learning_rate * _ADAM_STEP_SIZE * max(matrix.shape) ** 0.5)
