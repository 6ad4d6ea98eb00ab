import pytest
from project_helpers import GOOD, checked, write

from minitir.editor.checking import is_excluded

ALL = ["build/deep/k.py", "build/k_gen.py", "k.py", "ops/k.py", "ops/k_gen.py"]


@pytest.fixture(autouse=True)
def kernels(project):
    write(dict.fromkeys(ALL, GOOD))


@pytest.mark.parametrize(("name", "form"), [("minitir.toml", "exclude = {!r}"), (".gitignore", None)])
def test_a_search_leaves_out_what_is_listed_but_not_what_is_named(run, name, form):
    patterns = ["build/", "*_gen.py"]
    write({name: form.format(patterns) if form else "\n".join(patterns)})
    assert checked(run) == ["k.py", "ops/k.py"]
    assert checked(run, "ops") == ["ops/k.py"]
    assert checked(run, "ops/k_gen.py") == ["ops/k_gen.py"]
    assert checked(run, "build") == ["build/deep/k.py"]


def test_force_exclude_leaves_out_what_is_named(run):
    write({"minitir.toml": 'exclude = ["build"]'})
    assert checked(run, "--force-exclude build/deep/k.py build k.py") == ["k.py"]
    assert run("check --force-exclude build/deep/k.py") == (0, "Checked 0 kernels.\n", "")
    assert run("check --force-exclude --stdin-filename build/new.py", stdin=GOOD)[1] == "Checked 0 kernels.\n"
    assert (is_excluded("build/new.py"), is_excluded("new.py")) == (True, False)


def test_a_pattern_does_not_reach_the_folders_around_the_project(run, project):
    assert checked(run, "--force-exclude k.py --exclude", f"{project.name},{project.parent.name}") == ["k.py"]


def test_options_replace_or_extend_the_exclusions(run):
    write({"minitir.toml": 'exclude = ["build"]\nforce-exclude = true'})
    assert checked(run, "--exclude ops,/k.py") == ALL[:2]
    assert checked(run, "--extend-exclude ops") == ["k.py"]
    assert checked(run, "--no-force-exclude build") == ALL[:2]


def test_the_nearest_gitignore_decides(run):
    write({".gitignore": "# generated\r\n*_gen.py\r\n!\r\n[\r\n", "ops/.gitignore": "!k_gen.py\n/k.py"})
    write({".git/info/exclude": "deep"})
    assert checked(run) == ["k.py", "ops/k_gen.py"]
    assert checked(run, "--no-respect-gitignore") == ALL


def test_a_gitignore_outside_the_repository_does_not_count(run):
    write({"../.gitignore": "k.py"})
    assert checked(run) == ALL
