import io
import sys

import pytest

from minitir.cli import main


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty repository as the current folder, with a cache of its own beside it."""
    root = tmp_path / "project"
    (root / ".git").mkdir(parents=True)
    monkeypatch.chdir(root)
    monkeypatch.setenv("MINITIR_CACHE_DIR", str(tmp_path / "cache"))
    for name in "GITHUB_WORKSPACE", "FORCE_COLOR", "NO_COLOR":
        monkeypatch.delenv(name, raising=False)
    return root


@pytest.fixture
def run(capsys, monkeypatch):
    """The status, output and error output of a command. Its first words come in one string."""

    def run(line, *words, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        return (main([*line.split(), *words]), *capsys.readouterr())

    return run
