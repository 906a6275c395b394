"""The types of the tuning parameters that `kinds` declares for the online regression and the expert weighting."""

from typing import NamedTuple


class RegressionTerms(NamedTuple):
    """One number per feature of the online regression, in kernel order. An innovation is an unexplained change."""

    drift: float = 0.0
    exact_profile: float = 0.0
    smooth_profile: float = 0.0
    recent_profile: float = 0.0
    lag1: float = 0.0  # the last two innovations
    lag2: float = 0.0
    fast: float = 0.0  # three exponential moving averages of the innovations
    medium: float = 0.0
    slow: float = 0.0


class ProfileRates(NamedTuple):
    """The smoothing rate of each seasonal profile, per cycle."""

    exact: float = 0.1
    smooth: float = 0.1
    recent: float = 0.3


class RegressionParameters(NamedTuple):
    prior: RegressionTerms  # the initial coefficients, and the target of the shrinkage
    penalties: RegressionTerms  # the ridge penalty of each coefficient
    profile_rates: ProfileRates = ProfileRates()
    effective_window: float = 300  # observations that the coefficients are estimated from
    drift_rate: float = 0.003  # smoothing rates, per observation
    level_rate: float = 0.035
    variance_rate: float = 0.04
    is_seasonal: bool = True


class WeightingParameters(NamedTuple):
    learning_rate: float  # of the exponential weights; 0.5 is Bayes' rule for normal errors
    effective_window: float  # outcomes that the regrets are summed over
    scale_window: float  # outcomes in the mean squared error that normalizes a loss
    overlap_exponent: float  # overlapping errors are correlated, so a loss is divided by the horizon to this power
