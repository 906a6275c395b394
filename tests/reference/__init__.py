"""Figures computed in R, and the series they were computed from. README.md beside this file says how."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from arch.data import core_cpi, sp500, wti

_HERE = Path(__file__).parent


def figures(name):
    return json.loads((_HERE / f"{name}.json").read_text())


@cache
def series(name):
    if name == "core_cpi_yoy":
        index = core_cpi.load()["CPILFESL"].to_numpy()
        return np.round(100 * (index[12:] / index[:-12] - 1), 10)
    if name == "wti_weekly":
        return wti.load()["DCOILWTICO"].dropna().resample("W-FRI").last().to_numpy()
    if name == "sp500_returns":
        return np.round(100 * np.diff(np.log(sp500.load()["Close"].to_numpy())), 10)
    if name.startswith("logistic_r"):
        rate, orbit = int(name.removeprefix("logistic_r")) / 100, [0.1]
        while len(orbit) < 6000:
            orbit.append(rate * orbit[-1] * (1 - orbit[-1]))
        return np.round(orbit[1000:], 12)
    return pd.read_csv(_HERE / f"{name}.csv")["value"].to_numpy()
