"""Finding the planned covariates at whose zero or nonzero value nothing is sold, such as `is_open` or `holiday`."""

import math

import numpy as np

from ..batches import Array
from ..jit.compilation import Record, kernel
from ..state.columns import define_record

# Evidence is the negative log-probability of the missed sales, had they been as likely as at the other value.
SUSPECTED_EVIDENCE = 1.5  # a period without a sale is not learned from
CONFIRMED_EVIDENCE = 4.5  # the forecast is 0
_DECAY = 0.98
_MAX_SALE_RATE = 0.05  # during closures, of a product that otherwise sells in every period
_REOPENING_SALE_COUNT = 2  # consecutive sales that disprove a closure

# One record for the periods in which a covariate is 0, and one for the others.
SALE_COUNTS = define_record(periods=np.float64, sales=np.float64, consecutive_sales=np.int64)


@kernel
def _compute_evidence(counts: Record, other_counts: Record) -> float:
    sale_probability = other_counts.sales / (other_counts.periods + 1)
    if counts.sales > _MAX_SALE_RATE * sale_probability**2 * counts.periods:
        return 0.0
    return -counts.periods * math.log1p(-sale_probability)


@kernel
def find_closure(all_counts: Array, values: Array, min_evidence: float) -> int:
    """Return the index of the covariate whose value gives the most evidence of a closure, or -1 if under the minimum.

    `all_counts` is SALE_COUNTS [covariate, is nonzero].
    """
    index = -1
    for c, value in enumerate(values):
        side = int(value != 0)
        evidence = _compute_evidence(all_counts[c, side], all_counts[c, 1 - side])
        if evidence > min_evidence and not math.isnan(value):
            index, min_evidence = c, evidence
    return index


@kernel
def count_period(all_counts: Array, values: Array, has_sale: bool) -> None:
    """A known closure is counted for its own covariate only, since it says nothing about the others."""
    closure = -1 if has_sale else find_closure(all_counts, values, CONFIRMED_EVIDENCE)
    for c, value in enumerate(values):
        if (closure < 0 or closure == c) and not math.isnan(value):
            side = int(value != 0)
            counts = all_counts[c, side]
            counts.consecutive_sales = counts.consecutive_sales + 1 if has_sale else 0
            if counts.consecutive_sales >= _REOPENING_SALE_COUNT and _compute_evidence(counts, all_counts[c, 1 - side]):
                counts.periods = counts.sales
            counts.periods = _DECAY * counts.periods + 1
            counts.sales = _DECAY * counts.sales + has_sale
