"""Parses one logical line, settling what one token of lookahead cannot: soft keywords and `with (...):`."""

from __future__ import annotations

from minitir.parser.syntax import driver, tree
from minitir.parser.syntax.builders import Header
from minitir.parser.syntax.driver import Stuck, Token
from minitir.parser.syntax.errors import Invalid

Line = list[tree.Stmt] | Header | tree.Expr  # Simple statements, a header or a decorator.

HEADER_WORDS = ("if", "elif", "else", "for", "while", "with", "try", "except", "finally", "def", "class", "async")
CLOSERS = {"(": ")", "[": "]", "{": "}"}
DEPTH_CHANGE = dict.fromkeys(CLOSERS, 1) | dict.fromkeys(CLOSERS.values(), -1)


def parse_line(tokens: list[Token], in_match: bool = False) -> Line:
    """Raises the `Stuck` or `Invalid` of the reading that got furthest."""
    word = tokens[0][1]
    if word in ("with", "async") and (bracket := _items_bracket(tokens)):
        return _either(_retag(tokens, {bracket: "_WITH_OPEN"}), tokens)
    if in_match and word == "case":
        tokens = _retag(tokens, {0: "_CASE"})
    try:
        line: Line = driver.run(tokens)
    except (Stuck, Invalid):
        if not (soft := _soft_keywords(tokens)):
            raise
        return _either(tokens, _retag(tokens, soft))
    return line


def _either(preferred: list[Token], other: list[Token]) -> Line:
    failures = []
    for tokens in (preferred, other):
        try:
            line: Line = driver.run(tokens)
        except (Stuck, Invalid) as failure:
            failures.append(failure)
        else:
            return line
    raise max(failures, key=lambda failure: (isinstance(failure, Invalid), failure.start))


def _retag(tokens: list[Token], kinds: dict[int, str]) -> list[Token]:
    return [(kinds[index], *token[1:]) if index in kinds else token for index, token in enumerate(tokens)]


def _soft_keywords(tokens: list[Token]) -> dict[int, str]:
    if tokens[0][1] == "match":
        return {0: "_MATCH"}
    return {
        index: "_TYPE"
        for index, (kind, word, _, _) in enumerate(tokens)
        if (kind, word) == ("NAME", "type") and tokens[index + 1][0] == "NAME"
        if index == 0 or tokens[index - 1][0] in (";", ":")
    }


def _items_bracket(tokens: list[Token]) -> int | None:
    """The index of the `(` after `with`, if it encloses all of the header."""
    bracket = 1 if tokens[0][0] == "with" else 2
    if len(tokens) <= bracket or tokens[bracket][0] != "(":
        return None
    depth = 0
    for index in range(bracket, len(tokens)):
        depth += DEPTH_CHANGE.get(tokens[index][0], 0)
        if not depth:
            return bracket if tokens[index + 1][0] in (":", "END") else None
    return bracket
