"""Turns a parse failure into a message."""

from __future__ import annotations

from minitir.parser.syntax import driver, lexer
from minitir.parser.syntax.driver import Stuck, Token
from minitir.parser.syntax.errors import Invalid
from minitir.parser.syntax.lines import CLOSERS, HEADER_WORDS

OPERAND_ENDS = ("NAME", "NUMBER", "STRING", "FSTRING_END", ")", "]", "}", "None", "True", "False", "...")
_OPERAND_STARTS = ("NAME", "NUMBER", "STRING", "FSTRING_START", "None", "True", "False", "{")
_LONGEST_QUOTE = 30

# Two tokens that another language writes side by side, and what Python has for them.
_FOREIGN_OPERATORS = {
    "&&": "write `and`",
    "||": "write `or`",
    "++": "write `+= 1`",
    "--": "write `-= 1`",
    "<>": "write `!=`",
    "===": "write `==`",
    "=<": "write `<=`",
    "=>": "write `>=`",
    "/*": "begin a comment with `#`",
}
_FOREIGN_DECLARATIONS = ("int", "float", "double", "bool", "auto", "const", "let", "var")
_CHARACTER_HELP = {
    "?": "write a choice as `a if condition else b`",
    "\\": "a backslash that continues a line must be its last character, with a line after it",
    **dict.fromkeys("\u2018\u2019\u201c\u201d`", 'write a straight quote, `"`'),
    **dict.fromkeys("\u2212\u2013\u2014", "write `-`"),
    "\xd7": "write `*`",
}
# What to say is expected: the first row whose first token could come next, and whose second could not.
_EXPECTATIONS = (
    ("~", None, "an expression"),
    ("NUMBER", None, "a pattern"),
    ("NAME", None, "a name"),
    ("import", None, "`import`"),
    ("else", None, "`else`"),
    ("in", "<", "`in`"),
    ("(", ".", "`(`"),
    (":", None, "`:`"),
    ("=", None, "`=`"),
)


def unclosed_brackets(tokens: list[Token]) -> list[Token]:
    opened: list[Token] = []
    for token in tokens:
        if token[0] in CLOSERS:
            opened.append(token)
        elif token[0] in (")", "]", "}"):
            del opened[-1:]
    return opened


def diagnose(text: str, stuck: Stuck) -> Invalid:
    index = next(index for index, token in enumerate(stuck.tokens) if token[2] >= stuck.start)
    scene = _Scene(text, stuck.tokens, index)
    return scene.bad_token() or scene.bad_bracket() or scene.known_slip() or scene.unexpected()


class _Scene:
    """The token that could not be placed, and its surroundings."""

    def __init__(self, text: str, tokens: list[Token], index: int) -> None:
        self._prefix = tokens[:index]
        tokens = [("(", *token[1:]) if token[0] == "_WITH_OPEN" else token for token in tokens]
        self.text, self.tokens, self.index = text, tokens, index
        self.token, self.before = tokens[index], tokens[max(index - 1, 0)]
        self.opened = unclosed_brackets(tokens[:index])

    def accepts(self, kind: str) -> bool:
        return driver.can_follow(self._prefix, kind)

    def quote(self, token: Token) -> str:
        written = self.text[token[2] : token[3]]
        short = written.partition("\n")[0][:_LONGEST_QUOTE]
        return f"`{short}`" if short == written else f"`{short}...`"

    def bad_token(self) -> Invalid | None:
        """A missing quote turns the rest of its line inside out, so it is the cause even if it comes later."""
        line_end = self.text.find("\n", self.token[2])
        for kind, problem, start, end in self.tokens[self.index :]:
            if kind == "ERROR" and problem == lexer.UNCLOSED_STRING and (line_end < 0 or start < line_end):
                mark = self.text[start:end].lstrip("bBfFrRtTuU")[0]
                if self.before[0] == "STRING" and self.before[3] == self.token[2]:
                    start, end = self.before[2:]  # This one ran on to the opening quote of the next.
                return Invalid(start, end, "this string is never closed", f"end it with `{mark}` on the same line")
        kind, problem, start, end = self.token
        if kind != "ERROR":
            return None
        if problem == lexer.BROKEN_FSTRING:
            message = "the braces of this f-string do not match"
            return Invalid(start, end, message, "close each `{` with `}`, and double a brace that is only text")
        if problem == lexer.DEEP_FSTRING:
            message = f"f-strings nest past the limit of {lexer.MAX_FSTRING_DEPTH} levels"
            return Invalid(start, end, message, "give an inner one a name")
        character = self.text[start]
        name = f"`{character}`" if character.isprintable() and character != "`" else "this character"
        code = "" if character.isascii() and character.isprintable() else f" (U+{ord(character):04X})"
        help = _CHARACTER_HELP.get(character, "remove it, or type its ASCII form")
        return Invalid(start, end, f"{name}{code} cannot stand outside a string or comment", help)

    def bad_bracket(self) -> Invalid | None:
        kind, _, start, end = self.token
        if kind in CLOSERS.values() and not self.opened:
            return Invalid(start, end, f"`{kind}` closes no bracket", "remove it, or add the opening bracket")
        is_mismatch = kind in CLOSERS.values() and CLOSERS[self.opened[-1][0]] != kind
        if self.opened and (unclosed := unclosed_brackets(self.tokens)):
            # A bracket that is missing in the middle of a line lets the inner ones take the outer ones' closers.
            opener = self.opened[-1] if is_mismatch or kind in ("END", ":") else unclosed[-1]
            cause = None if kind == "END" else (start, end, "it is still open here")
            help = f"add the `{CLOSERS[opener[0]]}` that ends it"
            return Invalid(*opener[2:], f"`{opener[0]}` is never closed", help, cause)
        if is_mismatch:
            opener = self.opened[-1]
            cause = *opener[2:], "opened here"
            return Invalid(start, end, f"`{kind}` does not match `{opener[0]}`", f"write `{CLOSERS[opener[0]]}`", cause)
        return None

    def known_slip(self) -> Invalid | None:
        (kind, _, start, end), before, first = self.token, self.before, self.tokens[0]
        pair_at = self.index - 1 if kind != "END" else self.index - 2
        if pair_at >= 0:
            left, right = self.tokens[pair_at : pair_at + 2]
            if help := _FOREIGN_OPERATORS.get(spelled := self.text[left[2] : right[3]]):
                return Invalid(left[2], right[3], f"Python has no `{spelled}`", help)
        if kind == "!" and self.accepts("not"):
            return Invalid(start, end, "Python has no `!`", "write `not`")
        if kind == "//" and (not self.index or before[0] == ";"):
            return Invalid(start, end, "`//` does not begin a comment in Python", "write `#`")
        if before[0] == "NUMBER" and kind in ("NAME", "NUMBER") and before[3] == start:
            message = f"`{self.text[before[2] : end]}` is not a number"
            return Invalid(before[2], end, message, "remove what follows the digits, or put `*` between them")
        if self.index == 1 and first[1] == "print" and kind in _OPERAND_STARTS:
            return Invalid(*first[2:], "`print` needs parentheses", "write `print(...)`")
        if self.index == 1 and (first[0], kind) == ("else", "if"):
            return Invalid(first[2], end, "Python has no `else if`", "write `elif`")
        if reserved := self._keyword_as_name():
            message = f"`{reserved[1]}` is a keyword, so it cannot be a name"
            return Invalid(*reserved[2:], message, f"choose another name, such as `{reserved[1]}_`")
        if kind == "=" and before[0] in OPERAND_ENDS and (self.opened or first[0] in ("if", "elif", "while", "assert")):
            return Invalid(start, end, "an assignment cannot stand inside an expression", "to compare, write `==`")
        if self.opened and before[0] in OPERAND_ENDS and (kind == "for" or (kind == "," and self.accepts("for"))):
            message = "a comprehension cannot share its brackets with other items"
            return Invalid(start, end, message, "put parentheses around it, or around the items before its `for`")
        if self.index == 1 and first[1] in _FOREIGN_DECLARATIONS and kind == "NAME":
            return Invalid(*first[2:], f"Python does not declare a name with `{first[1]}`", "just assign to the name")
        if kind in HEADER_WORDS and before[0] in (":", ";") and self.accepts("pass"):
            return Invalid(start, end, f"`{kind}` must begin its own line", "move it to the next line")
        if first[0] == "NAME" and self.index == 1 and not self.opened and self.tokens[-2][0] == ":":
            from difflib import get_close_matches

            if meant := get_close_matches(first[1].lower(), HEADER_WORDS, n=1):
                return Invalid(*first[2:], f"`{first[1]}` is not a keyword", f"write `{meant[0]}`")

        return None

    def _keyword_as_name(self) -> Token | None:
        if self.token[0].islower() and self.accepts("NAME") and self.tokens[self.index + 1][0] in ("=", ",", "[", "."):
            return self.token
        return self.before if self.index == 1 and self.before[0].islower() and self.token[0] == "=" else None

    def unexpected(self) -> Invalid:
        (kind, _, start, end), before = self.token, self.before
        found, previous = self.quote(self.token), self.quote(before)
        if not self.index:
            return Invalid(start, end, f"a statement cannot begin with {found}", "remove it, or join it to its line")
        opens_block = self.tokens[0][0] in HEADER_WORDS or self.tokens[0][0] in ("_MATCH", "_CASE")
        if opens_block and not self.opened and self.accepts(":") and not self.accepts("END"):
            if kind == "END":
                return Invalid(*before[2:], f"expected `:` after {previous}", "end the line with `:`")
            return Invalid(start, end, f"expected `:`, not {found}", "end the header with `:`, and indent its block")
        if self.opened and before[0] in OPERAND_ENDS and self.accepts(","):
            message = f"expected `,` or `{CLOSERS[self.opened[-1][0]]}` before {found}"
            return Invalid(start, end, message, f"put a comma or an operator after {previous}, or remove {found}")
        if self.accepts("END"):
            if kind in _OPERAND_STARTS and before[0] in OPERAND_ENDS:
                message = f"expected an operator or the end of the line before {found}"
                return Invalid(start, end, message, f"put an operator after {previous}, or begin a new line")
            return Invalid(start, end, f"expected the end of the line, not {found}", "remove it, or begin a new line")
        fitting = (words for yes, no, words in _EXPECTATIONS if self.accepts(yes) and not (no and self.accepts(no)))
        wanted = next(fitting, None)
        if wanted is None:
            culprit = before if kind == "END" else self.token
            return Invalid(*culprit[2:], f"{self.quote(culprit)} cannot stand here", "remove it, or finish the line")
        if kind == "END":
            help = "finish the statement" + ("; to go on below, put it in parentheses" if self.accepts("(") else "")
            return Invalid(*before[2:], f"expected {wanted} after {previous}", help)
        return Invalid(start, end, f"expected {wanted} before {found}", f"write {wanted} there")
