"""What becomes of a file that `--fix`, `--update-baseline` or `--output` replaces."""

import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from minitir.system.saving import replacing, save_in_cache


def save(path):
    with replacing(path) as file:
        file.write(b"new")


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def test_a_new_file_has_the_usual_mode_and_may_have_the_longest_name():
    Path("usual").touch()
    save(name := "n" * 255)
    assert (Path(name).read_bytes(), mode_of(name)) == (b"new", mode_of("usual"))


def test_a_private_file_is_private_throughout_and_its_link_stays():
    Path("old").touch(0o600)
    os.symlink("old", "link")
    with replacing("link") as file:
        assert mode_of(file.name) == 0o600
        file.write(b"new")
    assert (os.readlink("link"), Path("old").read_bytes(), mode_of("old")) == ("old", b"new", 0o600)


@pytest.mark.parametrize(
    ("make", "cause"), [(lambda name: Path(name).touch(0o444), "read-only"), (os.mkdir, "not a regular file")]
)
def test_what_may_not_be_written_is_not_replaced(make, cause):
    make("old")
    before = os.stat("old")
    with pytest.raises(OSError, match=cause):
        save("old")
    assert os.stat("old") == before


def test_an_interrupt_leaves_the_old_file_and_no_other():
    Path("old").write_bytes(b"old")
    files = sorted(os.listdir())
    with pytest.raises(KeyboardInterrupt), replacing("old") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert (Path("old").read_bytes(), sorted(os.listdir())) == (b"old", files)


def test_a_cache_entry_is_private_and_is_never_written_through_a_link():
    save_in_cache("cache/first", b"new")
    assert (mode_of("cache"), mode_of("cache/first")) == (0o700, 0o600)
    Path("other").write_bytes(b"old")
    os.symlink("../other", "cache/second")
    save_in_cache("cache/second", b"new")
    assert (Path("cache/second").read_bytes(), Path("other").read_bytes()) == (b"new", b"old")


@pytest.mark.skipif(sys.platform == "win32", reason="a process there is ended without a signal")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_that_ends_the_process_leaves_the_old_file_and_no_other(name):
    Path("old").write_bytes(b"old")
    files = sorted(os.listdir())
    script = (
        "import signal\n"
        "from minitir.system.saving import replacing\n"
        f"signal.signal(signal.{name}, signal.SIG_DFL)\n"
        "with replacing('old') as file:\n"
        "    file.write(b'half')\n"
        f"    signal.raise_signal(signal.{name})\n"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -getattr(signal, name)
    assert (Path("old").read_bytes(), sorted(os.listdir())) == (b"old", files)


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN, print])
def test_the_callers_handler_of_sigterm_is_kept(handler):
    before = signal.signal(signal.SIGTERM, handler)
    save("new")
    assert signal.signal(signal.SIGTERM, before) is handler


def test_another_thread_can_save():
    with ThreadPoolExecutor() as pool:
        pool.submit(save, "new").result()
    assert Path("new").read_bytes() == b"new"
