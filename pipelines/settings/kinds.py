"""What differs between the kinds of series. Other code reads these traits, and never compares a kind's name."""

import math
from dataclasses import dataclass
from typing import Literal

from .expert_parameters import ProfileRates, RegressionParameters, RegressionTerms, WeightingParameters

Kind = Literal["price", "inflation", "inventory", "demand"]


@dataclass(frozen=True, kw_only=True)
class KindTraits:
    risk_setting: str | None = None  # the key of the optional output that only this kind has

    # Ticks are trades: they carry ids, may share a time, are never revised, and aggregate to OHLC bars.
    is_traded: bool = False
    # A value measures a level at one time, so a bar takes the last value and a second one is a revision.
    is_level: bool = False
    # A value is a quantity per period: it is never negative, a bar takes the sum, and an empty bar is zero.
    is_flow: bool = False
    # Values are rates in percent, so the Box-Cox transform applies to 1 + x / 100.
    is_percentage: bool = False

    # The tuning of the models. The experts' initial weights are in `experts.EXPERT_SPECS`.
    regression: RegressionParameters
    weighting: WeightingParameters
    prior_spread: float  # the one-step standard deviation over the level, until the value first changes
    has_relative_errors: bool = False  # the errors scale with the level
    max_change_scales: float = 8.0  # models learn from changes winsorized at this multiple of their running RMS

    @property
    def is_revisable(self) -> bool:
        """Whether a later tick may replace the value of a past period."""
        return not self.is_traded


KINDS: dict[Kind, KindTraits] = {
    "price": KindTraits(
        is_traded=True,
        risk_setting="risk_level",
        has_relative_errors=True,
        prior_spread=0.02,
        weighting=WeightingParameters(learning_rate=0.3, effective_window=1000, scale_window=50, overlap_exponent=1.0),
        # The prior is a random walk.
        regression=RegressionParameters(
            prior=RegressionTerms(),
            penalties=RegressionTerms(
                drift=50,
                exact_profile=1,
                smooth_profile=1,
                recent_profile=1,
                lag1=100,
                lag2=100,
                fast=100,
                medium=30,
                slow=0.5,
            ),
            effective_window=2000,
            drift_rate=0.001,
            is_seasonal=False,
        ),
    ),
    "inflation": KindTraits(
        is_level=True,
        is_percentage=True,
        prior_spread=0.1,
        weighting=WeightingParameters(learning_rate=0.5, effective_window=170, scale_window=12, overlap_exponent=0.6),
        # Inflation is persistent, and its regimes and seasonality change within a decade.
        regression=RegressionParameters(
            prior=RegressionTerms(
                drift=0.9, exact_profile=0.25, smooth_profile=0.6, lag1=0.05, lag2=-0.05, fast=0.1, medium=0.1
            ),
            penalties=RegressionTerms(
                drift=100,
                exact_profile=8,
                smooth_profile=8,
                recent_profile=4,
                lag1=40,
                lag2=40,
                fast=40,
                medium=40,
                slow=40,
            ),
            profile_rates=ProfileRates(exact=0.08, smooth=0.3, recent=0.18),
            effective_window=140,
            drift_rate=0.006,
            level_rate=0.12,
            variance_rate=0.1,
        ),
    ),
    "inventory": KindTraits(
        is_level=True,
        risk_setting="below",
        prior_spread=0.05,
        weighting=WeightingParameters(learning_rate=0.3, effective_window=170, scale_window=20, overlap_exponent=1.0),
        # Changes are positively autocorrelated, and the level reverts to its seasonal mean.
        regression=RegressionParameters(
            prior=RegressionTerms(
                drift=1.05,
                exact_profile=0.45,
                smooth_profile=0.55,
                lag1=0.25,
                lag2=0.05,
                fast=0.4,
                medium=-0.1,
                slow=-0.3,
            ),
            penalties=RegressionTerms(
                drift=100,
                exact_profile=4,
                smooth_profile=4,
                recent_profile=4,
                lag1=35,
                lag2=35,
                fast=35,
                medium=35,
                slow=35,
            ),
        ),
    ),
    "demand": KindTraits(
        is_flow=True,
        risk_setting="lead_time",
        max_change_scales=math.inf,  # a burst of demand is not a level shift
        prior_spread=1.0,
        weighting=WeightingParameters(learning_rate=0.18, effective_window=200, scale_window=40, overlap_exponent=0.2),
        # Most of an innovation is reversed in the next period.
        regression=RegressionParameters(
            prior=RegressionTerms(drift=1, exact_profile=0.4, smooth_profile=0.4, lag1=-0.3, fast=-0.5, medium=-0.3),
            penalties=RegressionTerms(
                drift=10, exact_profile=4, smooth_profile=4, recent_profile=4, lag1=5, lag2=5, fast=2, medium=1, slow=1
            ),
            effective_window=500,
        ),
    ),
}
