"""Runs the external tools that validate the files in deploy/."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def find_tool(tool):
    if path := shutil.which(tool, path=f"{ROOT / '.tools/bin'}{os.pathsep}{os.environ['PATH']}"):
        return path
    fail_or_skip = pytest.fail if os.environ.get("CI") else pytest.skip
    return fail_or_skip(f"this test needs {tool}, which cannot be found; .ci/run installs it")


def run_tool(tool, *arguments, **options):
    """Run `tool`, and assert that it exits 0."""
    result = subprocess.run([find_tool(tool), *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result
