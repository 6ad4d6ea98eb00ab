"""Draws TileLang kernels from a seed.

On the inputs of `oracle_questions.seeded`, a kernel has no race and no signed overflow. Floating-point atomics have no
fixed order, so their operands are whole numbers. TileLang may still refuse a kernel.
"""

import random

from benchmarks.generator import chains, control, elementwise, layers, memory, threads, tiles
from benchmarks.generator.draft import Draft

FAMILIES = [
    family for module in (elementwise, memory, control, tiles, threads, layers, chains) for family in module.FAMILIES
]


def draw(seed: int, number: int) -> tuple[str, str]:
    """A name, and a file with one kernel, `main`. The text depends on the seed and on that name alone."""
    cycle, position = divmod(number, len(FAMILIES))
    family = FAMILIES[position]
    occurrence = cycle * FAMILIES.count(family) + FAMILIES[:position].count(family)
    draft = Draft(random.Random(f"{seed} {family.__name__} {occurrence}"))
    family(draft)
    return f"{family.__name__}_{occurrence}", draft.text()
