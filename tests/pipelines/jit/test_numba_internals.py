"""Each test fails if numba drops a private hook. An override that numba no longer calls would fail silently."""

import inspect

import numba
import numpy as np
import pytest
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.errors import NumbaError

from tickcast.pipelines.jit import compilation, prefetch


def add_one(value):
    return value + 1


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize(
    ("subclass", "base"),
    [(compilation._FaultTolerantCache, FunctionCache), (compilation._ChecksummedCacheFile, IndexDataCacheFile)],
)
def test_each_overridden_method_exists_in_numba(subclass, base):
    names = [name for name, member in vars(subclass).items() if inspect.isfunction(member) and name[:2] != "__"]
    assert names
    for name in names:
        expected, actual = (inspect.signature(getattr(owner, name)) for owner in (base, subclass))
        assert len(actual.parameters) == len(expected.parameters), name


def test_a_failing_cache_write_only_warns(monkeypatch):
    def fail_to_open(self, filepath):
        raise OSError("no space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", fail_to_open)
    compilation._warn_uncached.cache_clear()
    with pytest.warns(UserWarning, match="NUMBA_CACHE_DIR"):
        assert compilation.kernel(add_one)(1) == 2


def test_only_compiled_functions_can_allocate():
    def allocate_array():
        return len(np.empty(3))

    with pytest.raises(NumbaError, match="built-in function empty"):
        compilation.kernel(allocate_array)()
    assert compilation.compiled(allocate_array)() == 3


def test_a_specialized_kernel_bypasses_the_dispatcher():
    dispatcher = compilation.kernel(add_one)
    entry_point = compilation.specialize_kernel(dispatcher, (1.5,))
    assert entry_point is not dispatcher
    assert entry_point(1.5) == 2.5


def test_prefetch_line_emits_the_llvm_intrinsic():
    dispatcher = numba.njit(lambda address: prefetch.prefetch_line(address))
    dispatcher(np.zeros(1).ctypes.data)
    assert "llvm.prefetch" in dispatcher.inspect_llvm(dispatcher.signatures[0])
