"""Running tests on standardized one-step errors: Ljung-Box, McLeod-Li for ARCH effects, and Jarque-Bera."""

import math

import numpy as np
from scipy.special import chdtrc

from ..batches import Array
from ..estimators import moments
from ..jit.call_plan import CallPlan
from ..jit.compilation import Record, kernel
from ..state.columns import Columns, define_record

_LAG_COUNT = 10  # the customary number for a Ljung-Box test of nonseasonal data
_MAX_RESIDUAL = 100.0  # clipping lets the effect of a single outlier decay

_CORRELOGRAM = define_record(
    moments=moments.MOMENTS, latest=(np.float64, (_LAG_COUNT,)), products=(np.float64, (_LAG_COUNT,))
)


class ResidualTests:
    snapshot_key = "ResidualTests"

    def __init__(self) -> None:
        self.state = Columns(correlograms=(_CORRELOGRAM, (2,)))  # of the residuals, and of their squares

    def plan_calls(self, calls: CallPlan, observations: Array, residuals: Array) -> None:
        calls.add(_update_correlograms, observations, residuals, self.state.correlograms)

    def compute_diagnostics(self, rows: Array) -> dict[str, Array]:
        residual_correlograms, square_correlograms = self.state.correlograms[rows].T
        moment_statistics, n = (
            moments.describe_moments(residual_correlograms["moments"]),
            moments.compute_effective_size(residual_correlograms["moments"]),
        )
        report = {f"residual_{name}": column for name, column in moment_statistics.items()}
        report["autocorrelation"] = _compute_autocorrelation(residual_correlograms)
        for name, statistic, degrees_of_freedom in (
            ("ljung_box", _compute_portmanteau(report["autocorrelation"], n), _LAG_COUNT),
            ("arch_effect", _compute_portmanteau(_compute_autocorrelation(square_correlograms), n), _LAG_COUNT),
            (
                "jarque_bera",
                n / 6 * (moment_statistics["skewness"] ** 2 + (moment_statistics["kurtosis"] - 3) ** 2 / 4),
                2,
            ),
        ):
            report[name], report[f"{name}_p"] = statistic, chdtrc(degrees_of_freedom, statistic)
        return report


def _compute_autocorrelation(correlograms: Array) -> Array:
    weight, mean, m2 = (correlograms["moments"][name][:, None] for name in ("weight", "mean", "m2"))
    return (correlograms["products"] - (weight - np.arange(1, _LAG_COUNT + 1)) * mean**2) / m2


def _compute_portmanteau(autocorrelation: Array, n: Array) -> Array:
    statistic = n * (n + 2) * (autocorrelation**2 / (n[:, None] - np.arange(1, _LAG_COUNT + 1))).sum(axis=1)
    return np.where(n > _LAG_COUNT, statistic, np.nan)


@kernel
def _add_value(correlogram: Record, x: float) -> None:
    decay = moments.add_value(correlogram.moments, x)
    for lag in range(_LAG_COUNT):
        correlogram.products[lag] = decay * correlogram.products[lag] + x * correlogram.latest[lag]
    for lag in range(_LAG_COUNT - 1, 0, -1):
        correlogram.latest[lag] = correlogram.latest[lag - 1]
    correlogram.latest[0] = x


@kernel
def _update_correlograms(observations: Array, residuals: Array, correlograms: Array) -> None:
    for i, residual in enumerate(residuals):
        if not math.isnan(residual):
            residual = min(max(residual, -_MAX_RESIDUAL), _MAX_RESIDUAL)
            _add_value(correlograms[observations[i].row, 0], residual)
            _add_value(correlograms[observations[i].row, 1], residual**2)
