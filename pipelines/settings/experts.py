"""The table of experts. A new expert is a module in `models/experts` and an entry here.

Entries name their class by path, so that validating settings does not import numba.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from .kinds import Kind

DEFAULT_PRIOR = 0.3  # initial weight of a requested expert that has none for the kind, such as a learner


@dataclass(frozen=True, kw_only=True)
class ExpertSpec:
    class_path: str  # `module:Class` in `models/experts`; entries with one path share one instance
    priors: Mapping[Kind, float]  # initial weight for each kind on which model `auto` runs this expert


# The stored weights follow the order of the entries.
EXPERT_SPECS = {
    "naive": ExpertSpec(
        class_path="naive:Naive",
        priors={"price": 1.0, "inflation": 0.1, "inventory": 0.3, "demand": 0.001},
    ),
    "arfima": ExpertSpec(
        class_path="arfima_net:ArfimaNet",
        priors={"price": 0.6, "inflation": 0.1, "inventory": 0.3, "demand": 0.005},
    ),
    "net": ExpertSpec(class_path="arfima_net:ArfimaNet", priors={}),
    "regression": ExpertSpec(
        class_path="regression:Regression",
        priors={"price": 0.3, "inflation": 1.0, "inventory": 1.0, "demand": 0.002},
    ),
    "base-effect": ExpertSpec(class_path="base_effect:BaseEffect", priors={"inflation": 1.0}),
    "intermittent": ExpertSpec(class_path="intermittent:Intermittent", priors={"demand": 1.0}),
    "long-run": ExpertSpec(class_path="intermittent:Intermittent", priors={"demand": 0.02}),
    "seasonal": ExpertSpec(
        class_path="seasonal:Seasonal",
        priors={"price": 0.02, "inflation": 0.01, "inventory": 0.02, "demand": 0.05},
    ),
    "seasonal-growth": ExpertSpec(
        class_path="seasonal:Seasonal",
        priors={"price": 0.02, "inflation": 0.05, "inventory": 0.1, "demand": 0.01},
    ),
    "earlier-cycles": ExpertSpec(
        class_path="seasonal:Seasonal",
        priors={"price": 0.02, "inflation": 0.01, "inventory": 0.02, "demand": 0.01},
    ),
}


def get_auto_priors(kind: Kind) -> dict[str, float]:
    """Return the experts of model `auto` for `kind`, with their initial weights."""
    return {name: spec.priors[kind] for name, spec in EXPERT_SPECS.items() if kind in spec.priors}
