"""Cuts text into the tokens of logical lines. It never fails: what is not a token becomes an ERROR token."""

from __future__ import annotations

import re
from functools import cache

from minitir.parser.syntax.driver import TERMINALS, Token

# The text of an ERROR token says what is wrong.
BAD_CHARACTER, UNCLOSED_STRING, BROKEN_FSTRING = "bad character", "unclosed string", "broken f-string"
DEEP_FSTRING = "deep f-string"

MAX_FSTRING_DEPTH = 100
QUOTED = (
    r"""(?:'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''|"{3}[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"{3}"""
    r"""|'(?!'')[^'\\\n]*(?:\\.[^'\\\n]*)*'|"(?!"")[^"\\\n]*(?:\\.[^"\\\n]*)*")"""
)
_DIGITS = "[0-9](?:_?[0-9])*"
_TOKEN = re.compile(
    # The commonest tokens share the first group. A name beside a quote or a non-ASCII letter waits for a later one.
    r"[ \t\f]*(?:([A-Za-z_]\w*(?![^\0-!#-&(-/:-@\[-^`{-\x7f])|[,;~]|\.(?:\.\.|(?![0-9]))"
    r"|->|(?:\*\*?|//?|<<?|>>?|[-+=:%&|^@!])=?)"
    r"|([(\[{])|([)\]}])"
    r"|((?:#[^\n]*)?(?:\n|\Z))"
    rf"|(0[xX](?:_?[0-9a-fA-F])+|0[oObB](?:_?[0-9])+|(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})"
    rf"(?:[eE][-+]?{_DIGITS})?[jJ]?)"
    rf"|((?:[uU]|[rR][bB]?|[bB][rR]?)?{QUOTED})"
    r"""|((?:[fFtT][rR]?|[rR][fFtT])(?:'''|"{3}|'|"))"""
    r"""|((?:[uU]|[rR][bB]?|[bB][rR]?)?['"][^\n]*)"""
    r"|(\\\n(?!\Z))"
    r"|([^\0-/:-@\[-^`{-\x7f]+|.))",
    re.ASCII | re.DOTALL,
)
_PLAIN, _OPEN, _CLOSE, _NEWLINE, _NUMBER, _STRING, _FSTRING, _UNCLOSED, _CONTINUATION, _OTHER = range(1, 11)
_KINDS = {word: word for word in TERMINALS if not word.isupper()}
_SPACE = re.compile(r"(?:\s|#.*)*")


class _BrokenFString(Exception):
    pass


@cache
def _fstring_text(quote: str, is_raw: bool, in_spec: bool) -> re.Pattern[str]:
    """Matches the literal text up to the next field or the closing quote."""
    mark = quote[0]
    parts = [rf"[^{{}}\\{mark}]+|{mark}(?!{mark * 2})" if len(quote) == 3 else rf"[^{{}}\\\n{mark}]+"]
    if not is_raw:
        parts.append(r"\\N\{[^{}\n'\"]*\}")
    parts.append(r"\\[^{}]?")
    if not in_spec:
        parts.append(r"\{\{|\}\}")
    return re.compile(f"(?:{'|'.join(parts)})*")


class Lexer:
    def __init__(self, text: str, end: int) -> None:
        self.text, self.end = text, end
        self._never_closed: set[int] = set()

    def line(self, offset: int) -> list[Token]:
        """The logical line at `offset`. It finishes with an END token, whose own end is where the next line begins."""
        tokens: list[Token] = []
        add, kind_of = tokens.append, _KINDS.get
        opened: list[int] = []
        while True:
            for match in _TOKEN.finditer(self.text, offset, self.end):
                group = match.lastindex or 0
                word = match[group]
                start, end = match.span(group)
                if group == _PLAIN:
                    add((kind_of(word, "NAME"), word, start, end))
                elif group == _OPEN:
                    add((word, word, start, end))
                    opened.append(start)
                elif group == _CLOSE:
                    add((word, word, start, end))
                    del opened[-1:]
                elif group == _NEWLINE:
                    if not opened or self._gives_up(opened, tokens[0][2], end):
                        add(("END", "", start, end))
                        return tokens
                elif group == _NUMBER:
                    add(("NUMBER", word, start, end))
                elif group == _STRING:
                    add(("STRING", word, start, end))
                else:
                    offset = self._uncommon(group, word, start, tokens)
                    break

    def lines(self, offset: int) -> list[Token]:
        """All the text from `offset` on, as if it were one logical line."""
        tokens: list[Token] = []
        while offset < self.end:
            *more, (_, _, _, offset) = self.line(offset)
            tokens += more
        return [*tokens, ("END", "", self.end, self.end)]

    def _gives_up(self, opened: list[int], first: int, next_line: int) -> bool:
        """Whether to end a line inside brackets. Only the first bracket that is never closed reads on to the end."""
        if next_line == self.end:
            self._never_closed.update(opened)
            return True
        if opened[0] not in self._never_closed:
            return False
        column = first - self.text.rfind("\n", 0, first) - 1
        return self.text[next_line : next_line + column + 1].lstrip(" \t")[:1] not in ("", "\n", "#", ")", "]", "}")

    def _uncommon(self, group: int, word: str, start: int, tokens: list[Token]) -> int:
        """Adds the tokens that begin with `word`, and returns where they end."""
        if group == _CONTINUATION:
            return start + len(word)
        if group == _FSTRING:
            return self._outer_fstring(word, start, tokens)
        if group == _UNCLOSED:
            tokens.append(("ERROR", UNCLOSED_STRING, start, start + len(word)))
        else:
            tokens.append(_word(word, start))
        return tokens[-1][3]

    def _outer_fstring(self, opening: str, start: int, tokens: list[Token]) -> int:
        count = len(tokens)
        try:
            return self._fstring(opening, start, tokens, 0)
        except _BrokenFString as broken:
            as_plain = _TOKEN.match(self.text, start + len(opening.rstrip("'\"")), self.end)
            assert as_plain  # A quote always begins a string, closed or not.
            problem = BROKEN_FSTRING if as_plain.lastindex == _STRING else UNCLOSED_STRING
            tokens[count:] = [("ERROR", str(broken) or problem, start, as_plain.end())]
            return as_plain.end()

    def _fstring(self, opening: str, start: int, tokens: list[Token], depth: int) -> int:
        quote = opening.lstrip("fFtTrR")
        tokens.append(("FSTRING_START", opening, start, start + len(opening)))
        offset = self._parts(start + len(opening), quote, "r" in opening.lower(), False, tokens, depth)
        if not self.text.startswith(quote, offset, self.end):
            raise _BrokenFString
        tokens.append(("FSTRING_END", quote, offset, offset + len(quote)))
        return offset + len(quote)

    def _parts(self, offset: int, quote: str, is_raw: bool, in_spec: bool, tokens: list[Token], depth: int) -> int:
        """Adds the text and fields of an f-string, or of one of its format specifications."""
        if depth > MAX_FSTRING_DEPTH:
            raise _BrokenFString(DEEP_FSTRING)
        while True:
            match = _fstring_text(quote, is_raw, in_spec).match(self.text, offset, self.end)
            if match and match[0]:
                text = match[0].replace("\\", "\\\\") if is_raw else match[0]
                tokens.append(("FSTRING_TEXT", text, offset, match.end()))
                offset = match.end()
            if not self.text.startswith("{", offset, self.end):
                return offset
            offset = self._field(offset, tokens, depth)
            if tokens[-1][0] == ":":
                offset = self._parts(offset, quote, is_raw, True, tokens, depth + 1)
                if not self.text.startswith("}", offset, self.end):
                    raise _BrokenFString
                tokens.append(("}", "}", offset, offset + 1))
                offset += 1

    def _field(self, brace: int, tokens: list[Token], depth: int) -> int:
        """Adds the tokens of a field, up to its closing brace or the colon of its format specification."""
        tokens.append(("{", "{", brace, brace + 1))
        offset, brackets = brace + 1, 0
        while offset < self.end and (match := _TOKEN.match(self.text, offset, self.end)):
            group = match.lastindex or 0
            word = match[group]
            start, offset = match.span(group)
            if not brackets and word in ("}", ":", ":="):
                tokens.append((word[0], word[0], start, start + 1))
                return start + 1
            if not brackets and word == "=" and (space := _SPACE.match(self.text, offset, self.end)):
                echo = self.text[brace + 1 : offset] + re.sub("#.*", "", space[0])
                tokens.append(("FSTRING_ECHO", echo, brace + 1, space.end()))
            elif group in (_PLAIN, _OPEN, _CLOSE):
                tokens.append((_KINDS.get(word, "NAME"), word, start, offset))
                brackets += (group == _OPEN) - (group == _CLOSE)
            elif group in (_NUMBER, _STRING):
                tokens.append(("NUMBER" if group == _NUMBER else "STRING", word, start, offset))
            elif group == _FSTRING:
                offset = self._fstring(word, start, tokens, depth + 1)
            elif group == _UNCLOSED:
                break
            elif group == _OTHER:
                offset = self._uncommon(group, word, start, tokens)
        raise _BrokenFString


def _word(word: str, start: int) -> Token:
    """The name at the start of `word`, in the normal form by which Python compares names, or else an ERROR."""
    from unicodedata import normalize

    if not word[0].isidentifier():
        length = next((index for index, letter in enumerate(word) if letter.isidentifier()), len(word))
        return "ERROR", BAD_CHARACTER, start, start + length
    length = next((index for index, letter in enumerate(word) if not f"_{letter}".isidentifier()), len(word))
    return _KINDS.get(word[:length], "NAME"), normalize("NFKC", word[:length]), start, start + length
