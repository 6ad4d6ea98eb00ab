"""The benchmarks reach into the package, so a rename there can break them."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
NEEDS_A_COMPILER = {"instrument"}


@pytest.mark.parametrize("subject", ["speed", "checking", "rewriting", "running"])
def test_the_benchmarks_can_be_imported(subject):
    names = {path.stem for path in (ROOT / "benchmarks" / subject).glob("[a-z]*.py")} - NEEDS_A_COMPILER
    statement = f"from benchmarks.{subject} import {', '.join(names)}"
    done = subprocess.run([sys.executable, "-c", statement], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
