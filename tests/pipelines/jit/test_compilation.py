import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tickcast.pipelines.jit import compilation

CALLEE = "from .jit.compilation import kernel\n\n@kernel\ndef get_value():\n    return {}\n"
CALLER = "from .jit.compilation import kernel\n{}\n\n@kernel\ndef call_callee():\n    return {}()\n"
CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "flipped": lambda content: content[:200] + bytes([content[200] ^ 1]) + content[201:],
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A package whose kernels lie outside the subpackage that compiles them."""
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    (tmp_path / "package" / "jit").mkdir(parents=True)
    shutil.copy(Path(compilation.__file__), tmp_path / "package" / "jit" / "compilation.py")
    return tmp_path / "package"


def run_python(package, script):
    return subprocess.check_output([sys.executable, "-c", script], cwd=package.parent, text=True).split()


@pytest.mark.parametrize(
    "caller", [("from .callee import get_value", "get_value"), ("from . import callee", "callee.get_value")]
)
def test_a_cached_kernel_is_compiled_again_when_one_that_it_calls_changes(package, caller):
    (package / "caller.py").write_text(CALLER.format(*caller))
    for value in ("1", "22"):
        (package / "callee.py").write_text(CALLEE.format(value))
        assert run_python(package, "from package.caller import call_callee; print(call_callee())") == [value]


def test_a_corrupt_cache_file_is_a_miss_and_is_replaced(package):
    cases = [(corruption, suffix) for corruption in CORRUPTIONS for suffix in ("nbi", "nbc")]
    script = ""
    for corruption, suffix in cases:
        (package / f"{corruption}_{suffix}.py").write_text(CALLEE.format(7))
        script += f"from package.{corruption}_{suffix} import get_value\n"
        script += "print(get_value(), len(get_value.stats.cache_hits))\n"
    run_python(package, script)
    for corruption, suffix in cases:
        (path,) = package.glob(f"__pycache__/{corruption}_{suffix}.*.{suffix}")
        path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    assert run_python(package, script) == ["7", "0"] * len(cases)
    assert run_python(package, script) == ["7", "1"] * len(cases)
