"""The builders of numbers, strings, f-strings and t-strings."""

from __future__ import annotations

import re
from itertools import groupby

from minitir.parser.syntax import tree
from minitir.parser.syntax.errors import Invalid

_SINGLETONS = {"None": None, "True": True, "False": False}
_ESCAPES = dict(zip("\\'\"abfnrtv", "\\'\"\a\b\f\n\r\t\v", strict=True)) | {"\n": ""}
_HEX_DIGITS = {"x": 2, "u": 4, "U": 8}
_BYTES_ESCAPE = r"(?s)\\([0-7]{1,3}|x[0-9a-fA-F]{0,2}|[^uUN])"
_TEXT_ESCAPE = r"(?s)\\([0-7]{1,3}|x[0-9a-fA-F]{0,2}|u[0-9a-fA-F]{0,4}|U[0-9a-fA-F]{0,8}|N\{[^}]*\}|.)"

AnyString = tree.Constant | tree.JoinedStr | tree.TemplateStr


def singleton(start: int, end: int, word: str) -> tree.Constant:
    return tree.Constant(start, end, _SINGLETONS[word])


def ellipsis(start: int, end: int) -> tree.Constant:
    return tree.Constant(start, end, ...)


def number(start: int, end: int, text: str) -> tree.Constant:
    try:
        return tree.Constant(start, end, int(text, 0))
    except ValueError:
        pass
    digits = text.replace("_", "")
    if digits[-1] in "jJ" and digits[1] not in "oObB":
        return tree.Constant(start, end, complex(0, float(digits[:-1])))
    if not digits.isdigit() and digits[1] not in "oObB":
        return tree.Constant(start, end, float(digits))
    if not digits.isdigit():
        raise Invalid(start, end, f"`{text}` is not a number", "use only the digits of its base")
    if digits[0] == "0":
        raise Invalid(start, end, "an integer cannot begin with a zero", "remove the zero, or write `0o` for octal")
    raise Invalid(start, end, "this integer has more digits than Python reads", "write it in hexadecimal")


def complex_number(start: int, end: int, real: tree.Expr, sign: str, imaginary: tree.Constant) -> tree.BinOp:
    """The only arithmetic that a pattern may hold."""
    unsigned = real.operand if isinstance(real, tree.UnaryOp) else real
    if isinstance(getattr(unsigned, "value", None), complex) or not isinstance(imaginary.value, complex):
        raise Invalid(start, end, "a pattern cannot hold arithmetic", "write the value, or compare in an `if` guard")
    return tree.BinOp(start, end, real, sign, imaginary)


def string(start: int, end: int, text: str) -> tree.Constant:
    quote = text[-1]
    opening = text.index(quote)
    width = 3 if text.startswith(quote * 3, opening) else 1
    prefix, body = text[:opening].lower(), text[opening + width : -width]
    if "b" in prefix:
        if not body.isascii():
            raise Invalid(start, end, "bytes can hold only ASCII characters", "write the others as `\\x..` escapes")
        body = body if "r" in prefix else _unescape(start, end, body, _BYTES_ESCAPE)
        return tree.Constant(start, end, bytes(ord(letter) & 255 for letter in body))
    if "\\" in body and "r" not in prefix:
        body = _unescape(start, end, body, _TEXT_ESCAPE)
    return tree.Constant(start, end, body)


def _unescape(start: int, end: int, body: str, pattern: str) -> str:
    if body.count("\\") == body.count('\\"'):  # As in the megabytes of JSON that hold a printed module's constants.
        return body.replace('\\"', '"')
    try:
        return re.sub(pattern, _escaped, body)
    except ValueError as error:
        message = f"this string has an invalid escape, `{error}`"
        raise Invalid(start, end, message, "double the backslash, or put `r` before the string") from None


def _escaped(match: re.Match[str]) -> str:
    letter, rest = match[1][0], match[1][1:]
    if letter in "01234567":
        return chr(int(match[1], 8))
    if letter in _HEX_DIGITS:
        if len(rest) != _HEX_DIGITS[letter] or int(rest, 16) > 0x10FFFF:
            raise ValueError(match[0])
        return chr(int(rest, 16))
    if letter == "N":
        from unicodedata import lookup

        try:
            return lookup(rest[1:-1])
        except (KeyError, ValueError):
            raise ValueError(match[0]) from None
    return _ESCAPES.get(letter, match[0])


def fstring_text(start: int, end: int, text: str) -> list[tree.Expr]:
    text = text.replace("{{", "{").replace("}}", "}")
    return [tree.Constant(start, end, _unescape(start, end, text, _TEXT_ESCAPE) if "\\" in text else text)]


def fstring_field(
    start: int, end: int, value: tree.Expr, echo: tree.Expr | None, letter: str | None, spec: tree.JoinedStr | None
) -> list[tree.Expr]:
    if letter not in (None, "s", "r", "a"):
        raise Invalid(start, end, f"`!{letter}` is not a conversion", "write `!s`, `!r` or `!a`")
    if echo and not letter and not spec:
        letter = "r"
    field = tree.FormattedValue(start, end, value, ord(letter) if letter else -1, spec)
    return [echo, field] if echo else [field]


def format_spec(start: int, end: int, parts: list[tree.Expr] | None) -> tree.JoinedStr:
    return tree.JoinedStr(start, end, _merged(parts))


def fstring(start: int, end: int, opening: str, parts: list[tree.Expr] | None, closing: str) -> AnyString:
    values = _merged(parts)
    if "t" not in opening.lower():
        return tree.JoinedStr(start, end, values)
    for index, part in enumerate(values):
        if isinstance(part, tree.FormattedValue):
            values[index] = tree.Interpolation(part.start, part.end, part.value, part.conversion, part.format_spec)
    return tree.TemplateStr(start, end, values)


def concatenate(start: int, end: int, pieces: list[AnyString]) -> AnyString:
    family = _family(pieces[0])
    parts: list[tree.Expr] = []
    for piece in pieces:
        if _family(piece) != family:
            message = f"{family} and {_family(piece)} cannot be written side by side"
            raise Invalid(piece.start, piece.end, message, "give both the same prefix, or put a comma between them")
        parts += [piece] if isinstance(piece, tree.Constant) else piece.values
    if isinstance(pieces[0], tree.TemplateStr):
        return tree.TemplateStr(start, end, _merged(parts))
    values = [piece.value for piece in pieces if isinstance(piece, tree.Constant)]
    if len(values) < len(pieces):
        return tree.JoinedStr(start, end, _merged(parts))
    if family == "bytes":
        return tree.Constant(start, end, b"".join(value for value in values if isinstance(value, bytes)))
    return tree.Constant(start, end, "".join(map(str, values)))


def _family(literal: AnyString) -> str:
    if isinstance(literal, tree.TemplateStr):
        return "a t-string"
    return "bytes" if isinstance(literal, tree.Constant) and isinstance(literal.value, bytes) else "a string"


def _merged(parts: list[tree.Expr] | None) -> list[tree.Expr]:
    """The parts of an f-string, with neighbouring text joined and empty text dropped."""
    values: list[tree.Expr] = []
    for is_text, group in groupby(parts or (), key=lambda part: isinstance(part, tree.Constant)):
        run = list(group)
        if not is_text:
            values += run
        elif text := "".join(str(part.value) for part in run if isinstance(part, tree.Constant)):
            values.append(tree.Constant(run[0].start, run[-1].end, text))
    return values
