"""Creating refit jobs from a forecaster's state, and installing their results."""

from collections.abc import Sequence

import numpy as np

from ..batches import DEGRADED, OK, Array
from ..calendars.seasonal_index import SeasonalIndex
from ..models.experts.ensemble import Ensemble
from ..models.pretrained.network import PretrainedNetwork
from ..settings.learners import GPU_SPEEDUP
from ..settings.models import MIN_FIT_OBSERVATIONS
from ..state.columns import Columns, define_record
from ..state.protocols import Refittable
from ..state.series_table import SeriesTable
from ..state.window import Window
from .fit_jobs import FitJob, FitSummary, compute_next_refit_count, compute_series_per_job, run_tasks

_FIT = define_record(
    status=np.int64,
    version=np.int64,  # the `seq` at which the current fit's data ended
    count_at_fit=np.int64,  # the observation count at that point
    count_at_attempt=np.int64,  # the observation count when the latest job was created
    has_drifted=np.bool_,  # since the latest job was created
    generation=np.int64,  # incremented when stored observations change, which makes a running job stale
)


class RefitCoordinator:
    snapshot_key = "Refitting"

    def __init__(
        self,
        table: SeriesTable,
        window: Window,
        seasonal_index: SeasonalIndex,
        ensemble: Ensemble,
        network: PretrainedNetwork | None,
        stages: Sequence[object],
    ) -> None:
        self._table = table
        self._window = window
        self._seasonal_index = seasonal_index
        self._ensemble = ensemble
        self._network = network
        self._stages = [stage for stage in stages if isinstance(stage, Refittable)]
        self.series_per_job = compute_series_per_job(ensemble.fit_seconds)
        self.series_per_fallback_job = compute_series_per_job(ensemble.fit_seconds * GPU_SPEEDUP)  # after a GPU failure
        self.state = Columns(records=_FIT)

    @property
    def records(self) -> Array:
        return self.state.records[: len(self._table)]

    def count_since_attempt(self) -> Array:
        """Return each row's observation count since its latest job, or 0 if it has too few to fit."""
        return self._count_since("count_at_attempt")

    def count_since_fit(self) -> Array:
        """Return each row's observation count since its latest successful fit, or 0 if it has too few to fit."""
        return self._count_since("count_at_fit")

    def compute_replay_counts(self, rows: Array) -> Array:
        """Return the observation count at which a replay refits each row next."""
        return compute_next_refit_count(self.records["count_at_attempt"][rows])

    def fit_rows(self, rows: Array, nets: bool = True) -> FitSummary:
        """Fit `rows` synchronously, in this process."""
        job_size = self.series_per_job
        jobs = (self.create_job(rows[start : start + job_size], nets) for start in range(0, len(rows), job_size))
        summaries = [self.apply_results(job, run_tasks(job.tasks)) for job in jobs]
        return FitSummary(*map(sum, zip(*summaries, strict=True)))

    def create_job(self, rows: Array, nets: bool = True) -> FitJob:
        """Copy the data that a refit of `rows` needs, so that ticks can be processed while the tasks run."""
        records, counts = self.records, self._window.counts[rows]
        records["count_at_attempt"][rows] = counts
        records["has_drifted"][rows] = False
        return FitJob(
            tasks=[stage.create_fit_task(rows, self._window, nets) for stage in self._stages],
            rows=rows,
            counts=counts,
            versions=self._window.state.head["seq"][rows],
            generations=records["generation"][rows],
        )

    def apply_results(self, job: FitJob, results: list[Array] | None) -> FitSummary:
        """Install the valid `results`, and replay through them the observations that arrived during `job`.

        If `results` is None, or a row's result is invalid, the series keeps its previous model and becomes `degraded`.
        """
        records = self.records
        is_current = records["generation"][job.rows] == job.generations
        stale_rows = job.rows[~is_current]
        records["count_at_attempt"][stale_rows] = records["count_at_fit"][stale_rows]  # so that they are due again
        rows, counts = job.rows[is_current], job.counts[is_current]
        is_valid = np.full(len(rows), results is not None)
        training_counts = self._get_training_counts(rows)
        for stage, result in zip(self._stages, results or (), strict=results is not None):
            is_installed = stage.install_fits(rows, result[is_current])
            missed = self._window.read_observations(rows[is_installed], start_indices=counts[is_installed])
            self._ensemble.catch_up(self._seasonal_index.assign_seasonal_index(missed), only=stage)
            is_valid &= is_installed
        records["status"][rows] = np.where(is_valid, OK, DEGRADED)
        records["version"][rows[is_valid]] = job.versions[is_current][is_valid]
        records["count_at_fit"][rows[is_valid]] = counts[is_valid]
        is_trained = self._get_training_counts(rows) > training_counts
        return FitSummary(
            fitted=int(is_valid.sum()),
            failed=int((~is_valid).sum()),
            cold_starts=int((is_trained & (training_counts == 0)).sum()),
            warm_starts=int((is_trained & (training_counts > 0)).sum()),
        )

    def invalidate_jobs(self, rows: Array) -> None:
        """Discard the results of running jobs for `rows`, whose stored observations have changed."""
        self.records["generation"][rows] += 1

    def _get_training_counts(self, rows: Array) -> Array:
        """Return how often each row's nets, or else its adapter, have been trained."""
        counts = self._ensemble.get_training_counts(rows)
        return np.maximum(counts, self._network.state.adapters["fit_count"][rows]) if self._network else counts

    def _count_since(self, field: str) -> Array:
        counts = self._window.counts[: len(self._table)]
        return np.where(counts >= MIN_FIT_OBSERVATIONS, counts - self.records[field], 0)
