"""Syntax errors, and the limits on nesting."""

from __future__ import annotations

MAX_EXPRESSION_DEPTH = 2_000  # Each term of a sum is a level, and so is each `elif`.
MAX_BLOCK_DEPTH = 200


class Invalid(Exception):
    """A syntax error at the characters `start` to `end`. `cause` is the extent and message of a second label."""

    def __init__(self, start: int, end: int, message: str, help: str, cause: tuple[int, int, str] | None = None):
        super().__init__(message)
        self.start, self.end = start, end
        self.message, self.help, self.cause = message, help, cause


class Errors:
    """The syntax errors of one text, kept so that one cause gives one error."""

    def __init__(self) -> None:
        self.found: list[Invalid] = []
        self.debris: list[Invalid] = []  # What pasting leaves behind; only the first of these is ever reported.
        self.line_is_broken = False  # The line being placed has an error already.
        self.last_misplaced: int | None = None  # The number of a logical line in the current function.
        self.line_number = 0

    def add_layout(self, error: Invalid, is_local: bool = False) -> None:
        """A misplaced line makes others in its function look misplaced, so after it only a distant local one counts."""
        is_new = self.last_misplaced is None or (is_local and self.line_number > self.last_misplaced + 2)
        if is_new and not self.line_is_broken:
            self.found.append(error)
        self.last_misplaced = self.line_number

    def in_order(self, pasted: bool) -> list[Invalid]:
        first_debris = [] if pasted else sorted(self.debris, key=lambda error: error.start)[:1]
        return sorted(self.found + first_debris, key=lambda error: error.start)
