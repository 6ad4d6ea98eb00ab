#!/usr/bin/env python3
"""Write docs/rules.md from the rules' docstrings."""

from pathlib import Path

from minitir.analysis import RULES

PAGE = Path(__file__).resolve().parents[1] / "docs" / "rules.md"
HEAD = """\
# Rules

`minitir rule NAME` says why a fault matters and what the rule leaves alone, with a faulty and a correct kernel.
An error that happens only on some paths through the host code is reported as a warning.
Many findings have a [fix](fixes.md).

| Rule | Severity | Finds |
|---|---|---|
"""


def page() -> str:
    rows = (f"| `{name}` | {rule.severity} | {rule.manual.splitlines()[0]} |\n" for name, rule in sorted(RULES.items()))
    return HEAD + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
