"""The no-change forecast: the latest observation, at every horizon."""

from tickcast.pipelines.batches import Array
from tickcast.pipelines.jit.call_plan import CallPlan
from tickcast.pipelines.jit.compilation import kernel
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.state.columns import Columns


class Naive:
    snapshot_key = "Naive"
    names: tuple[str, ...] = ("naive",)

    def __init__(self, settings: Settings, horizons: Array) -> None:
        self.state = Columns()

    def plan_calls(self, calls: CallPlan, observations: Array, target_times: Array | None, out: Array) -> None:
        calls.add(_update_batch, observations, out)

    def clear_rows(self, rows: Array) -> None:
        """Do nothing: this expert has no state."""


@kernel
def _update_batch(observations: Array, out: Array) -> None:
    for i in range(len(observations)):
        for k in range(out.shape[2]):
            out[0, i, k] = observations[i].value
