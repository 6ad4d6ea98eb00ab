import multiprocessing
import os
import signal
import subprocess
import sys
import time
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from project_helpers import CALLER, GOOD, MACRO, MISSPELT, OVERRUN, write

from minitir.api import checking
from minitir.project import workers as pool

forks = pytest.mark.skipif(sys.platform != "linux", reason="only a forked worker inherits what the test has patched")

# Each worker leaves a file named for its process, and then waits for the test to let it go on.
HELD_RUN = """
import os, sys, time
from minitir.api import checking
from minitir.cli import main
check_file = checking.check_file
def held(*arguments):
    open(f"{os.getpid()}.worker", "w").close()
    while not os.path.exists("go"):
        time.sleep(0.01)
    return check_file(*arguments)
checking.check_file = held
sys.exit(main())
"""


@pytest.fixture(autouse=True)
def kernels(project):
    write({"a.py": OVERRUN, "b.py": MISSPELT, "c.py": CALLER, "d.py": CALLER + GOOD * 9, "macros.py": MACRO})


@pytest.fixture
def held_run():
    command = [sys.executable, "-c", HELD_RUN, "check", "--jobs", "2"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        while len(workers := [int(path.stem) for path in Path().glob("*.worker")]) < 2:
            assert process.poll() is None
            time.sleep(0.01)
        yield process, workers
        Path("go").touch()


@pytest.mark.parametrize("form", ["full", "json"])
def test_the_report_is_the_same_for_any_number_of_jobs(run, form):
    write({"blob.py": b"\0\xff"})
    line = f"check --no-cache --output-format {form} - ."
    assert run(line, "--jobs", "3", stdin=OVERRUN) == run(line, "--jobs", "1", stdin=OVERRUN)
    assert multiprocessing.active_children() == []


def test_workers_that_start_afresh_give_the_same(run, monkeypatch):
    write({"minitir.toml": 'per-file-ignores = { "a.py" = ["all"] }'})
    expected = run("check --no-cache --jobs 1")
    monkeypatch.setattr("minitir.project.workers._FORKS", False)
    assert run("check --jobs 2") == expected


@forks
def test_the_task_of_a_killed_worker_is_done_again(run, held_run):
    process, workers = held_run
    os.kill(workers[0], signal.SIGKILL)
    Path("go").touch()
    out, err = process.communicate(timeout=120)
    assert (process.returncode, out, err) == run("check --no-cache --jobs 1")


@forks
def test_a_file_that_kills_every_worker_is_reported(run, monkeypatch):
    check_file = checking.check_file

    def deadly(item, *rest):
        return os.kill(os.getpid(), signal.SIGKILL) if item == "a.py" else check_file(item, *rest)

    expected = run("check --no-cache b.py c.py d.py")[1]
    monkeypatch.setattr(checking, "check_file", deadly)
    message = "minitir: a.py: not checked, because the process that tried was killed by signal 9\n"
    assert run("check --jobs 2") == (2, expected, message)


@forks
def test_an_interrupt_stops_all_processes_quietly(held_run):
    process, workers = held_run
    os.killpg(process.pid, signal.SIGINT)
    assert (*process.communicate(timeout=120), process.returncode) == ("", "", 130)
    assert not any(os.path.exists(f"/proc/{worker}") for worker in workers)


@forks
def test_workers_end_when_their_parent_is_killed(held_run):
    process, _ = held_run
    process.kill()
    Path("go").touch()
    assert process.communicate(timeout=120) == ("", "")  # The pipes close only once the workers have ended.


@forks
def test_a_closed_pipe_ends_quietly(held_run):
    process, _ = held_run
    process.stdout.close()
    Path("go").touch()
    assert (process.stderr.read(), process.wait(timeout=120)) == ("", 141)


@forks
def test_the_work_is_done_though_no_process_can_be_started(run, monkeypatch):
    def refuse():
        raise BlockingIOError(11, "Resource temporarily unavailable")

    monkeypatch.setattr(os, "fork", refuse)
    assert run("check --no-cache --jobs 2") == run("check --no-cache --jobs 1")


def test_progress_shows_only_on_a_terminal_and_is_wiped(run, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(time, "monotonic", count().__next__)  # Each file takes a second.
    assert run("check --no-cache")[2] == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    *_, last, wiped, rest = run("check --no-cache")[2].split("\r")
    assert (last, wiped.strip(), rest) == ("Checking: 4 of 4 files", "", "")


@forks
def test_windows_gets_no_more_workers_than_it_can_wait_for(monkeypatch):
    waited, wait = [], pool.wait
    monkeypatch.setattr(pool, "sys", SimpleNamespace(platform="win32", exit=sys.exit))
    monkeypatch.setattr(pool, "wait", lambda lines: waited.append(len(lines)) or wait(lines))
    assert dict(pool.distribute(str, range(70), jobs=70)) == {task: str(task) for task in range(70)}
    assert max(waited) == 63
