import json
import re
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest
from project_helpers import CALLER, GOOD, MACRO, MISSPELT, OVERRUN, write

ODD_NAME = "a,b:c 100%\n::é\x1b[2J.py"
PARTIAL = "import other\n" + GOOD.replace("A[index] = index", "other.emit(A)")


def test_an_annotation_has_the_place_from_the_root_of_the_checkout(run, project, monkeypatch):
    write({"ops/k.py": MISSPELT})
    monkeypatch.setenv("GITHUB_WORKSPACE", str(project))
    monkeypatch.chdir("ops")
    status, out, _ = run("check --output-format github k.py gone.py")
    finding, failure, *_ = out.splitlines()
    place = "file=ops/k.py,line=6,endLine=6,col=20,endColumn=24"
    assert finding.startswith(f"::error title=minitir (undefined-name),{place}::k.py:6:20: ")
    assert "%0Ahelp: " in finding
    assert (status, failure) == (2, "::error title=minitir,file=ops/gone.py::gone.py: no such file or directory")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows allows no such name")
def test_the_users_text_cannot_end_an_annotation(run):
    write({ODD_NAME: OVERRUN.replace("index + 1", "index % 8 + 1")})
    annotation, _ = run("check --output-format github")[1].splitlines()
    properties, message = re.fullmatch("::error ([^:]*)::(.*)", annotation).groups()
    assert unquote(dict(pair.split("=") for pair in properties.split(","))["file"]) == r"a,b:c 100%\n::é\x1b[2J.py"
    assert set(re.findall("%..", message)) == {"%25", "%0A"}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows allows no such name")
@pytest.mark.parametrize(
    "options",
    [
        "",
        "--output-format concise",
        "--error-on-partial --compiler tvm==0.27",
        "--diff --unsafe-fixes",
        "--fix --unsafe-fixes",
        "--config \x1b[2J",
    ],
)
def test_the_users_text_cannot_act_on_the_terminal(run, monkeypatch, options):
    write({ODD_NAME: PARTIAL + MISSPELT.replace("indx", "indx  # \x1b[2J \u202e minitir")})
    write({"k.py": GOOD + "# minitir: file-ignore[\x1b(0]\n"})
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    _, out, err = run("check --color never", *options.split())
    assert r"\x1b" in out + err
    assert (out + err).replace("\n", "").isprintable()


def test_sarif_has_rules_places_and_fixes(run):
    write({"my ops/é.py": MISSPELT, "k.py": CALLER, "macros.py": MACRO})
    status, out, _ = run("check --output-format sarif . gone.py")
    log = json.loads(out)
    (only,) = log["runs"]
    overrun, misspelt = only["results"]

    def place(location):
        physical = location["physicalLocation"]
        return physical["artifactLocation"]["uri"], physical["region"]["startLine"]

    assert (status, log["version"], only["invocations"][0]["executionSuccessful"]) == (2, "2.1.0", False)
    rules = [only["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] for result in only["results"]]
    assert rules == [overrun["ruleId"], misspelt["ruleId"]] == ["out-of-bounds", "undefined-name"]
    assert place(overrun["locations"][0]) == ("macros.py", 5)
    assert place(overrun["relatedLocations"][-1]) == ("k.py", 6)
    assert place(misspelt["locations"][0]) == ("my%20ops/%C3%A9.py", 6)
    region = {"startLine": 6, "startColumn": 20, "endLine": 6, "endColumn": 24}
    replacements = misspelt["fixes"][0]["artifactChanges"][0]["replacements"]
    assert replacements == [{"deletedRegion": region, "insertedContent": {"text": "index"}}]


def test_the_users_text_is_neither_link_nor_placeholder_in_sarif(run):
    write({"k.py": GOOD})
    (only,) = json.loads(run("check --output-format sarif {0}[a](b).py")[1])["runs"]
    (notification,) = only["invocations"][0]["toolExecutionNotifications"]
    assert notification["message"]["text"].startswith(r"{{0}}\[a\](b).py: ")


def test_a_fixing_run_keeps_a_machines_format_clean(run):
    write({"k.py": MISSPELT})
    _, out, err = run("check --fix --unsafe-fixes --output-format sarif")
    assert json.loads(out)["runs"][0]["results"] == [] and "Fixed 1 finding" in err


def test_statistics(run):
    write({"a.py": MISSPELT, "b.py": OVERRUN, "c.py": MISSPELT})
    status, out, _ = run("check --statistics")
    assert (status, out.splitlines()[:2]) == (1, ["2  undefined-name (2 fixable)", "1  out-of-bounds"])
    rows = json.loads(run("check --statistics --output-format json")[1])["statistics"]
    assert rows[1] == {"rule": "out-of-bounds", "count": 1, "fixable": 0}


def test_exit_zero_excuses_findings_but_not_failures(run):
    write({"k.py": OVERRUN})
    assert [run(line)[0] for line in ("check", "check --exit-zero", "check --exit-zero gone.py")] == [1, 0, 2]


def test_a_partial_kernel_fails_only_on_request(run):
    write({"k.py": PARTIAL, "whole.py": GOOD})
    assert run("check")[::2] == run("check whole.py --error-on-partial")[::2] == (0, "")
    status, _, err = run("check --error-on-partial")
    assert status == 1 and err.startswith("error: k.py:5: `fill` was understood only in part: line 7: ")


@pytest.mark.parametrize(
    ("variables", "options", "is_coloured"),
    [("NO_COLOR", "--color always", True), ("FORCE_COLOR", "", True), ("FORCE_COLOR", "--color never", False),
     ("FORCE_COLOR NO_COLOR", "", False)],
)  # fmt: skip
def test_colour(run, monkeypatch, variables, options, is_coloured):
    Path("k.py").write_text(OVERRUN)
    for name in variables.split():
        monkeypatch.setenv(name, "1")
    assert ("\x1b[" in run(f"check {options}")[1]) == is_coloured
