"""A restore matches every stored name, and a migration is the only way to change one."""

import numpy as np
import pytest

from tickcast.pipelines.engine import stages
from tickcast.pipelines.models.experts.naive import Naive
from tickcast.pipelines.partitions import serialization
from tickcast.pipelines.partitions.migrations import apply_renames
from tickcast.pipelines.partitions.stored_state import StateMismatchError, StoredState
from tickcast.pipelines.pipeline import Pipeline
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.state.columns import Columns, define_record
from tickcast.pipelines.state.window import Window

from .test_serialization import make_ticks

SETTINGS = Settings(kind="price", model="naive", every="2h")


def make_pipeline(key="notes", **columns):
    pipeline = Pipeline(SETTINGS)
    pipeline.forecaster.table.attach_columns(key, Columns(**columns))
    return pipeline


def make_state(**columns):
    """Three series, whose `notes` stage is filled with arbitrary bytes."""
    pipeline = make_pipeline(**columns)
    pipeline.process(make_ticks(10))
    notes = pipeline.forecaster.table.columns["notes"]
    for column in vars(notes).values():
        column.view(np.uint8)[...] = np.random.default_rng(0).integers(1, 60, column.view(np.uint8).shape)
    return StoredState({}, serialization.export_pipeline(pipeline)), notes


def test_renaming_a_class_changes_no_stored_name(monkeypatch):
    state, _ = make_state()
    monkeypatch.setattr(stages, "Window", type("Renamed", (Window,), {}))
    assert not serialization.restore_pipeline(pipeline := make_pipeline(), state.arrays, same_settings=True)
    assert pipeline.process(make_ticks(14)[30:]).forecasts.seq.min() == 5


@pytest.mark.parametrize("same_settings", [True, False])
def test_every_missing_member_is_an_error_or_a_rebuild(same_settings):
    state, _ = make_state()
    table = make_pipeline().forecaster.table
    optional_keys = [key for key, retention in table.retention.items() if retention.get("depends_on_settings")]
    rebuilt_keys = table.model_keys + ([] if same_settings else optional_keys)
    for name in state.arrays:
        arrays = {other: array for other, array in state.arrays.items() if other != name}
        if not name.startswith(tuple(f"table/{key}/" for key in rebuilt_keys)):
            if same_settings or name != "weights_fingerprints":
                with pytest.raises(StateMismatchError, match=name.partition(".")[0]):
                    serialization.restore_pipeline(make_pipeline(), arrays, same_settings)
        else:
            assert serialization.restore_pipeline(pipeline := make_pipeline(), arrays, same_settings), name
            assert pipeline.forecaster.window.counts[:3].tolist() == [4] * 3


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"notes": define_record(first=np.int64, second=np.float64, third=np.int8)}, "notes/third is missing"),
        ({"notes": define_record(first=np.int64)}, "notes/second is unknown"),
        ({"notes": define_record(first=np.int32, second=np.float64)}, "notes/first has type int64, expected int32"),
        (
            {"notes": define_record(first=(np.int64, (2,)), second=np.float64)},
            r"notes/first has shape \(\), expected \(2,\)",
        ),
        (
            {"renamed": define_record(first=np.int64, second=np.float64)},
            "renamed is missing, table/notes/notes is unknown",
        ),
    ],
)
def test_another_layout_of_kept_state_is_an_error(columns, message):
    state, _ = make_state(notes=define_record(first=np.int64, second=np.float64))
    with pytest.raises(StateMismatchError, match=message):
        serialization.restore_pipeline(make_pipeline(**columns), state.arrays, same_settings=True)


def test_renames_apply_to_stages_trimmed_columns_and_nested_fields():
    def make_layout(outer, inner):
        return define_record(
            flag=np.int8, **{outer: (define_record(kept=np.int8, **{inner: (np.float64, (2,))}), (3,))}
        )

    state, old = make_state(ring=(np.float64, (300,)), records=make_layout("outer", "inner"))
    renames = {"notes": "Notes", "notes/ring": "buffer", "notes/records/outer": "x", "notes/records/*/inner": "y"}
    apply_renames(state, renames | {"absent/column": "ignored"})
    pipeline = make_pipeline("Notes", buffer=(np.float64, (300,)), records=make_layout("x", "y"))
    assert not serialization.restore_pipeline(pipeline, state.arrays, same_settings=True)
    new = pipeline.forecaster.table.columns["Notes"]
    np.testing.assert_equal(new.buffer[:3], old.ring[:3])
    np.testing.assert_equal(new.records["x"]["y"][:3], old.records["outer"]["inner"][:3])


def test_steps_add_and_drop_columns_and_fields():
    state, old = make_state(notes=define_record(gone=np.int8, kept=np.float64), ring=(np.float64, (300,)))
    state.add_field("notes/notes", "added", np.int64, 7)
    state.drop_field("notes/notes", "gone")
    state.add_column("notes/last", np.float64)[:] = state.read_column("notes/ring")[:, -1]
    state.drop_column("notes/ring")
    pipeline = make_pipeline(notes=define_record(added=np.int64, kept=np.float64), last=np.float64)
    assert not serialization.restore_pipeline(pipeline, state.arrays, same_settings=True)
    new = pipeline.forecaster.table.columns["notes"]
    assert new.notes[:3].tolist() == [(7, kept) for kept in old.notes["kept"][:3]]
    np.testing.assert_equal(new.last[:3], old.ring[:3, -1])


def test_other_pretrained_weights_rebuild_the_models(monkeypatch):
    monkeypatch.setattr(Naive, "weights_fingerprint", "first", raising=False)
    state, _ = make_state()
    assert not serialization.restore_pipeline(make_pipeline(), state.arrays, same_settings=True)
    monkeypatch.setattr(Naive, "weights_fingerprint", "second")
    assert serialization.restore_pipeline(make_pipeline(), state.arrays, same_settings=True)
