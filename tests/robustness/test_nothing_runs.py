"""Checking a project runs none of its code, whatever its files and caches hold."""

import importlib.util
import json
import marshal
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import minitir

ROOT = Path(minitir.__file__).parents[1]
# Each piece of a project that could be run begins with this, which leaves a file behind.
TRIPWIRE = "open('ran', 'w').close()\n"
KERNEL = f"""{TRIPWIRE}import os, pickle, subprocess
import tilelang.language as T
from sizes import size, Config

exec("open('ran', 'w')")
os.system("touch ran")
subprocess.run(["touch", "ran"])
pickle.load(open("model.pkl", "rb"))
__import__("sizes")
"{{0.__class__}}".format(size)


@T.prim_func
def main(A: T.Tensor((size,), "int32"), B: T.Tensor(("open('ran', 'w')",), "int32")):
    eval("open('ran', 'w')")
    A[Config().last] = 0
"""
SIZES = f"""{TRIPWIRE}size = 8

class Config:
    @property
    def last(self):
        {TRIPWIRE}        return size
"""
# The interpreter tells an audit hook of all that it compiles, runs, opens and starts.
WATCHED = """
import json, os, sys
from minitir.cli import main

project, seen = os.getcwd(), []

def watch(event, arguments):
    if event == "compile" and "'ran'" in str(arguments[0]):
        seen.append(event)
    elif event == "exec" and "ran" in arguments[0].co_consts:
        seen.append(event)
    elif event == "open" and str(arguments[0]).endswith((".pyc", ".pkl", ".o")):
        seen.extend(path for path in [os.path.realpath(arguments[0])] if path.startswith(project))
    elif event.startswith(("pickle.", "subprocess.", "os.system", "os.exec", "os.posix_spawn", "ctypes.", "socket.")):
        seen.append(event)

sys.addaudithook(watch)
main(["check", "--output-format", "concise"])
print(json.dumps(seen))
"""


class Pickled:
    def __reduce__(self):
        return exec, (TRIPWIRE,)


@pytest.fixture
def project(tmp_path):
    """It has modules with the names of those that minitir imports, and compiled and pickled code in its caches."""
    shadows = ("json", "re", "typing", "argparse", "dataclasses", "tomllib", "pathspec", "tilelang", "conftest")
    files = {"sizes.py": SIZES, **{f"{name}.py": TRIPWIRE for name in shadows}}
    files |= {"kernel.py": KERNEL, "other.py": KERNEL}  # One small file would be checked without the cache.
    files |= {"minitir.toml": 'src = ["."]\n', ".gitignore": "*.pkl\n", ".git/HEAD": ""}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    compiled = tmp_path / "__pycache__" / f"sizes.{sys.implementation.cache_tag}.pyc"
    compiled.parent.mkdir()
    unchecked = (1).to_bytes(4, "little") + bytes(8)  # Python would take it without a look at the source.
    compiled.write_bytes(importlib.util.MAGIC_NUMBER + unchecked + marshal.dumps(compile(TRIPWIRE, "sizes.py", "exec")))
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(Pickled()))
    return tmp_path


def python(project, *arguments):
    environment = {**os.environ, "MINITIR_CACHE_DIR": str(project / ".cache"), "PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, *arguments], cwd=project, env=environment, capture_output=True, text=True)
    assert done.stderr == ""
    return done.stdout


def watched_check(project, tmp_path_factory):
    """Checks as the installed command does, from a script outside the project. Gives the output."""
    script = tmp_path_factory.mktemp("tool") / "watched.py"
    script.write_text(WATCHED)
    *output, seen = python(project, script).splitlines()
    assert (json.loads(seen), (project / "ran").exists()) == ([], False)
    return output


def test_the_tripwire_works(project):
    python(project, "-c", "import sizes")
    assert (project / "ran").exists()


def test_a_file_and_its_imports_are_evaluated_and_never_run(project, tmp_path_factory):
    assert "`A[8]`" in watched_check(project, tmp_path_factory)[0]


def test_a_cache_inside_the_project_is_only_data(project, tmp_path_factory):
    expected = watched_check(project, tmp_path_factory)
    entries = [path for path in (project / ".cache").rglob("*") if path.is_file() and path.name != "pruned"]
    assert entries
    for entry in entries:
        entry.write_bytes(pickle.dumps(Pickled()))
    assert watched_check(project, tmp_path_factory) == expected
