"""The demo's data: real series that ship in `arch`, and a simulated inventory."""

from typing import Any

import numpy as np
from arch.data import core_cpi, sp500, wti

from tickcast.pipelines.batches import TIME, Array, Ticks
from tickcast.pipelines.settings.kinds import Kind

_INVENTORY_DAYS = 2000


def load_demo_series() -> dict[str, tuple[Kind, Ticks]]:
    """Return the kind and the ticks of each stream, by name."""
    datasets: dict[str, tuple[Kind, str, Any]] = {
        "oil": ("price", "WTI", wti.load()["DCOILWTICO"]),
        "stocks": ("price", "S&P 500", sp500.load()["Close"]),
        "inflation": ("inflation", "US core CPI", core_cpi.load()["CPILFESL"]),
    }
    streams = {}
    for stream, (kind, name, column) in datasets.items():
        observed = column.dropna()
        streams[stream] = kind, _make_ticks(name, observed.index.to_numpy(), observed.to_numpy())
    stock = simulate_chaotic_inventory(_INVENTORY_DAYS)
    streams["inventory"] = (
        "inventory",
        _make_ticks("simulated stock", np.datetime64("2013-01-01") + np.arange(_INVENTORY_DAYS), stock),
    )
    return streams


def simulate_chaotic_inventory(length: int) -> Array:
    """The centred stock level of a chaotic supply-chain map, after Lei et al. (2023)."""
    x, y, z = 1.0, 0.12, 0.13
    stock = np.empty(length)
    for t in range(length):
        stock[t] = z
        supply = 0.11 + 0.35 * z
        x, y, z = supply, 0.38 * supply + 0.72 * y * z, 1 - x - y + z
    return stock


def _make_ticks(name: str, times: Array, values: Array) -> Ticks:
    return Ticks(np.full(len(values), name, object), times.astype(TIME), values.astype(float))
