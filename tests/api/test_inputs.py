from pathlib import Path

import pytest

from minitir.project.inputs import files_in


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("b.py", "a.py", "log.txt", "ops/c.py", ".git/d.py", "env/pyvenv.cfg", "env/lib/e.py"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def test_a_folder_gives_its_python_files_but_not_hidden_ones_or_environments():
    assert list(files_in(["."])) == ["a.py", "b.py", "ops/c.py"]


def test_what_is_named_is_taken_whatever_it_is():
    assert list(files_in(["log.txt", ".git", "env", "gone.py"])) == ["log.txt", ".git/d.py", "env/lib/e.py", "gone.py"]


def test_each_file_comes_once_under_the_path_first_given():
    assert list(files_in(["./ops/c.py", "ops", "ops/../ops/c.py"])) == ["./ops/c.py"]


def test_links_are_followed_but_not_in_circles():
    Path("ops/up").symlink_to("..")
    Path("ops/self.py").symlink_to("self.py")
    assert list(files_in(["ops"])) == ["ops/c.py", "ops/up/a.py", "ops/up/b.py"]
