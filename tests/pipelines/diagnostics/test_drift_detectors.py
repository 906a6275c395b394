import numpy as np
import pytest

from tickcast.pipelines.diagnostics.drift_detectors import DetectorColumns, DetectorPair


def make_columns():
    columns = DetectorColumns(detectors=object)
    columns.grow(3)
    return columns


@pytest.mark.parametrize("stored_count", [1, 127, 128, 129, 500])
def test_restored_detectors_fire_at_the_same_blocks_and_their_inputs_are_bounded(stored_count):
    blocks = np.random.default_rng(stored_count).normal(size=(stored_count + 200, 2)).astype(np.float32)
    blocks[stored_count + 20 :, stored_count % 2] += 4
    original, restored = make_columns(), make_columns()
    original.detectors[1] = DetectorPair()
    for block in blocks[:stored_count].tolist():
        original.detectors[1].add_block(*block)
    arrays = original.pack_objects(3)
    restored.unpack_objects(arrays)
    expected, actual = (
        [columns.detectors[1].add_block(*block) for block in blocks[stored_count:].tolist()]
        for columns in (original, restored)
    )
    assert any(expected)
    assert actual == expected
    assert restored.detectors[[0, 2]].tolist() == [0, 0]
    assert arrays["detectors.inputs"].nbytes <= 1024
