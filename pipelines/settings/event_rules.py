"""The event types and their settings. docs/events.md describes both."""

import msgspec

EVENT_TYPES = ("drift", "outside_interval", "volatility", "stale", "refit_failed")
DRIFT, OUTSIDE, VOLATILITY, STALE, REFIT = range(5)

SEVERITIES = ("none", "info", "warning")
NONE, INFO, WARNING = range(3)

_MAX_COUNT = 1_000_000  # of observations or steps; beyond any practical use


class EventRules(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    cooldown: int = 20
    stale_steps: float = 3.0
    volatility_ratio: float = 3.0
    volatility_limit: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.cooldown <= _MAX_COUNT:
            raise ValueError(f"cooldown: give a number of observations from 0 to {_MAX_COUNT:,}")
        if not 1 <= self.stale_steps <= _MAX_COUNT:
            raise ValueError(f"stale_steps: give a number of steps from 1 to {_MAX_COUNT:,}")
        if not self.volatility_ratio > 1:
            raise ValueError("volatility_ratio: give a multiple of the usual volatility above 1, such as 3")
        if self.volatility_limit is not None and not self.volatility_limit > 0:
            raise ValueError("volatility_limit: give a standard deviation above 0, in the input's units")
