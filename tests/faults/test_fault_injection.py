"""Every injector must find its targets, so that a rename cannot silently disable a fault."""

import ast
import inspect
from unittest.mock import Mock, patch

import pytest

from . import fault_injection

INJECTORS = [
    function
    for name, function in inspect.getmembers(fault_injection, inspect.isfunction)
    if function.__module__ == fault_injection.__name__ and not name.startswith("_") and name != "replace_attribute"
]


@pytest.mark.parametrize("injector", INJECTORS, ids=lambda injector: injector.__name__)
def test_every_target_exists(injector):
    arguments = [Mock() for _ in inspect.signature(injector).parameters]
    try:
        with patch.object(fault_injection, "replace_attribute", wraps=fault_injection.replace_attribute) as replace:
            injector(*arguments)
    finally:
        patch.stopall()
    assert replace.called


def test_a_missing_target_is_an_error():
    with pytest.raises(AttributeError, match="renamed_function"):
        fault_injection.replace_attribute(fault_injection.snapshot, "renamed_function", None)


def test_no_injector_assigns_an_attribute_directly():
    nodes = ast.walk(ast.parse(inspect.getsource(fault_injection)))
    assigned = [node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)]
    assert list(map(ast.unparse, assigned)) == []
