"""Facts about a kernel, and the rules that judge them. Importing this package registers every rule."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain

from minitir.analysis import rules as _rules  # noqa: F401
from minitir.analysis.facts import Facts
from minitir.analysis.registry import RULES, Rule
from minitir.diagnostics.findings import Finding
from minitir.diagnostics.source import NO_SPAN

__all__ = ["RULES", "Facts", "Rule", "check_function"]


def check_function(facts: Facts, rules: Iterable[Rule]) -> Iterator[tuple[Rule, Finding]]:
    """For each rule, what the front end recorded under its name and what it finds in the IR, each once."""
    seen = set()
    for rule in rules:
        with facts.searching(rule.name, NO_SPAN):
            for finding in chain(facts.recorded(rule.name), rule.check(facts)):
                if (key := (rule.name, finding.span, finding.subject, finding.message)) not in seen:
                    seen.add(key)
                    yield rule, finding
