"""Multiplying a forecast of demand by the factor of its target period, in amounts that could be sold."""

import math

import numpy as np

from ..batches import Array
from ..intervals import hurdle
from ..jit.call_plan import CallPlan
from ..jit.compilation import Record, kernel
from ..state.columns import Columns


class DemandScaling:
    snapshot_key = "DemandScaling"

    def __init__(self) -> None:
        self.state = Columns(sales=hurdle.SALES)

    def plan_calls(
        self,
        calls: CallPlan,
        observations: Array,
        factors: Array,
        point: Array,
        width: Array,
        lower: Array,
        upper: Array,
    ) -> None:
        """Scale `point`, `width`, `lower` and `upper` in place. `observations` hold the demand as it was sold."""
        calls.add(_scale_forecasts, observations, factors, self.state.sales, point, width, lower, upper)


@kernel
def _round_bound(sales: Record, bound: float) -> float:
    return bound if sales.lot_size == 0 or sales.has_partial_lots else sales.lot_size * np.rint(bound / sales.lot_size)


@kernel
def _scale_forecasts(
    observations: Array, factors: Array, all_sales: Array, points: Array, widths: Array, lower: Array, upper: Array
) -> None:
    for i in range(len(observations)):
        sales = all_sales[observations[i].row]
        if observations[i].is_observed:
            hurdle.observe_demand(sales, observations[i].value)
        for k in range(points.shape[1]):
            point, width, factor = points[i, k], widths[i, k], factors[i, k]
            # The variance of counting lots grows with the factor, and the remaining variance with its square.
            is_counted = width > 0 and not sales.has_partial_lots
            count_fraction = min(sales.lot_size * point / width**2, 1.0) if is_counted else 0.0
            width_factor = math.sqrt(count_fraction * factor + (1 - count_fraction) * factor**2)
            points[i, k] = low = high = factor * point
            widths[i, k] = width_factor * width
            for j in range(lower.shape[2]):
                scaled_lower = max(factor * point + width_factor * (lower[i, k, j] - point), 0.0)
                scaled_upper = factor * point + width_factor * (upper[i, k, j] - point)
                lower[i, k, j] = low = min(low, _round_bound(sales, scaled_lower) if lower[i, k, j] else 0.0)
                upper[i, k, j] = high = max(high, _round_bound(sales, scaled_upper))
