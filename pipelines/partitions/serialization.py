"""A pipeline's whole state as plain named arrays, and back. docs/snapshots.md describes the names."""

import logging
from collections.abc import Iterator

import numpy as np

from ..batches import Array
from ..forecaster import Forecaster
from ..models.features.channels import Channels
from ..pipeline import Pipeline
from .rebuild import rebuild_models
from .stored_columns import export_columns, find_mismatches, restore_columns
from .stored_features import StoredFeatures
from .stored_state import Members, StateMismatchError, pack_json, unpack_json

log = logging.getLogger(__name__)


def export_pipeline(pipeline: Pipeline) -> dict[str, Array]:
    """Return a copy of the state, which later ticks do not modify."""
    table = pipeline.forecaster.table
    arrays = {"series": pack_names(table.names), "origin": pipeline.forecaster.identity.origin.copy()}
    arrays["weights_fingerprints"] = pack_json(table.weights_fingerprints)
    arrays["channels"] = pack_json(_get_channel_columns(pipeline.forecaster))
    arrays |= {f"pipeline/{name}": np.array(array) for name, array in pipeline.export().items()}
    for key, columns in table.columns.items():
        arrays |= {f"table/{key}/{name}": array for name, array in export_columns(columns, len(table)).items()}
    return arrays


def restore_pipeline(pipeline: Pipeline, arrays: dict[str, Array], same_settings: bool) -> bool:
    """Fill a new pipeline. Return whether its models had to be rebuilt from the stored observations.

    Raise StateMismatchError if any other state is missing from `arrays`, or has another layout.
    """
    forecaster, members = pipeline.forecaster, Members(arrays)
    table = forecaster.table
    forecaster.identity.origin[...] = members["origin"]
    table.get_or_create_rows(np.array(unpack_names(members["series"]), object))
    for key, columns in table.columns.items():
        if key not in table.model_keys:
            stored = members.select(f"table/{key}/")
            if not (mismatches := list(find_mismatches(columns, len(table), stored))):
                restore_columns(columns, len(table), stored)
            elif same_settings or not table.retention[key].get("depends_on_settings"):
                raise StateMismatchError(", ".join(mismatches))
    pipeline.restore(members.select("pipeline/"))
    cause = next(_find_model_changes(forecaster, members), None) if same_settings else "the settings have changed"
    if cause:
        log.warning("rebuilding models", extra={"cause": cause, "series": len(table)})
        rebuild_models(forecaster, StoredFeatures(members))
    else:
        for key in table.model_keys:
            restore_columns(table.columns[key], len(table), members.select(f"table/{key}/"))
    return bool(cause)


def pack_names(names: list[str]) -> Array:
    return pack_json(names)


def unpack_names(packed: Array) -> list[str]:
    return unpack_json(packed)


def _get_channel_columns(forecaster: Forecaster) -> dict[str, int]:
    return Channels(forecaster.settings, forecaster.horizons).named_columns if forecaster.settings.reads_inputs else {}


def _find_model_changes(forecaster: Forecaster, members: Members) -> Iterator[str]:
    table = forecaster.table
    if unpack_json(members["channels"]) != _get_channel_columns(forecaster):
        yield "the input channels have changed"
    if unpack_json(members["weights_fingerprints"]) != table.weights_fingerprints:
        yield "the pretrained weights have changed"
    for key in table.model_keys:
        yield from find_mismatches(table.columns[key], len(table), members.select(f"table/{key}/"))
    for key in sorted({name.partition("/")[0] for name in members.select("table/")} - table.columns.keys()):
        yield f"stage {key} is unknown"
