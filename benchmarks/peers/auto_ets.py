"""statsforecast's AutoETS walked forward one step at a time, refitting every 250: auto_ets.py FILE"""

import sys

import pandas as pd
from statsforecast import StatsForecast
from statsforecast.models import AutoETS

rows = pd.read_csv(sys.argv[1]).rename(columns={"series": "unique_id", "value": "y"})
rows = rows.assign(ds=rows.groupby("unique_id").cumcount())[["unique_id", "ds", "y"]]
origins = int(rows["ds"].max()) - 31  # from where tickcast first fits
StatsForecast([AutoETS()], freq=1).cross_validation(
    1, rows, n_windows=origins, step_size=1, refit=250, level=[68, 95, 99]
)
