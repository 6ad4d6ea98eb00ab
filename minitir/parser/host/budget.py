"""The limits of host evaluation. They count work, never time, so that a verdict is the same on every machine."""

from __future__ import annotations

from typing import Any

# Only calls, loop iterations and work on large containers count: straight-line code is bounded by the size of the file.
STEP_BUDGET = 50_000
SMALL_BUDGET = 3_000  # For code that is unlikely to matter to a kernel, such as a reference computation.
ITEMS_MADE_IN_A_STEP = 500
ITEMS_VISITED_IN_A_STEP = 100
CHARACTERS_IN_A_STEP = 100  # Of a `while`, which may never end.
LONG_BODY = 1_000  # Characters of any other loop, or of a function, that cost a further step.
MAX_CALL_DEPTH = 100
MAX_IMPORT_DEPTH = 60
MAX_INSPECTED_MODULES = 32  # Past these, none is read just to learn what code that is not followed may change.
MAX_PATHS = 48  # Through one function with one set of arguments, or through a module's top level.
MAX_ITEMS = 100_000
MAX_NESTED_ITEMS = 400_000  # Items, with those of the containers inside.
MAX_EXPRESSION_NODES = 5_000
MAX_POINTS_TO_STEPS = 25_000  # Steps of propagation. Past them, skipped code may change all that it reaches.
MAX_INTEGER_BITS = 4096  # Bits.
_CHARACTERS_IN_AN_ITEM = 10
_CONTAINERS = frozenset({tuple, list, set, frozenset, dict})
NUMBERS = frozenset({int, float, bool})

TOO_MANY_STEPS = f"host code runs past the limit of {STEP_BUDGET:,} calls and loop iterations"
PAST_SMALL_BUDGET = f"host code runs past the limit of {SMALL_BUDGET:,} steps in a caller or an imported function"
TOO_DEEP = f"calls and macros nest past the limit of {MAX_CALL_DEPTH}"
TOO_MANY_ITEMS = f"a host string or container grows past the limit of {MAX_ITEMS:,} items"
TOO_MANY_NODES = f"an expression grows past the limit of {MAX_EXPRESSION_NODES:,} nodes"
TOO_WIDE = f"a host integer grows past the limit of {MAX_INTEGER_BITS:,} bits"


class OverBudget(Exception):
    """The host code goes past a limit, which the message names."""


def items_in(value: Any) -> int:
    """How many items Python may visit to compare, search or print `value`. It stops past `MAX_NESTED_ITEMS`."""
    pending, count = [value], 0
    while pending and count <= MAX_NESTED_ITEMS:
        part = pending.pop()
        if isinstance(part, (str, bytes)):
            count += len(part)
        elif isinstance(part, range):
            count += len(part[: MAX_NESTED_ITEMS + 1])
        elif isinstance(part, (tuple, list, set, frozenset, dict)):
            count += len(part)
            if isinstance(part, dict):
                pending += [*part, *part.values()]
            elif not NUMBERS.issuperset(map(type, part)):
                pending += part
    return count


def bulk_of(value: Any) -> int:
    """Like `items_in`, for work that passes quickly over text and not at all over a range."""
    pending, count = [value], 0
    while pending and count <= MAX_NESTED_ITEMS:
        part = pending.pop()
        kind = type(part)
        if kind is str or kind is bytes:
            count += min(len(part), MAX_ITEMS) // _CHARACTERS_IN_AN_ITEM  # A longer one is a literal.
        elif kind in _CONTAINERS:
            count += len(part)
            if kind is dict:
                pending += [*part, *part.values()]
            elif len(part) < 32 or not NUMBERS.issuperset(map(type, part)):
                pending += part
    return min(count, MAX_NESTED_ITEMS)
