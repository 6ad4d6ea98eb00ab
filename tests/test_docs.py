"""What the README and the docs show is what minitir does."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import minitir
from minitir import testing
from minitir.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def test_the_readme_shows_real_output():
    (session,) = blocks(ROOT / "README.md", "console")
    command, _, output = session.removeprefix("$ ").partition("\n")
    done = subprocess.run([sys.executable, "-m", *shlex.split(command)], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout == output


@pytest.fixture
def beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(ROOT / "tests" / "cases" / "core" / "ragged_scratch.py", tmp_path / "kernels.py")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", ["python.md", "running.md", "passes.md"])
def test_the_python_examples_run(beside_the_examples, page):
    examples = [example for example in blocks(ROOT / "docs" / page, "python") if "tvm." not in example]
    assert examples
    for example in examples:
        exec(example, names := {})
        for test in [value for name, value in names.items() if name.startswith("test_")]:
            test()


def test_the_page_on_running_shows_real_output(beside_the_examples, capsys):
    page = ROOT / "docs" / "running.md"
    Path("ref.py").write_text(blocks(page, "python")[0])
    command, _, output = blocks(page, "console")[0].removeprefix("$ minitir ").partition("\n")
    assert (main(shlex.split(command)), capsys.readouterr().out) == (0, output)


def test_every_public_name_is_documented():
    page = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    assert [name for name in (*minitir.__all__, *testing.__all__) if not re.search(rf"[`.]{name}\b", page)] == []


def test_the_page_of_rules_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "rules_page.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run scripts/rules_page.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
