"""import-linter checks the daemon's imports. This checks that it does not reach the same objects by attribute."""

import ast
from pathlib import Path

import pytest

from tickcast import daemon

INTERNAL_ATTRIBUTES = {"pipeline", "monitor", "forecaster"}


@pytest.mark.parametrize("package", ["events", "recovery", "refits", "service", "streams", "telemetry", "web"])
def test_the_service_uses_no_internals_of_a_partition_state(package):
    paths = list((Path(daemon.__file__).parent / package).rglob("*.py"))
    accesses = [
        f"{path.name}:{node.lineno}"
        for path in paths
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and node.attr in INTERNAL_ATTRIBUTES
    ]
    assert paths
    assert accesses == []
