"""Tests of the installed package, outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from .deploy.tools import DEPLOY, ROOT, run_tool

UV = str(Path(sys.executable).with_name("uv"))


def commit_working_tree(repository):
    names = run_tool("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout.split("\0")
    for name in names:
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    for command in ("init", "add --all", "-c user.name=test -c user.email= commit --no-gpg-sign --message=test"):
        run_tool("git", *command.split(), cwd=repository)


def block_pycache(package):
    """Create a file named __pycache__ in each directory. Unlike permissions, that also blocks root."""
    for directory in {module.parent for module in package.rglob("*.py")}:
        (directory / "__pycache__").touch()


def make_environment(home):
    return {"PATH": os.environ["PATH"], "HOME": str(home), "NUMBA_DEBUG_CACHE": "1", "COLUMNS": "500"}


def list_cache_files(output, action):
    return set(re.findall(rf"data {action} '(.+?\.nbc)'", output))


@pytest.mark.timeout(900)
def test_a_wheel_and_a_git_install_run_the_demo_and_compile_once(tmp_path):
    repository, venv = tmp_path / "repository", tmp_path / "venv"
    commit_working_tree(repository)
    run_tool(UV, "build", "--wheel", "--out-dir", tmp_path, repository)
    run_tool(UV, "venv", "--python", sys.executable, venv)

    def install_and_run_demo(requirement):
        options = ["--python", venv, "--constraint", ROOT / "constraints.txt", "--reinstall-package", "tickcast"]
        run_tool(UV, "pip", "install", *options, requirement)
        (package,) = venv.glob("lib/*/site-packages/tickcast")
        block_pycache(package)
        demo = [str(venv / "bin/tickcast"), "demo", "--seconds", "0", "--listen", "127.0.0.1:0"]
        output = run_tool(*demo, cwd=tmp_path, env=make_environment(tmp_path)).stdout
        assert re.search(r"oil +1 +8,320 ", output), output[-2000:]
        for blocking_file in package.rglob("__pycache__"):
            blocking_file.unlink()
        return output, {path.relative_to(package) for path in package.rglob("*") if path.is_file()}

    first, from_wheel = install_and_run_demo(next(tmp_path.glob("*.whl")))
    second, from_git = install_and_run_demo(f"git+{repository.as_uri()}")

    directories = (repository / name for name in ("connectors", "daemon", "pipelines"))
    source = {
        path.relative_to(repository) for directory in directories for path in directory.rglob("*") if path.is_file()
    }
    assert source <= from_wheel == from_git
    saved = list_cache_files(first, "saved to")
    assert saved and all(path.startswith(f"{tmp_path}/.cache/numba/") for path in saved)
    # Refits depend on the wall clock, so the second demo may reach a kernel that the first did not.
    assert saved & list_cache_files(second, "loaded from") and not saved & list_cache_files(second, "saved to")
    shutil.rmtree(venv)


@pytest.mark.parametrize("removal_time", ["from the start", "after the import"])
def test_kernels_run_without_a_cache(tmp_path, removal_time):
    (tmp_path / "example.py").write_text(
        "from tickcast.pipelines.jit.compilation import kernel\n@kernel\ndef double(x): return 2 * x\n"
    )
    remove_cache = "shutil.rmtree('.cache', True); open('.cache', 'w')"
    steps = [remove_cache, "import example"] if removal_time == "from the start" else ["import example", remove_cache]
    block_pycache(tmp_path)
    script = "; ".join(["import shutil", *steps, "print(example.double(21))"])
    result = run_tool(sys.executable, "-c", script, cwd=tmp_path, env=make_environment(tmp_path))
    assert result.stdout == "42\n"
    assert result.stderr.count("UserWarning: each start compiles the kernels again; set NUMBA_CACHE_DIR") == 1


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"], ["check", DEPLOY / "systemd/tickcast.toml"]])
def test_help_and_check_import_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", Path(sys.executable).with_name("tickcast"), *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = set(re.findall(r"^import time:.*\| +(\w+)", log, re.M))
    assert "typer" in imported
    assert not imported & {"torch", "numba", "arch", "statsmodels", "scipy"}


def test_a_backtest_loads_no_large_library_before_it_needs_it():
    script = "import sys, tickcast.daemon.commands.backtest; print(*sys.modules)"
    loaded = set(run_tool(sys.executable, "-c", script).stdout.split())
    assert "numba" in loaded
    assert not loaded & {"torch", "arch", "statsmodels", "sklearn", "matplotlib", "pandas", "polars", "scipy.stats"}
