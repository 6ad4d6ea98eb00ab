"""What whole processes cost, and a copy of minitir that is installed as a user has it."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
import venv
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from support.places import ROOT

ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

Command = Sequence[str | Path]


class Cost(NamedTuple):
    cpu: float  # In seconds, with that of its own children.
    wall: float
    megabytes: float  # At the peak.


def cost(command: Command, statuses: Sequence[int] = (0,)) -> Cost:
    began = time.perf_counter()
    process = subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in statuses:
        raise subprocess.CalledProcessError(process.returncode, command[:3])
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - began, peak / 1e6)


def in_turns(commands: Sequence[Command], runs: int) -> list[Cost]:
    """The median of each. They take turns, so that a busy machine slows all alike; a first round warms the caches."""
    rounds = [[cost(command) for command in commands] for _ in range(runs + 1)][1:]
    return [Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)]


def install(folder: Path) -> Path:
    """Install the checkout in a new environment, and give the folder of its programs."""
    venv.create(folder, symlinks=True)
    python = folder / "bin" / "python"
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "install", "-q", ROOT], env=ENVIRONMENT, check=True
    )
    return folder / "bin"
