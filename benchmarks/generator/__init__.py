"""Draws TileLang kernels from a seed.

A kernel has no race and nothing that C leaves undefined, on any inputs of `oracle_questions.seeded`. Where the order of
floating-point atomics is open, their operands are exact. TileLang may still refuse a kernel.
"""

import random

from benchmarks.generator import control, elementwise, layers, memory, threads, tiles
from benchmarks.generator.draft import Draft

FAMILIES = [family for module in (elementwise, memory, control, tiles, threads, layers) for family in module.FAMILIES]


def draw(seed: int, number: int) -> tuple[str, str]:
    """The name of a family, and a file with one kernel, `main`. The families follow each other."""
    family, draft = FAMILIES[number % len(FAMILIES)], Draft(random.Random(f"{seed} {number}"))
    family(draft)
    return family.__name__, draft.text()
