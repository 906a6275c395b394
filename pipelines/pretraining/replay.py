"""Recording training examples from the engine's own stages, so that training and inference read the same inputs."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np

from ..batches import Array
from ..forecaster import Forecaster
from ..models.pretrained.examples import Examples, convert_traces
from ..settings import Settings

type Series = tuple[Array, Array]  # times and values


def build_examples(settings: Settings, series: Sequence[Series], refits: bool, signal_share: float = 1.0) -> Examples:
    """Replay `series` through a new forecaster. With `refits`, ARFIMA and GARCH are fitted on the way.

    The point is trained on `signal_share` of each change.
    """
    forecaster = Forecaster(settings)
    if forecaster.network is None:
        raise ValueError('network: training needs model "auto" with the network on')
    traces = forecaster.network.record_traces()
    names = np.repeat(np.arange(len(series)).astype(str), [len(values) for _, values in series])
    times, values = (np.concatenate(column) for column in zip(*series, strict=True))
    with forecaster.refitting_inline(nets=False) if refits else nullcontext():
        forecaster.update(names, times, values)
    return convert_traces(traces, forecaster.horizons, settings.traits.is_flow, signal_share)
