"""The words in which a run records its first fault."""

CHECK, BLOCK, THREAD, FACTS = range(4)  # `CHECK` is 0 for as long as there is none.
MAX_FACTS = 64
WORDS = FACTS + MAX_FACTS
