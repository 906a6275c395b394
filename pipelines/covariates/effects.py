"""What each covariate has added to a series' forecasts, for `diagnostics()`."""

import numpy as np

from ..batches import Array
from ..jit.call_plan import CallPlan
from ..jit.compilation import kernel
from ..state.columns import Columns, define_record

_RATE = 0.01
_EFFECT = define_record(latest=np.float64, mean_square=np.float64)


class CovariateEffects:
    snapshot_key = "CovariateEffects"

    def __init__(self, names: tuple[str, ...], horizon_count: int) -> None:
        self._names = names
        self.state = Columns(effects=(_EFFECT, (horizon_count, len(names))))

    def plan_calls(
        self, calls: CallPlan, observations: Array, point: Array, shifts: Array, factors: Array, own_factors: Array
    ) -> None:
        """`point` includes the `shifts`, and is not yet multiplied by the `factors`."""
        calls.add(_record_effects, observations, point, shifts, factors, own_factors, self.state.effects)

    def get_diagnostics(self, rows: Array, horizons: slice | Array, units: Array) -> dict[str, Array]:
        effects, report = self.state.effects[rows][:, horizons], {}
        for c, name in enumerate(self._names):
            report[f"effect:{name}"] = effects["latest"][..., c] * units[:, None]
            report[f"rms_effect:{name}"] = np.sqrt(effects["mean_square"][..., c]) * units[:, None]
        return report


@kernel
def _record_effects(
    observations: Array, points: Array, shifts: Array, factors: Array, own_factors: Array, effects: Array
) -> None:
    for i in range(len(observations)):
        observation = observations[i]
        for k in range(points.shape[1]):
            for c in range(shifts.shape[2]):
                effect, own_factor = effects[observation.row, k, c], 1.0
                if c < own_factors.shape[2]:
                    own_factor = own_factors[i, k, c]
                if own_factor:
                    effect.latest = factors[i, k] * (points[i, k] - (points[i, k] - shifts[i, k, c]) / own_factor)
                else:
                    effect.latest = -points[i, k]
                if observation.is_observed:
                    effect.mean_square += max(_RATE, 1 / observation.count) * (effect.latest**2 - effect.mean_square)
