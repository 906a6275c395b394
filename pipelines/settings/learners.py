"""The `learner` table of the settings, and the parts that each named model is composed of."""

from itertools import product
from typing import Literal, NamedTuple

import msgspec

LearnerMethod = Literal["lstm", "gru", "bilstm", "cnn-lstm", "elman", "bpn", "elm", "forest"]

MAX_CANDIDATES = 64  # of a grid search; each is trained at every refit

_RANGES = {
    "units": (1, 512),
    "layers": (1, 8),
    "lags": (1, 256),
    "fm_units": (0, 512),
    "dropout": (0, 0.9),
    "batch": (1, 4096),
    "steps": (1, 100_000),
    "learning_rate": (1e-6, 1),
    "trees": (1, 500),
    "leaves": (2, 4096),
    "patience": (1, 100_000),
    "history": (64, 100_000),
    "seed": (0, 2**32 - 1),
    "fuzzy_span": (2, 30),
    "ssa_window": (3, 16),
}

GPU_SPEEDUP = 100  # of training a net, as job sizes assume it


class Hyperparameters(NamedTuple):
    """The complete configuration of one learner. A grid search chooses among several."""

    method: LearnerMethod
    units: int = 16
    layers: int = 1
    lags: int = 12
    fm_units: int = 0
    dropout: float = 0.0
    batch: int = 64
    steps: int = 300
    learning_rate: float = 0.02
    trees: int = 20
    leaves: int = 32
    patience: int = 100
    seed: int = 0


class ModelSpec(NamedTuple):
    """A named model: its learner, its preprocessing and its outputs."""

    hyperparameters: Hyperparameters
    ssa: bool = False  # one learner for each SSA group, summed
    fuzzy: bool = False  # the outputs are a center and a width
    ohlc: bool = False  # this and `indicators` are the default inputs for a price
    indicators: bool = False


MODEL_SPECS = {
    "lstm": ModelSpec(Hyperparameters("lstm")),
    "gru": ModelSpec(Hyperparameters("gru")),
    "bilstm": ModelSpec(Hyperparameters("bilstm")),
    "cnn-lstm": ModelSpec(Hyperparameters("cnn-lstm")),
    "deep-lstm": ModelSpec(Hyperparameters("lstm", layers=3)),
    "elman": ModelSpec(Hyperparameters("elman", units=10, lags=5, learning_rate=0.08), ohlc=True),
    "fm-elman": ModelSpec(Hyperparameters("elman", units=10, lags=5, learning_rate=0.08, fm_units=3), ohlc=True),
    "bpn": ModelSpec(Hyperparameters("bpn", lags=5)),
    "elm": ModelSpec(Hyperparameters("elm", units=30, lags=5)),
    "random-forest": ModelSpec(Hyperparameters("forest", lags=5)),
    "ssa-lstm": ModelSpec(Hyperparameters("lstm"), ssa=True),
    "ssa-gru": ModelSpec(Hyperparameters("gru"), ssa=True),
    "fuzzy-bpn": ModelSpec(Hyperparameters("bpn", lags=5), fuzzy=True, indicators=True),
    "fuzzy-lstm": ModelSpec(Hyperparameters("lstm", layers=2, lags=5, dropout=0.1), fuzzy=True, indicators=True),
    "fuzzy-elm": ModelSpec(Hyperparameters("elm", units=30, lags=5), fuzzy=True, indicators=True),
    "fuzzy-rf": ModelSpec(Hyperparameters("forest", lags=5), fuzzy=True, indicators=True),
}

_NET_KEYS = ("units", "layers", "lags", "dropout", "batch", "steps", "learning_rate")
_KEYS_BY_METHOD = {"elman": (*_NET_KEYS, "fm_units"), "elm": ("units", "lags"), "forest": ("lags", "trees", "leaves")}


class Grid(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    units: tuple[int, ...] = ()
    layers: tuple[int, ...] = ()
    lags: tuple[int, ...] = ()
    fm_units: tuple[int, ...] = ()
    dropout: tuple[float, ...] = ()
    batch: tuple[int, ...] = ()
    steps: tuple[int, ...] = ()
    learning_rate: tuple[float, ...] = ()
    trees: tuple[int, ...] = ()
    leaves: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        candidate_count = 1
        for key, values in msgspec.structs.asdict(self).items():
            candidate_count *= len(values) or 1
            for value in values:
                _check_range(key, value)
            if candidate_count > MAX_CANDIDATES:
                raise ValueError(f"{key}: the grid has over {MAX_CANDIDATES} combinations; list fewer values")


class LearnerSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """None leaves a key at its model's default."""

    units: int | None = None
    layers: int | None = None
    lags: int | None = None
    fm_units: int | None = None
    dropout: float | None = None
    batch: int | None = None
    steps: int | None = None
    learning_rate: float | None = None
    trees: int | None = None
    leaves: int | None = None
    patience: int | None = None
    seed: int = 0
    history: int = 1024
    residuals: bool = False
    fuzzy_span: int = 5
    ssa_window: int = 10
    grid: Grid = Grid()

    def __post_init__(self) -> None:
        for key in _RANGES:
            if (value := getattr(self, key)) is not None:
                _check_range(key, value)
        if self.history < (min_history := 2 * max(self.grid.lags or [self.lags or 0]) + 2 * self.ssa_window):
            raise ValueError(f"history: it is too short for the lags; give {min_history} or more")

    def list_candidates(self, spec: ModelSpec) -> list[Hyperparameters]:
        """Return every combination of the grid's keys that apply to `spec`. Grid values override single values."""
        overrides = {key: value for key in Hyperparameters._fields if (value := getattr(self, key, None)) is not None}
        keys = _KEYS_BY_METHOD.get(spec.hyperparameters.method, _NET_KEYS)
        axes = {key: values for key in keys if (values := getattr(self.grid, key))}
        changes = (overrides | dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
        return [spec.hyperparameters._replace(**change) for change in changes]


def _check_range(key: str, value: float) -> None:
    low, high = _RANGES[key]
    if not low <= value <= high:
        raise ValueError(f"{key}: {value} is out of range; give from {low:,} to {high:,}")
