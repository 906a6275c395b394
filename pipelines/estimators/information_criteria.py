"""Order selection: the lowest information criterion among the candidates whose terms are all significant."""

import math
from typing import NamedTuple, get_args

from scipy.special import ndtri

from ..jit.compilation import kernel
from ..settings.models import Criterion

CRITERIA: tuple[Criterion, ...] = get_args(Criterion)


class SelectionRule(NamedTuple):
    """The selection settings as numbers, for kernels."""

    criterion: int  # index in CRITERIA
    critical_value: float  # minimum |z| of each term; 0 disables the test


def make_rule(criterion: Criterion = "bic", significance: float | None = None) -> SelectionRule:
    critical_value = -float(ndtri(significance / 2)) if significance else 0.0
    return SelectionRule(CRITERIA.index(criterion), critical_value)


@kernel
def compute_score(criterion: int, log_likelihood: float, parameter_count: int, n: int) -> float:
    """Return the AIC, BIC or Hannan-Quinn criterion. `criterion` is an index in CRITERIA."""
    return parameter_count * (2.0, math.log(n), 2 * math.log(math.log(n)))[criterion] - 2 * log_likelihood


@kernel
def is_term_significant(value: float, standard_error: float, critical_value: float) -> bool:
    return critical_value == 0 or abs(value) >= critical_value * standard_error


class Candidate(NamedTuple):
    """A row of an order table."""

    name: str
    terms: dict[str, float]
    standard_errors: dict[str, float]  # of the terms that must be significant
    log_likelihood: float
    parameter_count: int
    n: int

    def compute_score(self, criterion: int) -> float:
        return compute_score(criterion, self.log_likelihood, self.parameter_count, self.n)

    def is_significant(self, critical_value: float) -> bool:
        return all(
            is_term_significant(self.terms[name], error, critical_value) for name, error in self.standard_errors.items()
        )


def rank_candidates(candidates: list[Candidate], rule: SelectionRule) -> list[Candidate]:
    """Sort `candidates` by score, those that pass the significance tests first."""
    return sorted(
        candidates,
        key=lambda candidate: (
            not candidate.is_significant(rule.critical_value),
            candidate.compute_score(rule.criterion),
        ),
    )
