import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from project_helpers import CALLER, GOOD, MACRO, MISSPELT, OVERRUN, SIZED, findings, write

import minitir
from minitir.api import checking, fixing  # noqa: F401 - imported later, `fixing` would take the counting `check_file`


@pytest.fixture(autouse=True)
def kernels(project):
    write({"ops/k.py": SIZED, "other.py": GOOD})


@pytest.fixture
def misses(monkeypatch):
    """The files that are really checked."""
    paths, check_file = [], checking.check_file
    monkeypatch.setattr(checking, "check_file", lambda item, *rest: paths.append(item) or check_file(item, *rest))
    return paths


def entries():
    return [path for path in Path(os.environ["MINITIR_CACHE_DIR"]).glob("*/*") if path.name != "pruned"]


@pytest.mark.parametrize("form", ["full", "json", "sarif"])
def test_a_cached_run_prints_the_same_and_checks_nothing(run, misses, form):
    write({"a.py": MISSPELT, "b.py": CALLER, "c.py": CALLER, "macros.py": MACRO})
    files = sorted(Path().rglob("*"))
    line = f"check --output-format {form} --compiler tvm==0.27"
    cold = run(line)
    misses.clear()
    assert (run(line), misses) == (cold, [])
    assert run(f"{line} --no-cache") == cold and len(misses) == 5
    assert sorted(Path().rglob("*")) == files


@pytest.mark.parametrize(
    ("before", "change"),
    [
        ({}, {"ops/k.py": OVERRUN}),
        ({"sizes.py": "COUNT = 8"}, {"sizes.py": "COUNT = 9"}),
        ({"sizes.py": "from base import *", "base.py": "COUNT = 8"}, {"base.py": "COUNT = 9"}),
        ({}, {"sizes.py": "COUNT = 9"}),
        ({}, {"src/sizes/__init__.py": "COUNT = 9"}),
        ({"sizes.py": "COUNT = 8"}, {"ops/sizes.py": "COUNT = 9"}),
        ({"sizes.py": b"\xff"}, {"sizes.py": "COUNT = 9"}),
        ({"ops/sizes.py": "COUNT = 8", "sizes.py": "COUNT = 9"}, {"ops/sizes.py": None}),
        ({"ops/setup.py": "", "sizes.py": "COUNT = 9"}, {"ops/setup.py": None}),
        ({"lib/sizes.py": "COUNT = 9"}, {"minitir.toml": 'src = ["lib"]'}),
        ({"sizes.py": "COUNT = 9", "minitir.toml": "select = []"}, {"minitir.toml": None}),
    ],
)
def test_no_change_goes_unnoticed(run, before, change):
    write(before)
    assert findings(run) == []
    for name, text in change.items():
        if text is None:
            os.remove(name)
        else:
            write({name: text})
            os.utime(name, (0, 0))
    assert findings(run) == ["ops/k.py:6 out-of-bounds"]


def test_only_what_changed_is_checked_again(run, misses):
    run("check")
    misses.clear()
    write({"sizes.py": "COUNT = 4", "other.py": GOOD, "unrelated.py": ""})
    run("check")
    assert misses == ["ops/k.py"]


def test_a_diff_neither_trusts_nor_spoils_the_cache(run, misses):
    write({"a.py": MISSPELT})
    cold = run("check")
    misses.clear()
    status, out, err = run("check --diff --unsafe-fixes")
    assert (status, misses) == (1, ["a.py"]) and "+        A[index] = index" in out and "fixable" not in err
    assert run("check") == cold


def test_the_front_end_sees_the_users_files_only_through_the_disk():
    modules = (Path(minitir.__file__).parent / "parser").rglob("*.py")
    look = r'(?<![\w.])open\(|(?<!")os\.(?:path\.(?:is[dfl]|exists|get)|stat|listdir|scandir|environ)|pathlib'
    lines = [line for path in modules for line in path.read_text(encoding="utf-8").splitlines()]
    assert [line for line in lines if re.search(look, line) and "__file__" not in line] == []


def test_a_change_in_minitir_itself_is_noticed(tmp_path):
    package = shutil.copytree(Path(minitir.__file__).parent, tmp_path / "dev" / "minitir")
    write({"other.py": GOOD + "# minitir: file-ignore[race]\n"})

    def output():
        environment = os.environ | {"PYTHONPATH": str(package.parent)}
        command = [sys.executable, "-m", "minitir", "check"]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120).stdout

    assert "to ignore" in output()
    module = package / "project" / "suppressions.py"
    module.write_text(module.read_text().replace("} to ignore", "} to be hidden"))
    assert "to be hidden" in output()


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: b"\xff" * 99, lambda data: data.replace(b"8", b"7")],
)
def test_a_damaged_entry_is_made_again(run, misses, damage):
    write({"other.py": OVERRUN})
    cold = run("check")
    for entry in entries():
        entry.write_bytes(damage(entry.read_bytes()))
    misses.clear()
    assert run("check") == run("check") == cold
    assert "other.py" in misses and len(misses) == len(set(misses))


def test_a_cache_that_cannot_be_made_is_no_fault(run, monkeypatch):
    monkeypatch.setenv("MINITIR_CACHE_DIR", os.path.abspath("other.py"))
    assert run("check") == (0, "Checked 2 kernels: no faults found.\n", "")


def test_a_full_disk_leaves_nothing_behind(run, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert run("check") == (0, "Checked 2 kernels: no faults found.\n", "")
    assert entries() == []


def test_two_runs_at_once_agree(run):
    write({f"k{number}.py": OVERRUN for number in range(20)})
    command = [sys.executable, "-m", "minitir", "check"]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) for _ in range(2)]
    expected = run("check --no-cache")[1]
    assert [each.communicate(timeout=120)[0] for each in both] == [expected, expected]
    assert (run("check")[1], len(entries())) == (expected, 22)


def test_old_entries_are_removed(run):
    run("check")
    for path in entries()[0].parent.iterdir():
        os.utime(path, (0, 0))
    run("check --select race")
    assert len(entries()) == 2 and all(entry.stat().st_mtime for entry in entries())


@pytest.mark.parametrize("has_home", [True, False])
def test_the_cache_never_lands_in_the_project(run, monkeypatch, tmp_path, has_home):
    home = str(tmp_path / "home") if has_home else "~"
    monkeypatch.setattr(os.path, "expanduser", lambda path: path.replace("~", home))
    monkeypatch.delenv("MINITIR_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    files = sorted(Path().rglob("*"))
    assert run("check")[0] == 0
    assert (sorted(Path().rglob("*")), (tmp_path / "home").exists()) == (files, has_home)


def test_a_cached_run_does_not_load_the_parser():
    code = "import sys; from minitir.cli import main; main(['check']); print('minitir.parser' in sys.modules)"
    runs = [subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True) for _ in range(2)]
    assert [run.stdout.split()[-1] for run in runs] == ["True", "False"]
