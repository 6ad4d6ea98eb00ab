"""Runs the LALR tables over the tokens of one logical line, building nodes as rules reduce.

tables.txt has five paragraphs: a heading, the terminals, the nonterminals, the rules and the states. A rule is its
builder, head and length, then its children's places on the stack. A state is its default action, then pairs of symbol
and action. A positive action is the next state, a negative one reduces by rule `~action`, and 0 is an error.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from minitir.parser.syntax import builders, literals, signatures, tree
from minitir.parser.syntax.errors import Invalid

Token = tuple[str, str, int, int]  # Kind, text, start and end. A keyword or operator is its own kind.
Builder = Callable[..., Any]
# Builder, head, length, what takes the children from the stack (None: the top is all), and the memo of `_landing`.
Rule = tuple[Builder, int, int, Callable[[list[Any]], Sequence[Any]] | None, dict[int, int]]


class Stuck(Exception):
    """The grammar has no place for that one of `tokens` which begins at `start`."""

    def __init__(self, start: int, tokens: list[Token]) -> None:
        super().__init__(start)
        self.start, self.tokens = start, tokens


def _builder(name: str) -> Builder:
    found = vars(builders).get(name) or vars(literals).get(name) or vars(signatures).get(name)
    builder: Builder = found or getattr(tree, name.title().replace("_", ""))
    return builder


def _rule(line: str) -> Rule:
    name, *numbers = line.split()
    head, length, *places = map(int, numbers)
    if length == 1 and places == [-1]:
        return _builder(name), head, length, None, {}
    if len(places) > 1:
        return _builder(name), head, length, itemgetter(*places), {}
    only = slice(places[0], places[0] + 1 or None) if places else slice(0)
    return _builder(name), head, length, itemgetter(only), {}


def _load() -> tuple[dict[str, int], int, list[Rule], list[str]]:
    with open(os.path.join(os.path.dirname(__file__), "tables.txt"), encoding="utf-8") as file:
        _, terminals, nonterminals, rules, states = file.read().split("\n\n")
    numbers = {terminal: number for number, terminal in enumerate(terminals.split())}
    symbol_count = len(numbers) + len(nonterminals.split())
    return numbers, symbol_count, [_rule(line) for line in rules.splitlines()], states.splitlines()


TERMINALS, _SYMBOL_COUNT, _RULES, _STATES = _load()
# A kernel visits few of the states, so each is a row of errors until `_row` first reads it.
_UNREAD = [0] * _SYMBOL_COUNT
_ROWS = [_UNREAD] * len(_STATES)


def _row(state: int) -> list[int]:
    if _ROWS[state] is _UNREAD:
        numbers = map(int, _STATES[state].split())
        row = [next(numbers)] * _SYMBOL_COUNT
        for symbol in numbers:
            row[symbol] = next(numbers)
        _ROWS[state] = row
    return _ROWS[state]


def _landing(below: int, head: int, lookahead: int) -> int:
    """The state after reducing to `head` over state `below`, and by every rule after it that only renames."""
    while True:
        state = _row(below)[head]
        action = _row(state)[lookahead]
        if action >= 0:
            return state
        builder, head, length, _, _ = _RULES[~action]
        if length != 1 or builder is not builders.same:
            return state


def run(tokens: list[Token]) -> Any:
    """What the builders make of `tokens`, which finish with an END. Raises `Stuck`, or a builder's `Invalid`."""
    rows, rules, terminals = _ROWS, _RULES, TERMINALS
    states = [0]
    values: list[Any] = [None]  # Absent children are read from the bottom of the stack.
    starts = [0]
    state = last_end = 0
    for kind, text, start, end in tokens:
        lookahead = terminals[kind]
        action = rows[state][lookahead] or _row(state)[lookahead]
        while action < 0:
            build, head, length, children, landings = rules[~action]
            if children is None:
                values[-1] = build(starts[-1], last_end, values[-1])
            else:
                values[-length] = build(starts[-length], last_end, *children(values))
                if length > 1:
                    rest = 1 - length
                    del states[rest:], values[rest:], starts[rest:]
            key = states[-2] * _SYMBOL_COUNT + lookahead
            try:
                state = landings[key]
            except KeyError:
                state = landings[key] = _landing(states[-2], head, lookahead)
            states[-1] = state
            action = rows[state][lookahead]
        if not action:
            raise Stuck(start, tokens)
        state, last_end = action, end
        states.append(state)
        values.append(text)
        starts.append(start)
    return values[1]


def can_follow(tokens: list[Token], kind: str) -> bool:
    """Whether a token of this kind could come after `tokens`, the beginning of a line."""
    try:
        run([*tokens, (kind, "", -1, -1)])
    except (Stuck, Invalid):
        return False
    return True
