"""Fitting a GARCH family with Student-t errors to each series' recent errors."""

import math
import warnings
from typing import Any

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.estimators import information_criteria
from tickcast.pipelines.settings.models import VolatilityFamily

from ..linear.fractional import fill_weights
from . import garch, likelihood

MIN_ERROR_COUNT = 100  # nonzero errors; fewer do not identify a GARCH
_MIN_CONSTANT_ERROR_COUNT = 10
_ORDERS = ((0, 0), (1, 0), (2, 0), (1, 1), (2, 1), (1, 2), (2, 2))  # lags of the squared error, and of the variance
_FAMILY_CODES = {"egarch": garch.EGARCH, "figarch": garch.FIGARCH, "garch-pq": garch.SECOND_ORDER}
_FIELDS = {
    "phi": "alpha",
    "d": "gamma",
    "sigma2": "omega",
}  # arch's parameter names that differ from the record's fields


def fit_windows(windows: list[Array], family: VolatilityFamily, rule: information_criteria.SelectionRule) -> Array:
    """Return one record of parameters per window. Its `scale` is 0 if the window has too few nonzero errors."""
    fits = np.zeros(len(windows), garch.PARAMETERS)
    for fit, window in zip(fits, windows, strict=True):
        if np.count_nonzero(window) >= (_MIN_CONSTANT_ERROR_COUNT if family == "constant" else MIN_ERROR_COUNT):
            errors = window.astype(np.float64)
            fit["scale"] = math.sqrt(errors @ errors / len(errors))
            fit["family"] = _FAMILY_CODES.get(family, garch.GJR)
            for name, value in _fit_family(errors / fit["scale"], family, rule).items():
                fit[name] = value
            if family == "figarch":
                fill_weights(min(fit["gamma"], 0.999), fit["weights"])
    return fits


def build_order_table(errors: Array, rule: information_criteria.SelectionRule) -> list[information_criteria.Candidate]:
    """Return each GARCH(p,q) up to (2,2) that converges, best first. `errors` have a mean square of 1."""
    candidates = []
    for p, q in _ORDERS:
        if result := _fit_with_arch(errors, vol="GARCH" if p else "Constant", p=p, q=q):
            terms = {_get_field_name(name): float(value) for name, value in result.params.items()}
            with warnings.catch_warnings(action="ignore"):
                standard_errors = np.sqrt(
                    np.diag(result.model.compute_param_cov(result.params.to_numpy(), robust=False))
                )
            tested_errors = dict(list(zip(terms, standard_errors.tolist(), strict=True))[1:-1])  # not omega or nu
            name = f"GARCH({p},{q})" if p else "constant"
            candidates.append(
                information_criteria.Candidate(
                    name, terms, tested_errors, result.loglikelihood, len(terms), len(errors)
                )
            )
    return information_criteria.rank_candidates(candidates, rule)


def _fit_family(errors: Array, family: VolatilityFamily, rule: information_criteria.SelectionRule) -> dict[str, float]:
    """Return the parameters by field name. `omega` is NaN if no optimizer converged."""
    failed_fit = {"omega": math.nan}
    if family == "constant":
        return {"omega": 1.0}
    if family == "garch-pq":
        return next((candidate.terms for candidate in build_order_table(errors, rule)), failed_fit)
    if family in ("gjr", "garch"):
        parameters, log_likelihood = likelihood.fit_garch(errors, leverage=family == "gjr")
        if math.isfinite(log_likelihood):
            return dict(zip(("omega", "alpha", "gamma", "beta", "nu"), parameters, strict=True))
    process = "GARCH" if family == "gjr" else family.upper()
    result = _fit_with_arch(errors, vol=process, o=int(family in ("gjr", "egarch")))
    return {_get_field_name(name): value for name, value in result.params.items()} if result else failed_fit


def _fit_with_arch(errors: Array, **process: Any) -> Any:
    """Return arch's result, or None if its optimizer did not converge."""
    from arch import arch_model  # takes seconds to load

    with warnings.catch_warnings(action="ignore"):
        result = arch_model(errors, mean="zero", dist="t", rescale=False, **process).fit(disp="off", show_warning=False)
    return result if result.convergence_flag == 0 else None


def _get_field_name(name: str) -> str:
    return _FIELDS.get(name, name.replace("[1]", "").replace("[2]", "2"))
