"""The examples in the pages on usage, settings and CI."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from project_helpers import write

import minitir
from minitir import api

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", ["getting-started.md", "ci.md"])
def test_a_session_shows_real_output(page):
    shutil.copytree(ROOT / "examples", "examples")
    (session,) = blocks(page, "console")
    for step in session.split("$ ")[1:]:
        command, _, output = step.partition("\n")
        command = [sys.executable, "-m", *shlex.split(command)]
        assert subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout == output


def test_the_example_of_settings_is_taken():
    write({"pyproject.toml": blocks("settings.md", "toml")[0]})
    settings = api.settings_for("attention/k.py")
    assert (settings.architecture.name, settings.source_roots) == ("sm_80", (os.path.abspath("python"),))
    assert [name for name, _ in settings.instances] == ["matmul", "forward", "forward"]


def test_the_example_of_comments_needs_each_of_them():
    (example,) = blocks("settings.md", "py")
    assert minitir.check_source(example).diagnostics == ()
    for comment in re.findall("# minitir:.*", example):
        assert minitir.check_source(example.replace(comment, "")).diagnostics, comment


def test_every_option_of_check_is_documented(run, capsys):
    with pytest.raises(SystemExit):
        run("check --help")
    page = (ROOT / "docs" / "usage.md").read_text(encoding="utf-8")
    options = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
    assert "--jobs" in options and options - set(re.findall(r"--[a-z-]+", page)) == set()


def test_the_hook_is_a_command_that_passes_over_excluded_files(run):
    entry = re.search("entry: minitir (.*)", (ROOT / ".pre-commit-hooks.yaml").read_text())[1]
    write({"k.py": (ROOT / "examples" / "faulty.txt").read_text()})
    assert run(entry, "k.py")[0] == 1
    write({"minitir.toml": 'exclude = ["k.py"]'})
    assert run(entry, "k.py")[0] == 0
