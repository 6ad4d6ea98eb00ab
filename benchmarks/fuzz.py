"""Fuzz the lexer, the parser, the evaluator and the rules, starting from the cases in tests/cases and the examples.

    pip install atheris
    python benchmarks/fuzz.py FOLDER [--minutes N] [--seed N]
    python benchmarks/fuzz.py FOLDER --replay

A crash is an exception, an internal failure in the report, a finding that lies outside its text, or a hang. The run
goes on after one, and keeps the shortest input of each kind in FOLDER/crashes. FOLDER/inputs has those that reached new
code, from which the next run goes on. `--minutes` counts CPU time. `--replay` tries the crashes without atheris.
"""

from __future__ import annotations

import argparse
import ast
import os
import pkgutil
import random
import re
import signal
import sys
import time
import warnings
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parents[1]
HANG_SECONDS = 60  # Of CPU time. Instrumented code is several times slower than plain code.
LONGEST_INPUT = 6_000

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


class Hang(BaseException):
    """Not an `Exception`, which the checker would catch."""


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
    from minitir.compilers import COMPILERS
    from minitir.parser.host.library import BUILTINS
    from minitir.parser.host.values import Builtin
    from minitir.parser.lower.api import CONSTRUCTS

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


def seed_texts() -> list[str]:
    """Without their docstrings and comments, on which a change would be wasted."""
    paths = sorted([*(ROOT / "tests" / "cases").rglob("*.*"), *(ROOT / "examples").rglob("*.py")])
    texts = (path.read_text(encoding="utf-8") for path in paths if path.suffix in (".py", ".txt"))
    bare = (re.sub(r'(?s)""".*?"""|  # [^\n]*', "", text).lstrip() for text in texts)
    return [text for text in bare if len(text) < LONGEST_INPUT]


def crash_of(data: bytes) -> str | None:
    """What goes wrong in a check of `data`, as a `.py` file or, for one length in four, as a paste."""
    from minitir import api
    from minitir.api.checking import check_file
    from minitir.cli.formats import FORMATS
    from minitir.cli.terminal import Style
    from minitir.crashes import describe_crash
    from minitir.disk import Disk

    path = os.path.abspath("fuzzed.py" if len(data) % 4 else "fuzzed.txt")
    signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
    try:
        report = check_file(path, api.make_settings(None, ["all"], (), None), Disk({path: data}))[0].report
        for output_format in "full", "json":
            FORMATS[output_format](report, Style.of(sys.stdout))
    except Hang as hang:
        return f"hang in {hang}"
    except Exception as error:
        return describe_crash(error)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    for found in report.diagnostics:
        if not 0 <= found.span.start <= found.span.end <= len(found.span.source.text) or found.span.source.path != path:
            return f"misplaced {found.rule}"
    internal = (failure.message for failure in report.failures if failure.kind == "internal")
    return next((message.partition(": ")[2] for message in internal), None)


def give_up(number: int, frame: object) -> None:
    raise Hang(frame.f_code.co_name)


def replay(crashes: Path) -> int:
    outcomes = {path: crash_of(path.read_bytes()) for path in sorted(crashes.iterdir())}
    for path, crash in outcomes.items():
        print(f"{path}: {crash or 'mended'}")
    return int(any(outcomes.values()))


def fuzz(folder: Path, minutes: float, seed: int) -> None:
    import atheris

    with atheris.instrument_imports(include=["minitir"]):
        for package in "parser", "intrinsics", "analysis", "fixes":
            for module in pkgutil.walk_packages(import_module(f"minitir.{package}").__path__, f"minitir.{package}."):
                import_module(module.name)

    seeds, inputs, crashes = seed_texts(), folder / "inputs", folder / "crashes"
    for each in inputs, crashes:
        each.mkdir(parents=True, exist_ok=True)
    for number, text in enumerate(seeds):
        (inputs / f"seed-{number}").write_text(text, encoding="utf-8")
    mutator, start, runs, kinds = Mutator(seeds), time.process_time(), 0, set()

    def mutate(data: bytes, longest: int, seed: int) -> bytes:
        if seed % 10 == 0:  # Bytes, for the decoder and the lexer.
            return atheris.Mutate(data, longest)
        return mutator(data.decode(errors="ignore"), seed).encode()[:longest]

    def try_input(data: bytes) -> None:
        nonlocal runs
        runs += 1
        if crash := crash_of(data):
            kept = crashes / re.sub(r"\W+", "-", crash.partition(": ")[0])
            if kept not in kinds:
                kinds.add(kept)
                print(f"{kept}: {crash}", flush=True)
            if not kept.exists() or len(data) < kept.stat().st_size:
                kept.write_bytes(data)
        if time.process_time() - start > minutes * 60:
            print(f"{runs} inputs in {minutes:g} minutes of CPU time; kinds of crash: {len(kinds)}", flush=True)
            os._exit(int(bool(kinds)))  # libFuzzer has no other way to stop on CPU time.

    flags = [
        f"-seed={seed}",
        f"-max_len={LONGEST_INPUT}",
        "-rss_limit_mb=1500",
        "-report_slow_units=1200",
        f"-artifact_prefix={crashes}/",
    ]
    atheris.Setup([sys.argv[0], str(inputs), *flags, "-verbosity=0"], try_input, custom_mutator=mutate)
    atheris.Fuzz()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--replay", action="store_true")
    options = parser.parse_args()
    signal.signal(signal.SIGVTALRM, give_up)
    if options.replay:
        sys.exit(replay(options.folder / "crashes"))
    fuzz(options.folder, options.minutes, options.seed)


if __name__ == "__main__":
    main()
