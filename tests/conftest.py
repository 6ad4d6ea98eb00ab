import io
import signal
import sys

import pytest

from minitir.cli import main


def pytest_configure():
    """A shell starts a background job with interrupts ignored, and some tests wait for one."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Tests neither read the user's cache nor fill it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINITIR_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def run(capsys, monkeypatch):
    """The status, output and error output of a command. Its first words come in one string."""

    def run(line, *words, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        return (main([*line.split(), *words]), *capsys.readouterr())

    return run
