"""How `fuzz.py` changes a text. It imports minitir late, so that atheris can instrument it first."""

import ast
import random
import re
import warnings

TOKEN = re.compile(r"""\b[TRI]\.[\w.]+|\w+(?:\.\d+)?|"[^"\n]*"|\*\*|//|<<|>>|[-+*<>=!]=|\S""")
OPERAND = re.compile(r"""(?<![\w.])(?:[\w.]+(?:\([^()\n]*\)|\[[^][\n]*\])?|"[^"\n]*")(?![\w.(\[]| ?=[^=]| in )""")
CALLEE = re.compile(r"\b[TRI]\.[\w.]+(?=\()")
ARGUMENT = re.compile(r"(?<=[(,\[])[^(),\[\]\n]*(?:\([^()\n]*\)|\[[^][\n]*\])?(?=[,)\]])")
VALUES = (
    "0", "-1", "1", "2**31", "2**64", "10**400", "1.5", "1e999", 'float("nan")', "1j", "True", "None", "...", '""',
    '"n"', '"n +"', '"int0"', '"float32x4"', '"handle"', "()", "[]", "{}", "{1}", "[[]]", "T", "T.int32", "T.int32()",
    "unknown", "torch.unknown", "range(0)", "slice(None)", "T.float32(0)", "T.int64(1)", "(lambda: 0)", "print",
    'b"x"',
)  # fmt: skip
FORMS = (
    "-$", "~$", "(not $)", "($, $)", "[$] * $", "*$", "**$", "$[$]", "$[$:$]", "$[::$]", "$[$, $]", "$()", "$($)",
    "($ if $ else $)", "[$ for i in $]", "(lambda i, j: $)", "(x := $)", 'f"{$:{$}}"', "$.shape", "$.dtype", "$.data",
    "{$: $}",
    *(f"($ {op} $)" for op in "+ - * / // % ** << >> & | ^ @ < == in is and or".split()),  # noqa: SIM905
    *(f"{name}($)" for name in "int float len range sum list dict sorted str abs type".split()),  # noqa: SIM905
    *(f"{name}($, $)" for name in "min range zip round isinstance getattr divmod T.ceildiv T.Cast".split()),  # noqa: SIM905
)  # fmt: skip
HEADERS = ("if $:", "while $:", "for i in $:", "for i, j in $:", "with $:", "with $ as x:", "def f(x=$):", "class C:")
STATEMENTS = (
    "$", "$ = $", "$ += $", "x: $ = $", "x: $", "x, *y = $", "del $", "assert $, $", "return $", "return", "break",
    "continue", "raise $", "yield $", "global x", "from x import *", "@$",
)  # fmt: skip


class Mutator:
    """Most changes leave the text valid Python, so that it gets past the parser."""

    def __init__(self, seeds: list[str]) -> None:
        self.seeds, self.callees = seeds, known_callees()
        self.random = random.Random()
        self.changes = [
            *[self.replace_operand] * 4, *[self.replace_argument] * 2, self.replace_callee, self.replace_callee,
            self.replace_token, self.add_statement, self.add_header, self.borrow_line, self.move_line,
            self.swap_imports, *[self.add_call] * 4,
        ]  # fmt: skip

    def __call__(self, text: str, seed: int) -> str:
        self.random.seed(seed)
        for _ in range(self.random.choice((1, 2, 4))):
            attempts = (self.random.choice(self.changes)(text) for _ in range(8))
            text = next(attempts) if seed % 7 == 0 else next(filter(is_python, attempts), text)
        return text

    def replace_operand(self, text: str) -> str:
        return self.replace(OPERAND, text, self.expression(text))

    def replace_argument(self, text: str) -> str:
        other = self.pick(ARGUMENT, self.random.choice(self.seeds))
        return self.replace(ARGUMENT, text, self.random.choice((other, self.expression(text), f"0, {other}")))

    def replace_callee(self, text: str) -> str:
        return self.replace(CALLEE, text, self.pick(CALLEE, self.random.choice(self.seeds)))

    def replace_token(self, text: str) -> str:
        return self.replace(TOKEN, text, self.random.choice(("", self.pick(TOKEN, text))))

    def add_statement(self, text: str) -> str:
        return self.insert(text, self.fill(self.random.choice(STATEMENTS), text))

    def add_call(self, text: str) -> str:
        arguments = ", ".join(self.expression(text) for _ in range(self.random.choice((0, 1, 1, 2, 2, 3, 4))))
        call = f"{self.random.choice(self.random.choice(self.callees))}({arguments})"
        form = self.random.choice(("{}", "x = {}", "with {} as x: x", "for x in {}: x", "$[{}] = $", "$ = {}"))
        return self.insert(text, self.fill(form, text).replace("{}", call, 1))

    def borrow_line(self, text: str) -> str:
        return self.insert(text, self.random.choice(self.random.choice(self.seeds).split("\n")).strip())

    def move_line(self, text: str) -> str:
        lines = text.split("\n")
        line = lines.pop(self.random.randrange(len(lines)))
        return self.insert(self.random.choice((text, "\n".join(lines))), line.strip())

    def add_header(self, text: str) -> str:
        """Puts a statement, with the lines under it, into a new block."""
        header = self.fill(self.random.choice(HEADERS), text)
        blocks = list(re.finditer(r"(?m)^( +)(?=\S.*\n)(?=(.*\n(?:\1 .*\n)*))", text))
        if not blocks:
            return text
        block = self.random.choice(blocks)
        body = re.sub(r"(?m)^ ", "     ", block[1] + block[2])
        return f"{text[: block.start()]}{block[1]}{header}\n{body}{text[block.end(2) :]}"

    def swap_imports(self, text: str) -> str:
        others = (
            "from tvm.script import tir as T",
            "from tvm.script import tirx as T",
            "import tilelang.language as T",
        )
        return re.sub(r"(?m)^.* as T$", self.random.choice(others), text)

    def expression(self, text: str) -> str:
        return self.fill(self.random.choice(("$", self.random.choice(FORMS))), text)

    def fill(self, form: str, text: str) -> str:
        code = text[text.find("@") :]
        return re.sub(r"\$", lambda _: self.random.choice((self.random.choice(VALUES), self.pick(OPERAND, code))), form)

    def pick(self, pattern: re.Pattern[str], text: str) -> str:
        return self.random.choice(pattern.findall(text) or ["x"])

    def replace(self, pattern: re.Pattern[str], text: str, new: str) -> str:
        start, end = self.random.choice([old.span() for old in pattern.finditer(text, text.find("\n\n"))] or [(0, 0)])
        return text[:start] + new + text[end:]

    def insert(self, text: str, statement: str) -> str:
        line = self.random.choice(list(re.finditer(r"(?m)^ *(?=\S|\Z)", text)) or [re.match("", text)])
        return f"{text[: line.end()]}{statement}\n{text[line.start() :]}"


def known_callees() -> list[list[str]]:
    """The constructs, the intrinsics, Relax's operators and the builtins, most of which no case calls."""
    from minitir import intrinsics
    from minitir.parser.host.library import BUILTINS
    from minitir.parser.host.values import Builtin
    from minitir.parser.lower.api import CONSTRUCTS
    from minitir.targets.compilers import COMPILERS

    def members(*namespaces: str) -> list[str]:
        return sorted({f"{at}.{name}" for at in namespaces for by in COMPILERS for name in intrinsics.members(at, by)})

    builtins = [name for name, value in BUILTINS.items() if isinstance(value, Builtin)]
    return [[name for name in CONSTRUCTS if "[" not in name], members("T"), members("R", "R.nn"), builtins]


def is_python(text: str) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(text)
    except (SyntaxError, ValueError):
        return False
    return True
