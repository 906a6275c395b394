"""The `inputs` table of the settings."""

import msgspec

MAX_COVARIATES = 64  # per key; each is a stored channel of every series


class InputSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """None leaves a key at its model's default."""

    ohlc: bool | None = None
    indicators: bool | None = None
    fields: tuple[str, ...] = ()  # of the tick itself
    series: tuple[str, ...] = ()  # other series in the same partition
    planned: tuple[str, ...] = ()  # fields known in advance: NAME for this period, NAME+h for the one h ahead
    lag_dates: bool = True
    screen: bool = False

    def __post_init__(self) -> None:
        for key in ("fields", "series", "planned"):
            names = getattr(self, key)
            if "" in names or len(set(names)) < len(names) or len(names) > MAX_COVARIATES:
                raise ValueError(f"{key}: list up to {MAX_COVARIATES} names, each once")
        if duplicates := set(self.fields) & set(self.planned):
            raise ValueError(f"planned: {min(duplicates)!r} is also in fields; remove it there")

    @property
    def has_covariates(self) -> bool:
        return bool(self.fields or self.series or self.planned)

    def planned_fields(self, horizons: tuple[int, ...]) -> tuple[str, ...]:
        return tuple(field for name in self.planned for field in (name, *(f"{name}+{h}" for h in horizons)))
