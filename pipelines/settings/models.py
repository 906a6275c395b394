"""The model settings. The config, the command line and the Python API share these names."""

from typing import Literal, NamedTuple

from .experts import DEFAULT_PRIOR, EXPERT_SPECS, get_auto_priors
from .inputs import InputSettings
from .kinds import KINDS, Kind, KindTraits
from .learners import MODEL_SPECS, LearnerSettings
from .time import TimeSettings

Cell = Literal["lstm", "gru"]
VolatilityFamily = Literal["gjr", "garch", "egarch", "figarch", "garch-pq", "constant"]
Criterion = Literal["aic", "bic", "hq"]

MIN_FIT_OBSERVATIONS = 32  # observations before a series' first fit
MAX_HORIZON = 1000  # each horizon stores that many pending forecasts per series


class Model(NamedTuple):
    """A named model: its experts, and whether they are weighted or the last one that is ready is published."""

    experts: tuple[str, ...]
    weighted: bool = False
    cell: Cell | None = None
    volatility: VolatilityFamily | None = None


EXPERTS = (*EXPERT_SPECS, *MODEL_SPECS)
INPUT_EXPERT = "gru"  # joins `auto` to read `ohlc` and `indicators`, unless `experts` names a learner

MODELS = {
    "auto": Model((), weighted=True),
    "naive": Model(("naive",)),
    "arfima": Model(("naive", "arfima"), volatility="constant"),
    "arfima-garch": Model(("naive", "arfima")),
    "arfima-lstm": Model(("naive", "arfima", "net"), cell="lstm"),
    "arfima-gru": Model(("naive", "arfima", "net"), cell="gru"),
    **{name: Model(("naive", name)) for name in MODEL_SPECS},
}


class Settings(TimeSettings, frozen=True, kw_only=True):
    kind: Kind
    horizons: tuple[int, ...] = (1,)
    levels: tuple[float, ...] = (0.68, 0.95, 0.99)
    model: str = "auto"
    experts: tuple[str, ...] | None = None
    network: Literal["adapted", "pretrained", "off"] = "adapted"
    weights: str | None = None  # a file from `tickcast train`; None for the shipped weights
    holidays: str | None = None
    cell: Cell = "gru"
    volatility: VolatilityFamily = "gjr"
    criterion: Criterion = "bic"
    significance: float | None = None
    window_tests: bool = False
    learner: LearnerSettings = LearnerSettings()
    inputs: InputSettings = InputSettings()
    threshold: float | None = None
    threshold_quantile: float | None = None
    risk_level: float | None = None
    below: float | dict[str, float] | None = None
    lead_time: int | None = None
    service_levels: tuple[float, ...] = (0.5, 0.9, 0.95, 0.99)

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self.model in MODELS, f"model: {self.model!r} is unknown; use one of {', '.join(MODELS)}")
        for name in self.experts or ():
            _require(name in EXPERTS, f"experts: {name!r} is unknown; choose among {', '.join(EXPERTS)}")
        _require(self.experts is None or self.model == "auto", 'experts: only model "auto" takes them; remove one key')
        _require(
            _is_ascending(self.horizons, 0, MAX_HORIZON + 1),
            f"horizons: list whole numbers from 1 to {MAX_HORIZON} in ascending order, such as [1, 5]",
        )
        _require(
            _is_ascending(self.levels, 0, 1),
            "levels: list shares between 0 and 1 in ascending order, such as [0.68, 0.95]",
        )
        _require(self.significance is None or 0 < self.significance < 1, "significance: give a level such as 0.05")
        _require(self.threshold is None or self.threshold > 0, "threshold: give a return above 0, such as 0.006")
        _require(
            self.threshold_quantile is None or 0 < self.threshold_quantile < 1,
            "threshold_quantile: give a share between 0 and 1, such as 0.8",
        )
        _require(
            self.threshold is None or self.threshold_quantile is None,
            "threshold: remove it or threshold_quantile; a stream has one filter",
        )
        _require(
            not (self.learner.residuals and any(MODEL_SPECS[name].ssa for name in self.learners)),
            "learner: the SSA models cannot learn residuals; remove residuals, or choose a model such as lstm",
        )
        _require(self.weights is None or self.has_network, 'weights: only model "auto" with its network reads them')
        if self.holidays is not None:
            _require(self.model == "auto", 'holidays: only model "auto" reads them; remove one key')
            _check_holidays(self.holidays)
        self._check_outputs()

    @property
    def traits(self) -> KindTraits:
        return KINDS[self.kind]

    @property
    def has_network(self) -> bool:
        """Whether the pretrained network corrects the ensemble."""
        return MODELS[self.model].weighted and self.network != "off"

    @property
    def has_realized_volatility(self) -> bool:
        """Whether the variance within bars corrects the spread. After a threshold filter, a bar is not a whole step."""
        is_enabled = self.inputs.ohlc is not False and not self.is_filtered
        return is_enabled and self.traits.is_traded and MODELS[self.model].weighted

    def select_core(self, horizons: tuple[int, ...]) -> Settings:
        """Return settings for `horizons` with only what the network's inputs depend on, and nothing to train."""
        return Settings(
            kind=self.kind,
            horizons=horizons,
            experts=tuple(name for name in self.expert_priors if name in get_auto_priors(self.kind)),
            network="pretrained",
            holidays=self.holidays,
            timezone=self.timezone,
            season=self.season,
            every=self.every,
            calendar=self.calendar,
        )

    def _check_outputs(self) -> None:
        for kind, traits in KINDS.items():
            if (key := traits.risk_setting) and getattr(self, key) is not None:
                _require(traits is self.traits, f'{key}: only kind "{kind}" has it; remove it')
        _require(
            self.risk_level is None or 0.5 < self.risk_level < 1,
            "risk_level: give a share between 0.5 and 1, such as 0.99",
        )
        _require(
            self.lead_time is None or 1 <= self.lead_time <= MAX_HORIZON,
            f"lead_time: give a number of periods from 1 to {MAX_HORIZON}",
        )
        _require(
            _is_ascending(self.service_levels, 0, 1),
            "service_levels: list shares between 0 and 1 in ascending order, such as [0.9, 0.95]",
        )

    @property
    def is_filtered(self) -> bool:
        """Whether only the ticks that exceed a volatility threshold are observations."""
        return bool(self.threshold or self.threshold_quantile)

    @property
    def needs_totals(self) -> bool:
        """Whether each tick must be a whole period's demand, because no bars sum the ticks."""
        return self.traits.is_flow and not self.every

    @property
    def expert_priors(self) -> dict[str, float]:
        """The model's experts and their initial weights. The naive expert is always included, as the fallback."""
        auto_priors = get_auto_priors(self.kind)
        names = self.experts or MODELS[self.model].experts or auto_priors
        needs_learner = self.inputs.ohlc or self.inputs.indicators
        if self.model == "auto" and needs_learner and MODEL_SPECS.keys().isdisjoint(names):
            names = (*names, INPUT_EXPERT)
        if self.learner.residuals and not MODEL_SPECS.keys().isdisjoint(names):
            names = ("arfima", *names)
        return {name: auto_priors.get(name, DEFAULT_PRIOR) for name in ("naive", *names)}

    @property
    def learners(self) -> tuple[str, ...]:
        """The experts that are learned models."""
        return tuple(name for name in self.expert_priors if name in MODEL_SPECS)

    @property
    def has_covariate_model(self) -> bool:
        return self.model == "auto" and self.inputs.has_covariates

    @property
    def reads_inputs(self) -> bool:
        return bool(self.learners) or self.has_covariate_model

    @property
    def covariate_fields(self) -> tuple[str, ...]:
        """The fields to read from each tick for `inputs`."""
        return self.inputs.fields + self.inputs.planned_fields(self.horizons)


def _check_holidays(region: str) -> None:
    import holidays  # slow to import

    country, _, subdivision = region.partition("-")
    subdivisions = holidays.list_supported_countries().get(country)
    if subdivisions is None:
        raise ValueError(f'holidays: {region!r} is unknown; give an ISO 3166 code, such as "US" or "DE-BY"')
    if subdivision and subdivision not in subdivisions:
        raise ValueError(
            f"holidays: {country} has no subdivision {subdivision!r}; it has {', '.join(subdivisions) or 'none'}"
        )


def _is_ascending(values: tuple[float, ...], lower_limit: float, upper_limit: float) -> bool:
    chain = (lower_limit, *values, upper_limit)
    return bool(values) and all(chain[k] < chain[k + 1] for k in range(len(chain) - 1))


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)
