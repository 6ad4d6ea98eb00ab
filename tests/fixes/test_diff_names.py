"""A file's name in a diff stays text."""

import shutil
import subprocess
import sys

import pytest

from minitir.fixes.diffs import diff

NAME = 'a\x1b[31m\n::warning::"x\\ \u202e.py'


def test_control_characters_are_spelled_out():
    old, new, *_ = diff(NAME, "old\n", "new\n").split("\n")
    assert old[4:] == new[4:] == r'"a\033[31m\012::warning::\042x\134 \342\200\256.py"'


@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("patch"), reason="it needs `patch`, and such names")
def test_patch_finds_the_file(tmp_path):
    name = NAME.replace("\n", "")  # GNU patch refuses a line break in a name.
    (tmp_path / name).write_text("old\n")
    subprocess.run(["patch", "-sp0"], input=diff(name, "old\n", "new\n").encode(), cwd=tmp_path, check=True)
    assert (tmp_path / name).read_text() == "new\n"
