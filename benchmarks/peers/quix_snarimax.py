"""Quix Streams with a river SNARIMAX per series, topic to topic: quix_snarimax.py BROKER SOURCE SINK"""

import sys
from collections import defaultdict
from typing import Any

from quixstreams import Application
from river.time_series import SNARIMAX

broker, source, sink = sys.argv[1:]
models: defaultdict[str, SNARIMAX] = defaultdict(lambda: SNARIMAX(2, 0, 1))  # in memory, its fastest configuration
scales: dict[str, float] = {}


def forecast_tick(tick: dict[str, Any]) -> dict[str, Any]:
    model, scale = models[tick["series"]], scales.setdefault(tick["series"], tick["value"])
    model.learn_one(tick["value"] / scale)
    return tick | {"point": scale * model.forecast(1)[0]}


app = Application(broker, consumer_group=sink, auto_offset_reset="earliest", loglevel="ERROR")
app.dataframe(app.topic(source)).apply(forecast_tick).to_topic(app.topic(sink))
app.run()
