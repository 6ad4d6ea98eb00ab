"""Facts about a kernel, and the rules that judge them. Importing this package registers every rule."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from minitir.analysis import rules as _rules  # noqa: F401
from minitir.analysis.facts import Facts
from minitir.analysis.registry import RULES, Rule
from minitir.findings import Finding

__all__ = ["RULES", "Facts", "Rule", "check_function"]


def check_function(facts: Facts, rules: Iterable[Rule]) -> Iterator[tuple[Rule, Finding]]:
    """For each rule, what the front end recorded under its name and what it finds in the IR, each once."""
    seen = set()
    for rule in rules:
        found = rule.check(facts)
        for finding in (*facts.recorded(rule.name), *found) if facts.function.faults else found:
            if (key := (rule.name, finding.span, finding.message)) not in seen:
                seen.add(key)
                yield rule, finding
