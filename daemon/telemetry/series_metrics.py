"""Gauges for single series. Only a bounded few get them, since each label value costs every scrape."""

import math
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily

from tickcast.pipelines.partitions.metric_queries import Sample

_GAUGES = {
    "value": ("The latest observation.", ()),
    "forecast": ("The latest point forecast.", ("horizon",)),
    "lower_bound": ("The lower end of its interval.", ("horizon", "level")),
    "upper_bound": ("The upper end of its interval.", ("horizon", "level")),
    "volatility": ("The one-step standard deviation, in the input's units.", ()),
    "drift_ratio": ("The size of recent errors over their usual size.", ()),
    "integration_order": ("The d of the ARFIMA fit.", ()),
    "skill_ratio": ("1 - recent RMSE over that of no-change, at the first horizon.", ()),
}


class SeriesGauges:
    """A collector. Each stream's thread replaces its entry whole, so a scrape never sees a partial update."""

    def __init__(self) -> None:
        self.by_stream: dict[str, dict[str, list[Sample]]] = {}

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families = {
            name: GaugeMetricFamily(f"tickcast_series_{name}", description, labels=["stream", "series", *labels])
            for name, (description, labels) in _GAUGES.items()
        }
        for stream, samples_by_series in self.by_stream.copy().items():
            for series, samples in samples_by_series.items():
                for name, labels, value in samples:
                    if math.isfinite(value):
                        families[name].add_metric([stream, series, *map(str, labels)], value)
        return iter(families.values())
