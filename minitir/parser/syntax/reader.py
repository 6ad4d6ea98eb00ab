"""The loop over a text's logical lines."""

from __future__ import annotations

import re

from minitir.parser.syntax import tree
from minitir.parser.syntax.blocks import Outline
from minitir.parser.syntax.driver import Stuck, Token
from minitir.parser.syntax.errors import MAX_EXPRESSION_DEPTH, Errors, Invalid
from minitir.parser.syntax.lexer import Lexer
from minitir.parser.syntax.lines import Line, parse_line


def read_module(text: str, pasted: bool) -> tuple[tree.Module, list[Invalid]]:
    reader = _Reader(text, pasted, Errors())
    module = reader.read()
    if reader.errors.found or reader.errors.debris:
        from minitir.parser.syntax.paste import plain_spaces, without_prefixes
        from minitir.parser.syntax.recovery import without_open_docstring

        # These faults change how all the text after them is cut into tokens, so it is mended and read again.
        errors = Errors()
        mended = without_prefixes(plain_spaces(text, errors), errors)
        if reader.errors.found:
            mended = without_open_docstring(mended, errors)
        if mended != text:
            reader = _Reader(mended, pasted, errors)
            module = reader.read()
    return module, reader.errors.in_order(pasted)


def read_expression(text: str, start: int, end: int) -> tree.Expr | None:
    tokens = Lexer(text, min(end, len(text))).lines(start)
    try:
        line = parse_line(tokens)
    except (Stuck, Invalid):
        return None
    match line:
        case [tree.ExprStmt(value)] if tokens[-2][0] != ";" and tokens[0][0] != "yield":
            return value
    return None


class _Reader:
    def __init__(self, text: str, pasted: bool, errors: Errors) -> None:
        self.text, self.pasted, self.errors = text, pasted, errors
        self.lexer = Lexer(text, len(text))
        self.outline = Outline(text, errors, pasted)
        self.has_log = False

    def read(self) -> tree.Module:
        text, outline = self.text, self.outline
        offset = 0
        while offset < len(text):
            tokens = self.lexer.line(offset)
            if len(tokens) == 1:
                offset = tokens[0][3]
                continue
            indent = text[offset : tokens[0][2]]
            if not indent and outline.awaits_body and self._has_lost_indentation(tokens):
                break
            try:
                line = parse_line(tokens, tokens[0][1] == "case" and outline.expects_case(indent))
            except (Stuck, Invalid):
                offset = self._recover(offset, indent, tokens)
                continue
            if self.pasted and _could_be_words(line) and (after := self._skip_log(offset, indent)):
                offset = after
                continue
            if len(tokens) > MAX_EXPRESSION_DEPTH:
                from minitir.parser.syntax.nesting import within_limit

                line = within_limit(tokens, line, self.errors)
            outline.add(indent, tokens, line)
            offset = tokens[-1][3]
        return outline.finish()

    def _recover(self, offset: int, indent: str, tokens: list[Token]) -> int:
        """Deals with a line that did not parse, and returns where to go on."""
        from minitir.parser.syntax import paste, recovery

        if after := paste.marker_end(self.text, offset, self.errors) or self._skip_log(offset, indent):
            return after
        tokens = paste.without_markers(self.text, tokens, self.errors)
        in_match = self.outline.expects_case(indent)
        block_goes_on = not self.outline.is_in_block(indent) and self._block_goes_on(self._line_after(offset))
        tokens, line = recovery.recover(self.lexer, tokens, in_match, block_goes_on, self.errors)
        self.errors.line_is_broken = True
        self.outline.add(indent, tokens, line)
        self.errors.line_is_broken = False
        return tokens[-1][3]

    def _skip_log(self, offset: int, indent: str) -> int | None:
        """Where the log that begins at `offset` ends, if one does."""
        from minitir.parser.syntax import paste

        if self.outline.is_in_block(indent):
            return None

        expected = (self.pasted or self.has_log) and self.outline.is_between_statements(indent)
        expected = expected and not self._block_goes_on(self._line_after(offset))
        if after := paste.log_end(self.text, offset, expected, self.errors):
            self.has_log = True
            if not self._block_goes_on(after):
                self.outline.restart()
        return after

    def _line_after(self, offset: int) -> int:
        return self.text.find("\n", offset) + 1 or len(self.text)

    def _block_goes_on(self, offset: int) -> bool:
        """Whether the next line from `offset` on is a statement of a block that is still open."""
        from minitir.parser.syntax.paste import next_statement_indent

        indent = next_statement_indent(self.text, offset)
        return indent is not None and self.outline.is_in_block(indent)

    def _has_lost_indentation(self, tokens: list[Token]) -> bool:
        """If no line from here on is indented, which block each belongs to is unknown: they become one `BadStmt`."""
        start, rest = tokens[0][2], tokens[-1][3]
        if re.compile(r"\n[ \t]+[^\s#]").search(self.text, start):
            return False
        if not re.compile(r"^[^\s#]", re.MULTILINE).search(self.text, rest):
            return False
        message = "this text has lost its indentation"
        help = "copy it again in a way that keeps the spaces at the start of each line"
        self.errors.found.append(Invalid(start, tokens[-2][3], message, help))
        self.outline.fill_body(tree.BadStmt(start, len(self.text.rstrip()), [], []))
        return True


def _could_be_words(line: Line) -> bool:
    """Whether a line is Python only by chance, like `Before` or `ValueError: mismatch`."""
    match line:
        case [tree.ExprStmt(tree.Name())]:
            return True
        case [tree.AnnAssign(tree.Name(name), _, None)]:
            return name.lower().endswith(("error", "warning", "exception", "note", "info"))
    return False
