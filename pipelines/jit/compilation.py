"""How functions are compiled with numba and cached on disk."""

import hashlib
import io
import sys
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.dispatcher import Dispatcher

# One element of a structured array. Kernels read and write its fields as attributes.
Record = Any

# NaN and infinity keep their meaning; sums may be reordered so that loops vectorize.
_FASTMATH = {"contract", "reassoc", "arcp", "nsz"}
_PACKAGE_PREFIX = __name__.partition(".")[0] + "."  # the top-level package, wherever this module lies in it
_DIGEST_SIZE = hashlib.sha256().digest_size


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile per-tick code. It cannot allocate arrays, and has no reference counting overhead."""
    return _compile_function(function, _nrt=False)


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile code that allocates arrays."""
    return _compile_function(function, _nrt=True)


def specialize_kernel(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Callable[..., Any]:
    """Return the entry point for the types of `arguments`. It skips type checks, so pass no other arguments."""
    if isinstance(function, Dispatcher):
        return function.compile(tuple(map(numba.typeof, arguments)))
    return function


def _compile_function[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    # numba names its cache after the function, and does not detect changes to its dependencies in other files.
    function.__qualname__ += f"_{_compute_fingerprint(function.__module__):08x}"
    dispatcher = numba.njit(error_model="numpy", fastmath=_FASTMATH, **options)(function)
    try:
        dispatcher._cache = _FaultTolerantCache(function)
    except RuntimeError:  # neither the package nor the user's cache directory is writable
        _warn_uncached()
    return dispatcher


class _FaultTolerantCache(FunctionCache):
    """The cache of `cache=True`, except that an I/O error only warns, and a corrupt file is a cache miss."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _ChecksummedCacheFile(self.cache_path, self._impl.filename_base, source_stamp)

    @contextmanager
    def _guard_against_spurious_io_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            _warn_uncached()


class _ChecksummedCacheFile(IndexDataCacheFile):
    """Ends each file with a SHA-256 digest, which pickle ignores. Corrupt machine code would load without an error."""

    @contextmanager
    def _open_for_write(self, filepath: str) -> Iterator[io.BytesIO]:
        yield (buffer := io.BytesIO())
        with super()._open_for_write(filepath) as file:
            file.write(buffer.getvalue() + hashlib.sha256(buffer.getvalue()).digest())

    def _load_index(self) -> dict[Any, str]:
        return super()._load_index() if _is_intact(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_intact(self._data_path(name)) else None


def _is_intact(path: str) -> bool:
    try:
        content = Path(path).read_bytes()
    except FileNotFoundError:
        return False
    return hashlib.sha256(content[:-_DIGEST_SIZE]).digest() == content[-_DIGEST_SIZE:]


@cache
def _warn_uncached() -> None:
    warnings.warn("each start compiles the kernels again; set NUMBA_CACHE_DIR to a writable directory", stacklevel=1)


@cache
def _compute_fingerprint(module_name: str) -> int:
    """Return a checksum of the module's source, its numeric globals, and every module whose kernels it can call."""
    namespace, inputs = vars(sys.modules[module_name]), []
    for value in namespace.values():
        if isinstance(value, int | float):
            inputs.append(value)
        elif isinstance(value, ModuleType) or hasattr(value, "py_func"):
            origin = value.__name__ if isinstance(value, ModuleType) else value.py_func.__module__
            if origin.startswith(_PACKAGE_PREFIX) and origin != module_name:
                inputs.append(_compute_fingerprint(origin))
    return zlib.crc32(Path(namespace["__file__"]).read_bytes() + repr(inputs).encode())
